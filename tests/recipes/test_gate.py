"""`desed-plugins check`."""

import json
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from typer.main import get_command

from desed_plugins.cli.main import app
from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes.gate import check
from desed_plugins.experiments.recipes.recipe import load_recipe
from desed_plugins.experiments.recipes.results import read_results
from desed_plugins.experiments.recipes.statistics import tolerance
from tests.recipes.support import facts, run_tiny, store
from tests.support.runs import REPOSITORY, cli

REPORTED = [(0.401, 0.614)] * 3


def outcomes(runs, name="rct"):
    return [verdict.outcome for verdict in check(runs, load_recipe(name))]


@pytest.mark.parametrize(("n_ours", "n_reported"), [(1, 3), (3, 3), (10, 10), (3, 10)])
def test_an_equally_good_system_fails_once_in_a_hundred(n_ours, n_reported):
    rng = np.random.default_rng(0)
    ours, reported = (rng.normal(0.4, 0.02, (100_000, n)).mean(axis=1) for n in (n_ours, n_reported))
    assert np.mean(ours < reported - tolerance(0.02, n_ours, n_reported)) == pytest.approx(0.01, abs=0.001)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([(0.395, 0.600), (0.405, 0.627), (0.400, 0.614)], ["passed", "passed"]),
        ([(0.9, 0.9)], ["passed", "passed"]),
        ([(0.387, 0.614)], ["passed", "passed"]),
        ([(0.387, 0.614)] * 3, ["failure", "passed"]),
        ([(0.401, 0.580)] * 3, ["passed", "failure"]),
        # The paper's own figures without the self-consistency loss.
        ([(0.381, 0.585)] * 3, ["failure", "passed"]),
    ],
)
def test_more_seeds_are_held_closer_to_the_reported_figure(scores, expected, tmp_path):
    store(tmp_path, "rct", scores)
    assert outcomes(tmp_path) == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"convention": "psds_eval-0.5"}, "scored as psds_eval-0.5"),
        ({"classes": ["Dog"]}, "classes are not those of DESED"),
        ({"test_data": facts(692)}, "has 692 clips"),
        ({"test_data": facts(1168)}, "other clips or labels"),
        ({"test_data": facts(1100, missing=68)}, "lacks 68 clips"),
        (
            {"training_data": {"synth": facts(13470), "weak": facts(1578), "unlabeled": facts(14412)}},
            "13470 synth",
        ),
        ({"training_data": {"synth": facts(10000), "weak": facts(1578)}}, "0 unlabeled"),
        ({"status": "planned", "scores": {}}, "not finished: 1 (planned)"),
    ],
)
def test_what_cannot_be_compared_is_refused_however_well_it_scores(changes, cause, tmp_path):
    store(tmp_path, "rct", [(0.9, 0.9)] * 3, **changes)
    (verdict,) = check(tmp_path, load_recipe("rct"))
    assert verdict.outcome == "error"
    assert cause in verdict.message


def test_a_failed_seed_is_not_left_out_of_the_mean(tmp_path):
    store(tmp_path, "rct", REPORTED)
    store(tmp_path, "rct", REPORTED[:1], status="failed", error="The loss is NaN.")
    assert outcomes(tmp_path) == ["error"]


def test_a_test_set_is_known_by_its_clips_and_the_mismatch_set_is_never_gated_on(tmp_path):
    store(tmp_path, "bds", [(0.37, 0.555)] * 10, "test", test_data=facts(692))
    store(tmp_path, "bds", [(0, 0)] * 10, "mismatch")
    assert outcomes(tmp_path, "bds") == ["passed", "passed", "skipped"]


def test_a_copy_of_a_result_is_no_further_seed(tmp_path):
    store(tmp_path, "rct", [(0.387, 0.614)])
    (path,) = tmp_path.glob("results/rct/*")
    path.with_name("copy.json").write_bytes(path.read_bytes())
    assert "over 1 seeds" in check(tmp_path, load_recipe("rct"))[0].message


@pytest.mark.parametrize(
    ("content", "cause"), [("{", "damaged"), ("[]", "damaged"), ('{"format": 2}', "Upgrade")]
)
def test_a_result_that_cannot_be_read_is_named(content, cause, tmp_path):
    store(tmp_path, "rct", REPORTED)
    (tmp_path / "results/rct/x.json").write_text(content)
    with pytest.raises(UserError, match=rf"x\.json.*{cause}"):
        outcomes(tmp_path)


def test_a_result_of_format_1_opens(tmp_path):
    stored = (REPOSITORY / "tests/recipes/result_format_1.json").read_text()
    (tmp_path / "results/rct").mkdir(parents=True)
    (tmp_path / "results/rct/seed1_test-e9036271dbb1.json").write_text(stored)
    (result,) = read_results(tmp_path)
    assert json.loads(stored).items() <= result.model_dump(mode="json").items()


@pytest.mark.parametrize(
    ("changes", "code", "element"),
    [
        ({}, 0, None),
        ({"scores": {"psds1": 0.3, "psds2": 0.7}}, 1, "failure"),
        ({"status": "failed", "error": "<a>&\x1b["}, 2, "error"),
    ],
)
def test_the_exit_code_and_the_junit_file(changes, code, element, tmp_path):
    store(tmp_path, "rct", REPORTED, **changes)
    cli("check", ".", "--recipe", "rct", "--junit", "out/gate.xml", cwd=tmp_path, expect=code)
    (suite,) = ElementTree.parse(tmp_path / "out/gate.xml").getroot()
    assert (suite.get("failures"), suite.get("errors")) == (str(int(code == 1)), str(int(code == 2)))
    assert int(suite.get("tests")) == len(suite)
    assert [it.tag for case in suite for it in case if it.get("message")] == [element] * bool(code)


def test_a_real_run_on_other_data_is_refused_and_so_is_an_empty_folder(tiny, tmp_path, in_process):
    run_tiny(["rct"], tiny, tmp_path)
    assert outcomes(tmp_path / "runs") == ["error"]
    with pytest.raises(UserError, match=r"no results of bds\. It has those of rct"):
        outcomes(tmp_path / "runs", "bds")
    with pytest.raises(UserError, match="no results of rct"):
        outcomes(tmp_path)


def test_the_actions_example_uses_flags_that_exist():
    workflow = yaml.safe_load((REPOSITORY / "examples/psds-gate.yml").read_text())
    lines = [shlex.split(step.get("run", "")) for step in workflow["jobs"]["gate"]["steps"]]
    commands = [words[1:] for words in lines if words and words[0].endswith("desed-plugins")]
    assert [words[0] for words in commands] == ["recipe", "check", "recipe"]
    for words in commands:
        found = get_command(app).commands[words[0]]
        found = found.commands[words[1]] if words[0] == "recipe" else found
        assert {it for it in words if it.startswith("--")} <= {
            flag for it in found.params for flag in it.opts
        }
