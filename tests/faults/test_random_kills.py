"""SIGKILL whenever a timer says so. Whatever moment that turns out to be, nothing may be lost."""

import random
import signal
import threading
from functools import partial

import pytest

from tests.faults.injected import at_step, signal_group
from tests.faults.support import (
    RCT_AND_BDS,
    STEPS_AN_EPOCH,
    assert_same_outcome,
    folders_of,
    models_in,
    resuming,
    saved_steps,
)
from tests.support.hosts import DESED_SCRIPTS, tiny_host
from tests.support.runs import record_in

N_EPOCHS, N_KILLS = 4, 4
REAL = [pytest.param(name, marks=pytest.mark.host) for name in ("FDY-SED", *DESED_SCRIPTS)]


def kill_after(seconds):
    """The process waits for this thread, so it is killed even if its work is done first."""
    threading.Timer(seconds, signal_group, [signal.SIGKILL]).start()


@pytest.mark.parametrize("name", ["embedded", *REAL])
def test_a_run_that_is_killed_at_random_ends_as_an_unbroken_one(name, tiny, tmp_path):
    host, rng = tiny_host(name, tiny, tmp_path), random.Random(name)
    host.change(training={"n_epochs": N_EPOCHS})
    host.run(*RCT_AND_BDS)
    unbroken = host.results().rename(host.folder / "unbroken")
    epoch_s, n_steps = record_in(unbroken)["time_s"]["train"] / N_EPOCHS, record_in(unbroken)["steps"]

    n_saved = 0
    for _ in range(N_KILLS):
        kill = partial(at_step, rng.randint(1, STEPS_AN_EPOCH), kill_after, rng.uniform(0, epoch_s))
        host.run(*RCT_AND_BDS, *resuming(host), prepare=kill, expect=-signal.SIGKILL)
        folder = folders_of(host)[-1]
        assert models_in(folder)
        assert saved_steps(folder) >= n_saved
        if (n_saved := saved_steps(folder)) == n_steps:
            break
    if record_in(folder)["status"] != "finished":
        host.run(*RCT_AND_BDS, *resuming(host))
    assert_same_outcome(folders_of(host)[-1], unbroken)
