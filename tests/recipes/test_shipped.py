"""The shipped recipes: that they say what the papers say, and that each one runs."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
import yaml

from desed_plugins.builtin.config import Config
from desed_plugins.core.registry import ADAPTERS
from desed_plugins.data.host_configs import paths_of
from desed_plugins.data.tables import read_events
from desed_plugins.errors import UserError
from desed_plugins.experiments import shipped
from desed_plugins.experiments.data_sets.esc10 import build_benchmark
from desed_plugins.experiments.recipes.data_set import labels_digest, read_data_set
from desed_plugins.experiments.recipes.hosts import SCRIPTS, Runner
from desed_plugins.experiments.recipes.papers import load_papers
from desed_plugins.experiments.recipes.plan import Choices, jobs_for, plan
from desed_plugins.experiments.recipes.recipe import METRICS, load_recipe, load_recipes
from tests.recipes.support import own_recipe, run_tiny
from tests.support.runs import REPOSITORY, cli, merged, python, record_in, saved

NAMES = shipped.names_in(shipped.RECIPES)


@pytest.mark.parametrize("name", NAMES)
def test_each_runs_at_a_tiny_size_and_its_plugins_act(name, tiny, tmp_path, in_process):
    recipe = load_recipe(name)
    # One point of a numeric sweep runs the same code as the others.
    point = {key: values[-1] for key, values in recipe.sweep.items() if isinstance(values[0], int | float)}
    point = {} if recipe.average else point
    epochs = {"training.n_epochs": 5 if point.get("bds.start_fraction") else 1}
    went_well, results = run_tiny([name], tiny, tmp_path, assignments=point | epochs)

    assert went_well
    assert len(results) == (1 if recipe.average else len(recipe.variants(point)))
    for result in results:
        assert result.status == "finished"
        assert all(0 <= result.scores[metric] <= 1 for metric in METRICS)
        assert min(result.time_s, result.energy_kwh) > 0
        assert len(result.models) == (11 if recipe.average else 1)
        activity = record_in(tmp_path / "runs" / result.models[0] / "attempts/version_0")["activity"]
        assert "fast" in activity
        # At the paper's values, these two leave an untrained network no background.
        may_idle = {"bds"} if point.keys() & {"bds.threshold", "bds.min_duration_s"} else set()
        assert {plugin for plugin, n_steps in activity.items() if not n_steps} <= may_idle


def test_every_variant_can_be_planned_and_equal_models_are_trained_once(tiny, tmp_path):
    recipes = load_recipes()
    data = read_data_set(saved(tiny, tmp_path), [()])

    def n_trainings(*names):
        chosen = [recipe for recipe in recipes if recipe.name in names]
        return len(jobs_for(plan(chosen, data, Choices()), tmp_path)[0])

    assert n_trainings("rct_baseline", "rct_ict", "rct", "rct_figure3") == 9
    assert n_trainings("rct_figure2") == 3 * 9 * 3
    assert n_trainings("rct", "rct_ensemble") == 3 + 11
    # The paper's own point is in each of the three sweeps.
    assert n_trainings("bds_strong_aug_bds", *(name for name in NAMES if "figure4" in name)) == 10 * (
        1 + 3 * 4
    )


@pytest.mark.parametrize(
    ("available", "tested"),
    [
        (["test", "mismatch"], ["mismatch", "test"]),
        (["validation", "public_eval"], ["public_eval"]),
        (["validation", "mismatch", "public_eval"], ["public_eval", "mismatch"]),
    ],
)
def test_a_mismatch_set_never_takes_the_place_of_the_datas_own_test_set(available, tested, tiny, tmp_path):
    config = tiny | {"test_sets": {name: paths_of(tiny["data"], "test") for name in available}}
    recipe = load_recipe("bds")
    data = read_data_set(saved(config, tmp_path), [recipe.test_sets])
    assert [it.result.test_set for it in plan([recipe], data, Choices(seeds=(1,)))] == tested


def test_a_host_trains_the_recipes_network_or_refuses_it(tiny):
    plain, dynamic = (
        Config.parse(merged(tiny, {"net": {"backbone": it}}), "") for it in ("crnn", "fdy_crnn")
    )
    for config, layers in [(plain, [0, 0, 0, 0]), (dynamic, [0, 1, 1, 1])]:
        network = Runner("fdy_sed", Path("main.py")).own_config(config)["CRNN"]
        assert (network["n_filt"], network["DY_layers"]) == (tiny["net"]["nb_filters"], layers)
    with pytest.raises(UserError, match="dcase2022 has no frequency-dynamic layers"):
        Runner("dcase2022", Path("train_sed.py")).check(dynamic)


def test_the_papers_commits_are_among_those_that_the_adapters_are_tested_at():
    tested = {commit for name in ADAPTERS.names() for commit in ADAPTERS.load(name).tested_commits}
    assert {commit for _, commit in SCRIPTS.values()} <= tested


def test_a_recipes_suffix_may_be_in_capitals(tmp_path):
    assert load_recipe(str(own_recipe(tmp_path).rename(tmp_path / "mine.YAML"))).title == "Mine"


def test_each_recipe_is_in_one_of_its_papers_tables_or_figures():
    for key, paper in load_papers().items():
        placed = {name for table in paper.tables for name in table.rows.values()}
        placed |= {figure.recipe for figure in paper.figures}
        assert placed == {recipe.name for recipe in load_recipes() if recipe.paper == key}


@pytest.mark.parametrize(("key", "scale", "digits"), [("rct", 100, 1), ("bds", 1, 4)])
def test_each_row_has_the_figures_and_marks_of_a_row_of_the_papers_text(key, scale, digits, shared_data):
    text = (shared_data.parent / "papers" / f"{key}.txt").read_text()
    lines = [re.sub(r"</?b>| ", "", line).split("\t") for line in text.splitlines() if "\t" in line]
    published = {re.sub(r"\.?\[\d+\]|\(proposed\)", "", label): cells for label, *cells in lines}
    for table in load_papers()[key].tables:
        rows = {label: load_recipe(name).reported for label, name in table.rows.items()} | table.quoted
        for label, reported in rows.items():
            ours = [
                f"{getattr(figures, metric) * scale:.{digits}f}{mark}"
                for figures in reported.values()
                for metric, mark in zip(METRICS, figures.marks, strict=True)
            ]
            theirs = published[label.replace(" ", "")]
            assert ours == theirs, label


@pytest.mark.parametrize("table", ["validation.tsv", "validation_2021.tsv"])
def test_both_releases_of_deseds_validation_set_are_recognised(table, shared_data):
    events = read_events(shared_data / "published" / table, None)
    known = load_papers()["rct"].data.test_sets["validation"]
    assert (events.filename.nunique(), labels_digest(events)) == (known.clips, known.labels)


def test_the_benchmark_is_the_one_that_its_figures_were_measured_on(shared_data, tmp_path):
    cli("data", "esc10", shared_data / "esc10", "--out", "made", cwd=tmp_path)
    data, known = read_data_set(tmp_path / "made/data.yaml", [()]), load_papers()["esc10"].data
    assert {name: it.facts["test"].labels for name, it in data.test_sets.items()} == {
        name: it.labels for name, it in known.test_sets.items()
    }
    assert {name: data.training.facts[name].clips for name in known.training} == known.training


def test_the_benchmark_names_the_classes_that_its_recordings_lack(shared_data, tmp_path):
    shutil.copytree(shared_data / "esc10/Dog_bark", tmp_path / "001 - Dog bark")
    with pytest.raises(UserError, match="lacks recordings of Baby_cry, Chainsaw, Clock_tick, Person_sneeze,"):
        build_benchmark(tmp_path, tmp_path / "out")


def test_list_and_show(tmp_path):
    listed = {it["name"]: it for it in json.loads(cli("recipe", "list", "--json", cwd=tmp_path).stdout)}
    assert list(listed) == NAMES
    assert listed["rct"]["reported"]["validation"]["psds1"] == 0.401
    assert "reported" not in listed["rct_figure2"]
    assert "0.401 / 0.614" in cli("recipe", "list", cwd=tmp_path).stdout

    recipe, config = yaml.safe_load_all(cli("recipe", "show", "rct", cwd=tmp_path).stdout)
    assert (recipe["host"], config["net"]["activation"], config["training"]["n_epochs"]) == (
        "dcase2021",
        "cg",
        200,
    )
    assert "Did you mean 'rct_ict'" in cli("recipe", "show", "rct_ickt", cwd=tmp_path, expect=2).stderr


def test_the_wheel_has_the_recipes_and_finds_them(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPOSITORY)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = (
        "from desed_plugins.experiments import shipped;"
        "from desed_plugins.experiments.recipes import papers, recipe;"
        "[shipped.read_config(it.config) for it in recipe.load_recipes()];"
        "print(papers.load_papers() and shipped.RECIPES)"
    )
    found = python("-c", script, cwd=tmp_path / "site").stdout.strip()
    assert Path(found).resolve() == tmp_path / "site/desed_plugins/recipes"
    assert len(list(tmp_path.glob("site/**/templates/*.jinja"))) == 4
