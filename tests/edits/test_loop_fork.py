"""The kinds of edit that teams make to FDY-SED's script."""

import pytest
import torch
import yaml

from tests.support.forked import watched
from tests.support.runs import EAGER_BDS_FLAGS, assert_rct_and_bds_acted, record_in

SHIFT = 'mels, labels = frame_shift(mels, labels, train_cfg["net_pooling"])'


def rename(loop, **names):
    source = loop.script.read_text()
    for old, new in names.items():
        assert old in source
        source = source.replace(old, new)
    loop.script.write_text(source)


def test_a_shift_in_a_helper_of_another_module_stays_aligned(loop):
    source = loop.script.read_text()
    shift = source[source.index("def frame_shift") : source.index("def time_mask")]
    helper = "def augment(cfg, mels, labels):\n    return wobble(mels, labels, cfg['net_pooling'])"
    loop.script.with_name("helpers.py").write_text(
        f"import random, torch\n{shift.replace('frame_shift', 'wobble')}{helper}"
    )
    loop.edit(shift, "from helpers import augment\n")
    loop.edit(SHIFT, "mels, labels = augment(train_cfg, mels, labels)")
    output = loop.run("--plugins", "copies,alike,label_echo").output
    assert [output.count(f"{role}'s views are alike") for role in ("student", "teacher")] == [4, 4]


def test_the_plugins_find_everything_under_other_names(loop):
    loop.edit("import torch\n", "import pytorch_lightning\nimport torch\n")
    loop.edit("        total += loss_total.item()", "        total += float(loss_total.detach())")
    rename(loop, **{"def train(": "def one_epoch(", "(train(train_cfg)": "(one_epoch(train_cfg)"})
    rename(loop, **{"def validation(": "def check(", "= validation(": "= check(", "get_configs": "read"})
    rename(
        loop,
        **{
            '"ema_net"': '"slow"',
            'train_cfg["net"]': 'train_cfg["quick"]',
            '("net", "slow")': '("quick", "slow")',
        },
    )
    rename(
        loop,
        feat_ext="front",
        trainloader="batches",
        batch_sizes="sizes",
        BestModels="Keeper",
        take_log="to_db",
    )
    rename(loop, get_save_directories="folders", _iter_="_run:", train_cfg="state")
    loop.run("--plugins", "rct,bds", *EAGER_BDS_FLAGS)
    record = record_in(loop.folder / "exp_run:0")
    assert_rct_and_bds_acted(record, n_steps=4, n_bds_steps=4)
    assert (record["status"], record["skipped"]) == ("finished", {})


def test_a_config_may_have_one_median_window_and_choose_among_its_sections(loop):
    loop.change(training={"median_window": 3}, generals={"feature": "fine"})
    loop.config |= {"coarse": loop.config["feature"] | {"hop_length": 9}, "fine": loop.config.pop("feature")}
    loop.edit(
        '    configs["training"].update(',
        "    configs['feature'] = configs['fine']\n    configs[\"training\"].update(",
    )
    assert len(loop.run("--plugins", "rct").steps) == 4


def test_without_fdy_seds_folders_and_best_models_it_runs_and_says_what_it_skips(loop):
    rename(loop, best_paths="weight_files", stud_best_state_dict="student_weights")
    loop.edit("range(16)", "range(1)")
    output = loop.run("--plugins", "rct").output
    record = record_in(loop.results())
    assert (record["status"], record["activity"]["random_warp"]) == ("finished", 4)
    assert {"killed_runs_resume", "best_weights_copied"} <= record["skipped"].keys()
    assert "killed_runs_resume" in output
    assert "--seed needs a script" in loop.run("--seed", 1, expect=2).output


def test_a_script_with_its_own_flag_for_repeats_gets_a_seed_for_each(loop):
    loop.edit(
        "def main(iteration):\n    args = argparse.ArgumentParser().parse_args()", "def main(iteration):"
    )
    parse = "(it := argparse.ArgumentParser()).add_argument('-n', type=int); args = it.parse_args()"
    loop.edit("for iteration in range(16):", f"{parse}\n    for iteration in range(args.n):")
    loop.run("-n", 2)
    assert [record_in(loop.results(n))["seed"] for n in (0, 1)] == [42, 43]


def test_a_loop_that_is_not_found_stops_at_its_first_step_until_it_is_named(loop):
    source = loop.script.read_text()
    own = source[source.index("def train(") : source.index("def mean_scores")]
    hidden = own.replace("def train(", "def other(").replace(
        "loss_total.backward()", "getattr(loss_total, 'backward')()"
    )
    loop.edit("def mean_scores", f"{hidden}def mean_scores")
    loop.edit("(train(train_cfg)[0])", "((train if train_cfg.get('old') else other)(train_cfg)[0])")
    stopped = loop.run("--plugins", "rct", expect=2)
    assert ("no plugin ran" in stopped.output, len(stopped.steps)) == (True, 1)
    assert "weights" not in stopped.steps[0]

    loop.script.with_name("desed_plugins.yaml").write_text("loop: other")
    assert [len(step["inputs"]) for step in loop.run("--plugins", "rct").steps] == [18] * 4


def test_a_shift_in_the_loops_own_lines_is_refused(loop):
    loop.edit(SHIFT, "mels = torch.stack([row.roll(random.randint(-20, 20), -1) for row in mels])")
    assert "moves frames in time" in loop.run("--plugins", "rct", expect=2).output
    assert len(loop.run("--plugins", "bds", *EAGER_BDS_FLAGS).steps) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loop: trian", "Did you mean 'train'"),
        ("student: nett", "Did you mean 'net'"),
        ("grups: []", "Did you mean 'groups'"),
        ("groups: [{labels: strong}]", "A batch has 3 groups, not 1"),
        ("batch: {labels: 7}", "batch.labels is 7"),
    ],
)
def test_mistakes_in_the_description_are_named(text, message, loop):
    loop.script.with_name("desed_plugins.yaml").write_text(text)
    assert message in loop.run("--plugins", "rct", expect=2).output


def test_what_doctor_prints_is_a_description_that_changes_nothing(loop):
    report = loop.doctor("--plugins", "rct").output
    printed = report.split("would say it\n")[1].split("\n\n")[0]
    found = yaml.safe_load(printed)
    assert (found["loop"], found["teacher"], found["batch"]) == (
        "train",
        "ema_net",
        {"audio": 0, "labels": 1},
    )
    assert [(it["labels"], it["real"]) for it in found["groups"]] == [
        ("strong", False),
        ("weak", True),
        ("unlabelled", True),
    ]
    assert not list(loop.folder.glob("exp*"))

    without = loop.run("--plugins", "rct").steps
    loop.script.with_name("desed_plugins.yaml").write_text(printed)
    torch.testing.assert_close(loop.run("--plugins", "rct").steps, without, atol=0, rtol=0)


@pytest.mark.parametrize("stage", ["validation", "test"])
def test_doctor_finds_what_would_fail_only_after_training(stage, loop):
    loop.edit(f"def {stage}(train_cfg):", f"def {stage}(train_cfg):\n    train_cfg['absent']")
    assert f"in {stage}: KeyError: 'absent'" in loop.doctor(expect=1).output


@pytest.mark.parametrize(
    "source",
    [
        "import lightning\nlightning.Trainer().fit(None)",
        "class Trainer:\n    def train(self):\n        for loss in self.losses: loss.backward()",
    ],
)
def test_a_rewrite_is_pointed_to_the_page_for_a_loop_of_ones_own(source, tmp_path):
    (tmp_path / "rewrite.py").write_text(source)
    assert "A loop of your own" in watched("run", "rewrite.py", cwd=tmp_path, expect=2).output
