import shutil
import sys
from contextlib import ExitStack
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import torch

from desed_plugins.data.tables import EVENT_COLUMNS
from desed_plugins.hosts.adapter import find_adapter
from desed_plugins.hosts.compat.shims import shimmed
from desed_plugins.hosts.desed_task import dataset_repairs
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.launcher import importable
from tests.real_hosts.conftest import RECIPES
from tests.support.hosts import BDS_PAPER, HEAD, RCT_PAPER, git
from tests.support.runs import checkpoint_in, merged, record_in, train_embedded, with_own_data

pytestmark = pytest.mark.host


@pytest.mark.parametrize(("commit", "year"), [(HEAD, 2023), (HEAD, 2022), (RCT_PAPER, 2021)])
def test_resuming_goes_on_from_the_last_epoch_and_keeps_the_best(
    commit, year, script_of, run_host, tiny, tmp_path
):
    script, first = script_of(commit, year), tmp_path / "exp/version_0"
    run_host(script, tiny, "--plugins", "rct")
    last = checkpoint_in(first)
    assert last["epoch"] == 1
    # A best score that no later epoch can beat.
    (state,) = (state for name, state in last["callbacks"].items() if name.startswith("ModelCheckpoint"))
    state["best_model_score"] = state["kth_value"] = torch.tensor(9.0)
    torch.save(last, first / "last.ckpt")

    longer, resume = (
        merged(tiny, {"training": {"n_epochs": 3}}),
        ["--resume_from_checkpoint", first / "last.ckpt"],
    )
    steps, output = run_host(script, longer, "--plugins", "rct", *resume)
    assert len(steps) == 4
    assert f"best model: {state['best_model_path'].replace('version_0', 'version_1')}" in output
    assert checkpoint_in(tmp_path / "exp/version_1")["epoch"] == 2
    assert record_in(tmp_path / "exp/version_1")["activity"]["random_warp"] == 12
    assert all((tmp_path / f"exp/version_{n}/metrics_test").is_dir() for n in (0, 1))


@pytest.fixture
def checkpoint(tiny, tmp_path):
    """Its student hears everything, and its teacher nothing."""
    train_embedded(tiny, tmp_path / "trained")
    content = checkpoint_in(tmp_path / "trained/version_0")
    content["state_dict"]["sed_student.dense.bias"] += 20
    content["state_dict"]["sed_teacher.dense.bias"] -= 20
    del content["desed_plugins"]
    torch.save(content, tmp_path / "model.ckpt")
    return tmp_path / "model.ckpt"


@pytest.mark.parametrize(("commit", "year"), [recipe for recipe in RECIPES if recipe[0] != RCT_PAPER])
def test_evaluation_resamples_and_writes_each_models_own_predictions(
    commit, year, script_of, run_host, tiny, checkpoint, tmp_path
):
    (tmp_path / "eval_44k").mkdir()
    soundfile.write(tmp_path / "eval_44k/a.wav", np.random.default_rng(0).uniform(-1, 1, (88200, 2)), 44100)
    folders = {"eval_folder": str(tmp_path / "eval_16k"), "eval_folder_44k": str(tmp_path / "eval_44k")}
    script = script_of(commit, year)
    _, output = run_host(script, merged(tiny, {"data": folders}), "--eval_from_checkpoint", checkpoint)

    assert "does not say how its inputs were scaled" in output
    assert soundfile.info(tmp_path / "eval_16k/a.wav").frames == 32000
    results = tmp_path / "exp/version_0/metrics_test"
    if year == 2023:
        assert pd.read_csv(results / "student_scores/raw/a.tsv", sep="\t").offset.max() == 2
    else:
        tables = [
            pd.read_csv(results / name / "predictions_th_0.30.tsv", sep="\t")
            for name in ("student", "teacher")
        ]
        assert [len(table) for table in tables] == [5, 0]
    assert git(script.parent, "status", "--porcelain") == ""


def test_evaluation_without_audio_is_an_error(script_of, run_host, tiny, checkpoint):
    config = merged(tiny, {"data": {"eval_folder": "absent", "eval_folder_44k": "absent too"}})
    _, output = run_host(script_of(HEAD, 2021), config, "--eval_from_checkpoint", checkpoint, expect=2)
    assert "data.eval_folder is not a folder" in output


@pytest.mark.parametrize(("commit", "year"), [(HEAD, 2023), (BDS_PAPER, 2022)])
def test_a_spreadsheets_table_is_scored_with_its_clips_without_events(
    commit, year, script_of, run_host, tiny, checkpoint, tmp_path
):
    config = with_own_data(tiny, tmp_path)
    labels = pd.read_csv(config["data"]["test_tsv"], sep="\t")
    labels = pd.concat(
        [labels[labels.filename != "test_0000.wav"], pd.DataFrame({"filename": ["test_0000.wav"]})]
    )
    overlap = labels.head(1).assign(onset=labels.onset.iloc[0] + 0.01)
    labels = pd.concat([labels, overlap]).assign(Comment=["x"] + [""] * len(labels)).rename(columns=str.title)
    labels.to_csv(config["data"]["test_tsv"], sep=";", encoding="utf-8-sig", lineterminator="\r\n")

    run_host(script_of(commit, year), config, "--test_from_checkpoint", checkpoint)
    (table,) = (tmp_path / "exp/version_0/metrics_test/student/scenario1").glob("*/predictions_th_0.30.tsv")
    assert pd.read_csv(table, sep="\t").filename.value_counts().to_dict() == {
        f"test_000{n}.wav": 5 for n in range(6)
    }
    assert len(record_in(tmp_path / "exp/version_0")["scores"]) == (4 if year == 2023 else 2)


@pytest.mark.parametrize("year", [2021, 2023])
def test_resampling_is_not_fooled_by_equal_counts(year, script_of, run_host, tiny, checkpoint, tmp_path):
    config = with_own_data(tiny, tmp_path)
    low, high = tmp_path / "data/test", tmp_path / "test_44k"
    high.mkdir()
    for path in low.iterdir():
        soundfile.write(high / path.name, soxr.resample(soundfile.read(path)[0], 16000, 44100), 44100)
    shutil.move(low / "test_0000.wav", low / "another.wav")
    soundfile.write(low / "test_0001.wav", np.zeros(100), 16000)
    untouched = (low / "test_0002.wav").read_bytes()

    config["data"]["test_folder_44k"] = str(high)
    run_host(script_of(HEAD, year), config, "--test_from_checkpoint", checkpoint)
    assert [soundfile.info(low / f"test_000{n}.wav").frames for n in (0, 1)] == [32000, 32000]
    assert (low / "test_0002.wav").read_bytes() == untouched


@pytest.mark.parametrize("commit", [HEAD, BDS_PAPER, RCT_PAPER])
def test_a_long_stereo_clip_at_another_rate_keeps_its_labels(commit, script_of, tmp_path):
    audio = np.zeros((44100 * 20, 2))
    audio[44100 * 11 : 44100 * 12] = 0.5
    soundfile.write(tmp_path / "a.wav", audio, 44100)
    events = pd.DataFrame([["a.wav", 11.0, 12.0, "Dog"]], columns=EVENT_COLUMNS)

    with ExitStack() as stack:
        stack.enter_context(importable(find_adapter(script_of(commit, 2021))))
        stack.callback(forget_desed_task)
        stack.enter_context(shimmed(Ledger()))
        datasets = import_module("desed_task.dataio.datasets")
        Ledger().apply(stack, dataset_repairs.DATASET_REPAIRS, datasets)
        encoder = import_module("desed_task.utils.encoder").ManyHotEncoder(["Dog"], 15, 800, 800, fs=8000)
        clip, labels, *_ = datasets.StronglyAnnotatedSet(tmp_path, events, encoder, 15, return_filename=True)[
            0
        ]
    assert (clip.view(150, 800).mean(1) > 0.25).tolist() == labels[0].bool().tolist()
    assert labels.sum() == 10


def forget_desed_task():
    for name in [name for name in sys.modules if name.partition(".")[0] == "desed_task"]:
        del sys.modules[name]


def test_a_fitted_scaler_is_loaded_again(script_of, run_host, tiny, tmp_path):
    scaler = {"statistic": "dataset", "normtype": "standard", "savepath": str(tmp_path / "scaler.ckpt")}
    config = merged(tiny, {"scaler": scaler, "training": {"n_epochs": 1}})
    outputs = [run_host(script_of(HEAD, 2023), config, "--plugins", "bi_bds")[1] for _ in range(2)]
    assert ["Loaded Scaler" in output for output in outputs] == [False, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training": {"batch_size": [2, 2, 0]}}, "can do without a group"),
        ({"training": {"batch_size": [2, 20, 2]}}, "only [8, 9, 8]"),
        ({"training": {"validation_interval": 5}}, "no best model"),
        ({"net": {"nclass": 10}}, "net.nclass is 10, but there are 5 classes"),
    ],
)
def test_a_config_that_would_fail_late_or_obscurely_is_refused(
    changes, message, script_of, run_host, tiny, tmp_path
):
    _, output = run_host(script_of(HEAD, 2023), merged(tiny, changes), expect=2)
    assert message in output
    assert not (tmp_path / "exp").exists()


def test_seed_zero_repeats(script_of, run_host, tiny):
    config = merged(tiny, {"training": {"seed": 0, "n_epochs": 1}})
    first, second = ([step["loss"] for step in run_host(script_of(HEAD, 2023), config)[0]] for _ in range(2))
    assert first == second


@pytest.mark.parametrize("commit", [HEAD, RCT_PAPER])
def test_a_weak_clip_may_have_no_tag(commit, script_of, run_host, tiny, tmp_path):
    config = with_own_data(tiny, tmp_path)
    tags = pd.read_csv(config["data"]["weak_tsv"], sep="\t")
    tags.assign(event_labels=["Bird"] + [""] * 11).to_csv(config["data"]["weak_tsv"], sep="\t", index=False)
    steps, _ = run_host(script_of(commit, 2021), config)
    assert sum(step["batch"][1][2:4].sum() for step in steps[:4]) <= 1


def test_a_class_without_test_events_is_refused_before_training(script_of, run_host, tiny, tmp_path):
    config = with_own_data(tiny, tmp_path)
    labels = pd.read_csv(config["data"]["test_tsv"], sep="\t")
    labels[labels.event_label != "Bird"].to_csv(config["data"]["test_tsv"], sep="\t", index=False)
    assert "test clips have no event of Bird" in run_host(script_of(HEAD, 2023), config, expect=2)[1]
