"""Ctrl-C and SIGTERM. `watched` checks that they leave no traceback and no process."""

import os
import shlex
import signal
import time
from functools import partial

import pytest
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from desed_plugins import signals
from desed_plugins.experiments.recipes.results import read_results
from tests.faults.injected import at_step, in_write, signal_group, small_demo
from tests.faults.support import RCT_AND_BDS, assert_same_outcome, folders_of, resuming, saved_steps
from tests.recipes.support import TINY
from tests.support.forked import watched
from tests.support.hosts import tiny_host
from tests.support.runs import checkpoint_in, record_in, saved

INTERRUPTED, TERMINATED = 130, 143


def last_line(run):
    return run.output.splitlines()[-1].strip().removeprefix("[desed-plugins] ")


def test_signals_save_and_stop_and_the_run_goes_on_exactly(host):
    demanding = {"num_workers": 1, "validation_interval": 2, "accumulate_batches": 2}
    host.change(**{"num_workers": 1} if host.is_loop else {"training": demanding})
    host.run(*RCT_AND_BDS)
    unbroken = host.results().rename(host.folder / "unbroken")

    run = host.run(*RCT_AND_BDS, prepare=partial(at_step, 3, signal_group, signal.SIGINT), expect=INTERRUPTED)
    how = "again" if host.is_loop else f"with {shlex.join(map(str, resuming(host)))}"
    assert last_line(run) == f"Stopped by SIGINT. To resume, run the same command {how}"
    record, costs = record_in(host.results()), checkpoint_in(host.results())["desed_plugins"]["costs"]
    assert (record["status"], saved_steps(host.results())) == ("stopped", 0)
    assert (costs["time_s"], costs["energy_kwh"]) == (
        record["time_s"]["train"],
        record["energy_kwh"]["train"],
    )

    # One that comes while an epoch is being saved waits for that.
    while_saving = partial(in_write, "last.ckpt", 2, signal.SIGTERM)
    host.run(*RCT_AND_BDS, *resuming(host), prepare=while_saving, expect=TERMINATED)
    assert saved_steps(folders_of(host)[-1]) == 4
    host.run(*RCT_AND_BDS, *resuming(host))
    assert_same_outcome(folders_of(host)[-1], unbroken)


def stop_while_workers_start():
    # The loader starts its workers, and only then resets itself.
    _MultiProcessingDataLoaderIter._reset = lambda *_, **__: signal.raise_signal(signal.SIGTERM)


def test_a_loader_that_is_half_made_leaves_no_traceback(tiny, tmp_path):
    host = tiny_host("embedded", tiny, tmp_path)
    host.change(training={"num_workers": 1})
    assert last_line(host.run(prepare=stop_while_workers_start, expect=TERMINATED)).startswith("Stopped")


def test_a_stopped_demo_names_the_command_that_trains_on(tmp_path):
    stop = partial(at_step, 1, signal_group, signal.SIGINT)
    run = watched("demo", "--epochs", 1, cwd=tmp_path, prepare=[small_demo, stop], expect=INTERRUPTED)
    _, command, flags = last_line(run).split("`")
    watched(*shlex.split(command)[1:], *shlex.split(flags)[1:], cwd=tmp_path)
    assert record_in(tmp_path / "demo/baseline/version_1")["status"] == "finished"


def test_a_script_with_the_import_stops_alike(tiny, tmp_path):
    host = tiny_host("small loop", tiny, tmp_path)
    host.script.write_text("import desed_plugins.enable\n" + host.script.read_text())
    host.edit("    return total /", "    __import__('os').killpg(0, 15)\n    return total /")
    flags = ["--conf_file", saved(host.config, tmp_path), "--log_dir", tmp_path / "exp"]
    run = watched("main.py", *flags, cwd=host.script.parent, anew=True, expect=TERMINATED)
    assert last_line(run) == "Stopped by SIGTERM. To resume, run the same command again"
    assert record_in(host.results())["status"] == "stopped"


def test_a_stopped_recipe_fails_nothing_and_starts_nothing_more(tiny, tmp_path):
    def stop_once_training(pid):
        while not any(tmp_path.glob("runs/**/last.ckpt")):
            os.kill(pid, 0)
            time.sleep(0.02)
        os.killpg(pid, signal.SIGTERM)

    flags = ["--data", saved(tiny, tmp_path), "--settings", TINY, "--set", "training.n_epochs=999"]
    run = watched(
        "recipe", "run", "bds", *flags, cwd=tmp_path, meanwhile=stop_once_training, expect=TERMINATED
    )
    assert last_line(run) == "Stopped by SIGTERM. To resume, run the same command again"
    assert {result.status for result in read_results(tmp_path / "runs")} == {"planned"}
    (attempt,) = tmp_path.glob("runs/models/*/attempts/*")
    assert record_in(attempt)["status"] == "stopped"


def signal_twice_while_saving():
    signals.SAME_REQUEST_S = 0
    with signals.uninterrupted():
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
            print("went on", flush=True)


def test_a_second_signal_stops_at_once(tiny, tmp_path):
    host = tiny_host("embedded", tiny, tmp_path)
    run = host.run(prepare=partial(at_step, 1, signal_twice_while_saving), expect=INTERRUPTED)
    assert (run.output.count("went on"), record_in(host.results())["status"]) == (1, "running")


class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


def test_a_signal_that_meets_a_finaliser_is_not_lost():
    def work():
        Finalised()
        time.sleep(60)

    with pytest.raises(signals.Stopped, match="SIGTERM"), signals.stoppable():
        work()


def test_nor_does_it_become_the_error_of_a_worker_that_got_it_too():
    def work():
        Finalised()
        raise RuntimeError("DataLoader worker exited unexpectedly")

    with pytest.raises(signals.Stopped, match="SIGTERM"), signals.stoppable():
        work()
    # A retry that came now would end this process.
    time.sleep(2 * signals.RETRY_S)
