"""`recipe run`: what it skips, resumes and refuses, and where it runs."""

import os
import signal
import subprocess
import sys
import threading
import time
from itertools import permutations

import numpy as np
import pytest
import torch

from desed_plugins.data.host_configs import paths_of
from desed_plugins.data.score_files import read_scores
from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes import jobs, local
from desed_plugins.experiments.recipes.data_set import read_data_set
from desed_plugins.experiments.recipes.folders import StepFolder
from desed_plugins.experiments.recipes.plan import Choices, Job, plan
from desed_plugins.experiments.recipes.recipe import load_recipe
from desed_plugins.experiments.recipes.results import read_results
from desed_plugins.experiments.scoring import score
from tests.recipes.support import TINY, easily_scored, own_recipe, run_tiny
from tests.support.runs import cli, python, record_in, saved, with_own_data


def command(*names, data):
    return ["recipe", "run", *names, "--data", data, "--settings", TINY]


def attempts(folder):
    return sorted(folder.glob("runs/models/*/attempts/*"))


def test_seeds_and_test_sets_are_added_without_repeating_anything(tiny, tmp_path, in_process):
    _, (first,) = run_tiny(["bds"], tiny, tmp_path)
    test_sets = dict.fromkeys(["test", "../a b"], paths_of(tiny["data"], "test"))
    _, results = run_tiny(["bds"], tiny | {"test_sets": test_sets}, tmp_path, seeds=(1, 2))

    assert first in results
    assert sorted((it.seed, it.test_set) for it in results) == [
        (1, "../a b"),
        (1, "test"),
        (2, "../a b"),
        (2, "test"),
    ]
    assert sorted(record_in(attempt)["seed"] for attempt in attempts(tmp_path)) == [1, 2]
    assert {path.name for path in tmp_path.iterdir()} == {"my.yaml", "runs"}


def test_finished_results_are_not_mixed_with_those_of_other_settings(tiny, tmp_path, in_process):
    _, before = run_tiny(["rct_baseline"], tiny, tmp_path)
    with pytest.raises(UserError, match=r"rct_baseline with other data, settings .* another --out"):
        run_tiny(["rct_baseline"], tiny, tmp_path, seeds=(2,), assignments={"opt.lr": 0.1})
    harmless = {"training.enable_progress_bar": True}
    assert run_tiny(["rct_baseline"], tiny, tmp_path, assignments=harmless, fast=False) == (True, before)


@pytest.mark.parametrize(("convention", "other"), list(permutations(["psds_eval-0.3", "psds_eval-0.5"])))
def test_the_scores_are_those_of_the_tested_model_in_the_convention(
    convention, other, tiny, tmp_path, in_process
):
    data, recipe = easily_scored(tiny, tmp_path), own_recipe(tmp_path, tested_model="teacher")
    _, (result,) = run_tiny(
        [recipe], data, tmp_path, assignments={"training.n_epochs": 2}, convention=convention
    )

    (folder,) = tmp_path.glob("runs/models/*/tests/*/attempts/version_0/metrics_test")
    tables = (data["data"]["test_tsv"], data["data"]["test_dur"])
    expected = score(folder / "teacher", *tables, convention=convention)
    assert result.scores == pytest.approx({"psds1": expected["psds1"], "psds2": expected["psds2"]})
    assert result.scores["psds2"] != score(folder / "teacher", *tables, convention=other)["psds2"]
    assert StepFolder(folder.parents[2]).detections("teacher") == folder / "teacher"
    assert (result.convention, list(result.validation_loss)) == (convention, [1, 2])


def test_an_ensemble_is_the_mean_of_its_members(tiny, tmp_path, in_process):
    recipe = own_recipe(tmp_path, sweep={"opt.lr": [0.001, 0.01, 0.1]}, average=True)
    _, (result,) = run_tiny([recipe], tiny, tmp_path)

    def stored(model, name):
        (folder,) = (tmp_path / "runs" / model).glob(f"tests/*/attempts/version_0/scores/student/{name}")
        return read_scores(folder, tiny["classes"])[0].frames

    members = [stored(model, "test_raw") for model in result.models]
    assert np.ptp(members, axis=0).max() > 0.01
    np.testing.assert_allclose(stored(result.models[0], "test"), np.mean(members, axis=0), atol=1e-5)


def test_a_whole_config_as_the_settings_brings_none_of_its_clips(tiny, tmp_path):
    (other := tmp_path / "other").mkdir()
    data = read_data_set(saved(easily_scored(tiny, tmp_path), tmp_path), [()])
    (evaluation,) = plan([load_recipe("bds")], data, Choices(seeds=(1,), settings=str(saved(tiny, other))))
    config = evaluation.models[0].setup.config
    assert (config.net.n_RNN_cell, config.data.net_subsample) == (8, 2)
    assert config.data.test_folder_44k is config.data.synth_val_dur is None


def test_data_with_only_strong_labels_at_another_rate_will_do(tiny, tmp_path, in_process):
    kept = {key: value for key, value in tiny["data"].items() if key.startswith(("strong_", "test_"))}
    data = {"classes": tiny["classes"], "data": kept | {"fs": 8000, "audio_max_len": 1.5}}
    went_well, (result,) = run_tiny(["rct"], data, tmp_path)
    assert went_well
    assert list(result.training_data) == ["strong"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"seed": [1]}, "unknown key 'seed'. Did you mean 'seeds'"),
        ({"plugins": ["rtc"]}, "Unknown plugin 'rtc'"),
        ({"config": "baselin"}, "Did you mean 'baseline'"),
        ({"paper": "rtc"}, "There is no paper 'rtc'"),
        ({"set": {"training.n_epoch": 3}}, "Did you mean 'n_epochs'"),
        ({"set": {"training.seed": 3}}, "--seeds"),
        ({"set": {"data.test_tsv": "a.tsv"}}, "that --data names"),
        ({"set": {"bds.threshold": 0.3}}, "bds is not on"),
        ({"plugins": ["bds"], "sweep": {"bds.threshold": [0.5, 7]}}, "threshold is '7'"),
        ({"sweep": {"opt.lr": [0.1]}, "exclude": [{"opt.lr": 0.2}]}, "exclude must be one variant"),
        ({"sweep": {f"a.{n}": [1, 2] for n in range(40)}}, "the limit is 1000"),
        ({"reported": {"test": {"psds_1": 0.4}}}, "Did you mean 'psds1'"),
        ({"name": "rct"}, "name of a shipped recipe"),
    ],
)
def test_a_mistake_in_any_recipe_comes_before_all_training(fields, message, tiny, tmp_path):
    with pytest.raises(UserError, match=message):
        run_tiny(["rct_baseline", own_recipe(tmp_path, **fields)], tiny, tmp_path)
    assert not (tmp_path / "runs").exists()


def test_so_does_a_fault_in_the_last_test_set(tiny, tmp_path):
    data = with_own_data(tiny, tmp_path)
    sets = {name: paths_of(data["data"], name) for name in ("test", "synth")}
    with pytest.raises(UserError, match="Test set synth: 8 test clips are also in synth"):
        run_tiny(["rct"], data | {"test_sets": sets}, tmp_path)
    assert not (tmp_path / "runs").exists()


def test_one_failure_stops_no_other_run_and_is_stored_with_its_cause(tiny, tmp_path):
    sweep = {"training.batch_size": [[1, 1, 1], [2, 2, 2]]}
    recipe = own_recipe(tmp_path, plugins=["hard_mixup"], sweep=sweep)
    done = cli(*command(recipe, data=saved(tiny, tmp_path)), "--jobs", 2, cwd=tmp_path, expect=1)

    failed, finished = read_results(tmp_path / "runs")
    assert (failed.status, finished.status) == ("failed", "finished")
    assert "hard_mixup needs a group of at least 2 clips" in failed.error
    assert failed.error in done.stderr
    assert "Traceback" not in done.stderr


def test_a_killed_run_goes_on_from_its_last_epoch(tiny, tmp_path, in_process):
    arguments = [*command("bds", data=saved(tiny, tmp_path)), "--seeds", "3", "--set", "training.n_epochs=25"]
    running = subprocess.Popen(
        [sys.executable, "-m", "desed_plugins", *arguments], cwd=tmp_path, process_group=0
    )
    while not any(tmp_path.glob("runs/**/epoch*.ckpt")):
        assert running.poll() is None
        time.sleep(0.02)
    os.killpg(running.pid, signal.SIGKILL)
    running.wait()
    assert [it.status for it in read_results(tmp_path / "runs")] == ["planned"]

    run_tiny(["bds"], tiny, tmp_path, seeds=(3,), assignments={"training.n_epochs": 25})
    killed, resumed = attempts(tmp_path)
    (result,) = read_results(tmp_path / "runs")
    assert (record_in(resumed)["checkpoint"], record_in(resumed)["steps"]) == (
        str(killed / "last.ckpt"),
        25 * 4,
    )
    assert (result.status, result.interrupted, max(result.validation_loss)) == ("finished", True, 25)
    assert result.energy_kwh == record_in(resumed)["energy_kwh"]["train"]
    assert (list(result.validation_loss), "ram" in result.energy_estimated) == (list(range(1, 26)), True)


def test_records_that_count_only_their_own_attempt_are_added_to_the_newest_total():
    def record(time_s, **later_keys):
        return {"time_s": {"train": time_s} if time_s else {}, **later_keys}

    old, new = [record(None), record(100)], [record(it, lacks_earlier_costs=True) for it in (30, None, 10)]
    assert jobs._costs(old) == old
    assert jobs._costs(old + new) == [*old, new[0]]


@pytest.mark.parametrize(("visible", "n_at_once", "expected"), [(None, None, "012"), ("4,7,5", 4, "4457")])
def test_jobs_are_spread_over_the_visible_gpus(visible, n_at_once, expected, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    together, taken = threading.Barrier(len(expected), timeout=60), []

    def run_job(job, device):
        taken.append(device.environment["CUDA_VISIBLE_DEVICES"])
        together.wait()
        return job.title != "1"

    monkeypatch.setattr(local, "run_job", run_job)
    wave = [Job(str(number), tmp_path, None, []) for number in range(len(expected))]
    assert local.run_here([wave, wave], n_at_once) == [wave[1], wave[1]]
    assert sorted(taken) == sorted(expected * 2)


def test_the_process_that_steps_are_forked_from_leaves_cuda_alone(tmp_path):
    """Once a process has asked the driver, its forks can use no GPU."""
    script = (
        "import importlib, sys, torch\n"
        "torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: sys.exit('Asked the driver.')\n"
        "from desed_plugins.experiments.recipes.jobs import SLOW_IMPORTS\n"
        "print(len([importlib.import_module(name) for name in SLOW_IMPORTS]))"
    )
    assert python("-c", script, cwd=tmp_path).stdout == "3\n"


def test_on_slurm_an_ensemble_waits_for_the_array_that_trains_it(tiny, tmp_path):
    """sbatch only queues here. The test then runs its scripts as SLURM would."""
    tools = {
        "sbatch": 'echo >> queue; n=$(wc -l < queue); cp "$1" $n.sh; echo Submitted batch job $n',
        # codecarbon asks it about the job, and a real one must not hear of this test.
        "scontrol": "exit 1",
        "srun": 'while [ "${1#-}" != "$1" ]; do [ "$1" = --unbuffered ] || shift; shift; done; exec "$@"',
    }
    for name, script in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    recipe = own_recipe(tmp_path, sweep={"opt.lr": [0.001, 0.01]}, average=True)
    options = ["--slurm", "--sbatch", "partition=gpu", "--sbatch", "time=90"]
    cli(*command(recipe, data=saved(tiny, tmp_path)), *options, cwd=tmp_path, env=env)

    training, ensemble = ((tmp_path / f"{n}.sh").read_text() for n in (1, 2))
    for line in ("--array=0-1", "--partition=gpu", "--time=90", "--gpus-per-node=1"):
        assert f"#SBATCH {line}" in training
    assert "--dependency" not in training
    assert "#SBATCH --dependency=afterany:1\n" in ensemble
    assert [it.status for it in read_results(tmp_path / "runs")] == ["planned"]

    tasks = [{"SLURM_ARRAY_JOB_ID": "1", "SLURM_ARRAY_TASK_ID": task} for task in "01"] + [{}]
    for script, task in zip("112", tasks, strict=True):
        node = os.environ | env | task | {"SLURM_JOB_ID": script, "SLURM_NTASKS": "1"}
        subprocess.run(["bash", f"{script}.sh"], cwd=tmp_path, env=node, check=True)
    assert [it.status for it in read_results(tmp_path / "runs")] == ["finished"]
