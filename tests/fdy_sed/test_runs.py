"""Flags, folders, the best model and resuming."""

import pickle
import shutil
import signal

import pytest
import torch

from desed_plugins.hosts.fdy_sed.folders import Folders
from tests.support.forked import SERVER, watched
from tests.support.runs import (
    EAGER_BDS_FLAGS,
    assert_same_weights,
    checkpoint_in,
    python,
    record_in,
    saved,
)

RCT_AND_BDS = ["--plugins", "rct,bds", *EAGER_BDS_FLAGS]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def history_in(folder):
    return pickle.loads((folder / "history.pickle").read_bytes())


def with_metrics(loop, by_epoch):
    loop.edit(
        "def validation(train_cfg):", f"def validation(train_cfg):\n    return {by_epoch}[train_cfg['epoch']]"
    )


def test_repeats_take_the_next_seeds_and_leave_earlier_results_alone(loop):
    loop.change(training={"n_epochs": 1})
    loop.results().mkdir()
    (loop.results() / "best_student.pt").write_text("a plain run's")
    series = loop.run("--seed", 7, "--repeats", 2).steps
    earlier = files_in(loop.folder / "exp_iter_1")
    again = loop.run("--seed", 8).steps

    assert [record_in(loop.results(n))["seed"] for n in (1, 2, 3)] == [7, 8, 8]
    assert not loop.results(4).exists()
    assert (loop.results() / "best_student.pt").read_text() == "a plain run's"
    assert files_in(loop.folder / "exp_iter_1") == earlier
    assert [torch.equal(series[n]["inputs"], again[0]["inputs"]) for n in (0, 4)] == [False, True]


def test_the_scripts_own_config_is_the_default_and_the_import_gives_the_flags(loop):
    saved(loop.config | {"plugins": ["rct"]}, loop.folder).rename(loop.script.parent / "configs/config.yaml")
    loop.script.write_text("import desed_plugins.enable\n" + loop.script.read_text())
    python("main.py", "--set", "rct.d_max=2", cwd=loop.script.parent, env={"CUDA_VISIBLE_DEVICES": ""})
    (folder,) = loop.script.parent.glob("exps/*")
    assert record_in(folder)["activity"]["random_warp"] == 8


@pytest.mark.parametrize(
    ("metrics", "flags", "epochs"),
    [
        ([(0.5, 0.1), (0.2, 0.3), (0.1, 0.2)], [], (0, 1)),
        ([(0.5, 0.1), (0.2, 0.3), (0.1, 0.2)], ["--tested_epoch", "last"], (2, 2)),
        ([(0.0, 0.0)] * 3, [], (2, 2)),
    ],
)
def test_the_tested_weights_are_those_of_the_chosen_epoch(metrics, flags, epochs, loop):
    with_metrics(loop, metrics)
    loop.change(training={"n_epochs": 3})
    steps = loop.run(*flags).steps
    student, teacher = (checkpoint_in(loop.results(), f"best_{model}.pt") for model in ("student", "teacher"))
    assert torch.equal(student["cnn.cnn.conv0.weight"], steps[4 * epochs[0] + 3]["weights"][0])
    assert teacher["cnn.cnn.batchnorm0.num_batches_tracked"] == 4 * (epochs[1] + 1)


def test_a_test_of_last_ckpt_takes_the_last_weights(loop):
    with_metrics(loop, [(0.5, 0.5), (0.1, 0.1)])
    loop.run("--plugins", "temperature")
    for tested in (loop.results(), loop.results() / "last.ckpt"):
        loop.run("--test_from_checkpoint", tested, "--plugins", "temperature")
    own, best, last = (
        (folder / "scores/student/test_raw/test_0000.tsv").read_text()
        for folder in (loop.results(), loop.folder / "exp/test_0", loop.folder / "exp/test_1")
    )
    assert own == best != last


def test_a_killed_series_goes_on_to_the_results_of_an_unbroken_one(loop):
    with_metrics(loop, [(0.5, 0.1), (0.2, 0.3), (0.1, 0.4)])
    loop.change(training={"n_epochs": 3})
    flags = [*RCT_AND_BDS, "--repeats", 2]
    loop.run(*flags, kill_at_step=12 + 9, expect=-signal.SIGKILL)
    finished = files_in(loop.results(0))
    resumed = loop.run(*flags)
    assert (len(resumed.steps), files_in(loop.results(0))) == (4, finished)

    loop.run(*RCT_AND_BDS, "--seed", 43)
    broken, unbroken = loop.results(1), loop.results(2)
    for name in ("best_student.pt", "best_teacher.pt"):
        assert_same_weights(checkpoint_in(broken, name), checkpoint_in(unbroken, name))
    assert_same_weights(checkpoint_in(broken)["net"], checkpoint_in(unbroken)["net"])
    assert history_in(broken) == history_in(unbroken)
    for key in ("scores", "activity", "steps", "seed"):
        assert record_in(broken)[key] == record_in(unbroken)[key]
    assert (broken / "log.txt").read_text().count("[Epc ") == 3


def test_other_settings_start_afresh_unless_told_to_resume(loop):
    loop.run("--seed", 5, kill_at_step=5, expect=-signal.SIGKILL)
    # As it was written before checkpoints carried their time and energy.
    old, last = checkpoint_in(loop.results()), loop.results() / "last.ckpt"
    del old["desed_plugins"]["costs"]
    torch.save(old, last)
    killed = files_in(loop.results())
    loop.change(training={"n_epochs": 3})
    assert (
        "hard_mixup was off"
        in loop.run("--plugins", "rct", "--resume_from_checkpoint", last, expect=2).output
    )
    assert len(loop.run("--resume_from_checkpoint", last).steps) == 8
    assert (record_in(loop.results(1))["seed"], record_in(loop.results(1))["steps"]) == (5, 12)

    afresh = loop.run("--seed", 5)
    assert (len(afresh.steps), "Not resumed" in afresh.output) == (12, True)
    assert files_in(loop.results()) == killed


def test_a_test_alone_writes_beside_the_earlier_results(loop):
    loop.change(training={"n_epochs": 1})
    loop.run()
    plain = shutil.copytree(
        loop.results(), loop.folder / "plain", ignore=shutil.ignore_patterns("*.ckpt", "desed*")
    )
    before = files_in(plain)
    loop.change(training={"test_only": True}, generals={"save_folder": str(plain)})
    watched("run", loop.script, "--conf_file", saved(loop.config, loop.folder), cwd=loop.folder)
    assert record_in(plain / "test_0")["scores"] == record_in(loop.results())["scores"]
    assert (plain / "test_0/psds_student").is_dir()
    assert not (plain / "test_1").exists()
    assert before.items() <= files_in(plain).items()


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"CRNN": {"n_class": 10}}, [], "CRNN.n_class is 10, but there are 5 classes"),
        ({"training": {"median_window": [3]}}, [], "a length for each of 5 classes"),
        ({"batch_size": [2, 20, 2]}, [], "only [8, 9, 8]"),
        ({"dataset": {"test_tsv": "absent.tsv"}}, [], "absent.tsv"),
        ({"synth_dataset": {"synth_train_folder": "gone"}}, [], "synth_dataset.synth_train_folder is not a"),
        ({"feature": None}, [], "no `feature:` section"),
        ({}, ["--repeats", 0], "at least one run"),
        ({}, ["--seed", -1], "whole number from 0"),
        ({}, ["--test_from_checkpoint", "."], "has no best_student.pt"),
        ({}, ["--test_from_checkpoint", "my.yaml"], "tests a run's folder"),
        ({}, ["--resume_from_checkpoint", "my.yaml"], "damaged"),
        ({}, ["--plugins", "rtc"], "Did you mean 'rct'"),
    ],
)
def test_mistakes_are_named_before_any_folder_is_made(changes, flags, message, loop):
    loop.change(**changes)
    assert message in loop.run(*flags, expect=2).output
    assert not list(loop.folder.glob("exp*"))


def test_repeats_without_the_scripts_loop_are_not_dropped_silently(loop):
    loop.change(training={"n_epochs": 1})
    loop.script.write_text(loop.script.read_text().split("if __name__")[0] + "main(0)")
    assert "the seeds [43] were not run" in loop.run("--repeats", 2, expect=2).output


def claim(base, numbers):
    with Folders(f"{base}_iter_").claimed("same") as (number, _):
        numbers.put(number)


def test_a_run_that_is_still_going_is_not_taken_for_a_killed_one(tmp_path):
    base, numbers = tmp_path / "a[1]", SERVER.SimpleQueue()
    with Folders(f"{base}_iter_").claimed("same") as (first, _):
        second = SERVER.Process(target=claim, args=(base, numbers))
        second.start()
        second.join()
    claim(base, numbers)
    assert (first, numbers.get(), numbers.get()) == (0, 1, 0)
