"""SIGKILL at the worst moments, and what resuming makes of it."""

import signal
from functools import partial

import pytest
import torch

from desed_plugins.builtin.evaluation import Evaluation
from tests.faults.injected import at_step, in_write, signal_group, validating_to
from tests.faults.support import (
    RCT_AND_BDS,
    assert_same_outcome,
    folders_of,
    resuming,
    saved_steps,
)
from tests.support.hosts import tiny_host
from tests.support.runs import (
    EAGER_BDS_FLAGS,
    assert_same_weights,
    checkpoint_in,
    merged,
    record_in,
    train_embedded,
)

KILLED = -signal.SIGKILL
BDS = ["--plugins", "bds", *EAGER_BDS_FLAGS]


def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(host):
    host.change(training={"n_epochs": 3})
    host.run(*BDS)
    unbroken = host.results().rename(host.folder / "unbroken")

    best = "best_student.pt" if host.is_loop else "epoch=*.ckpt"
    # A process writes last.ckpt when it starts, and its record before and after that.
    kills = [
        (partial(in_write, "last.ckpt", 2), 0),
        (partial(in_write, best, 1), 4),
        (partial(at_step, 6, signal_group, signal.SIGKILL), 8),
        (partial(in_write, "desed_plugins.json", 3), 12),
        # The last of the test stage.
        (partial(in_write, "desed_plugins.json", 5), 12),
    ]
    spent = []
    for kill, n_steps in kills:
        host.run(*BDS, *resuming(host), prepare=kill, expect=KILLED)
        folder = folders_of(host)[-1]
        assert (saved_steps(folder), record_in(folder)["status"]) == (n_steps, "running")
        spent.append(checkpoint_in(folder)["desed_plugins"]["costs"])
    assert host.run(*BDS, *resuming(host)).steps == []

    assert_same_outcome(folders_of(host)[-1], unbroken)
    for key in ("time_s", "energy_kwh"):
        totals = [*(costs[key] for costs in spent), record_in(folders_of(host)[-1])[key]["train"]]
        assert totals == sorted(totals)


@pytest.mark.host
@pytest.mark.parametrize("name", ["2021", "2024 pretrained"])
def test_resuming_is_exact_with_workers_accumulation_and_rare_validation(name, tiny, tmp_path):
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 4, "num_workers": 1, "validation_interval": 2, "accumulate_batches": 2})
    host.run(*RCT_AND_BDS)
    # After an epoch without validation, and after one with.
    for _ in range(2):
        flags = resuming(host) if host.results(1).exists() else []
        host.run(
            *RCT_AND_BDS, *flags, prepare=partial(at_step, 6, signal_group, signal.SIGKILL), expect=KILLED
        )
    assert len(host.run(*RCT_AND_BDS, *resuming(host)).steps) == 8
    assert_same_outcome(host.results(3), host.results(0))


def test_a_better_model_replaces_the_best_only_once_last_ckpt_has_it(tiny, tmp_path):
    host = tiny_host("embedded", tiny, tmp_path)
    host.change(training={"n_epochs": 3})

    host.run(prepare=[partial(validating_to, 0.1, 0.9), partial(in_write, "epoch=1*", 1)], expect=KILLED)
    assert [path.name for path in host.results().glob("epoch*")] == ["epoch=0-step=4.ckpt"]
    host.run(*resuming(host), prepare=partial(validating_to, 0.5))
    (best,) = host.results(1).glob("epoch*")
    assert (best.name, torch.load(best)["global_step"]) == ("epoch=1-step=8.ckpt", 8)


@pytest.fixture
def validation_gets_worse(monkeypatch):
    metrics = iter(range(100, 0, -1))
    monkeypatch.setattr(Evaluation, "validate", lambda *_: {"val/obj_metric": float(next(metrics))})


@pytest.mark.usefixtures("validation_gets_worse")
def test_a_moved_run_from_before_checkpoints_had_streams_and_costs_resumes_with_its_best(
    tiny, tmp_path, capsys
):
    train_embedded(tiny, tmp_path / "first", "rct")
    first = (tmp_path / "first/version_0").rename(tmp_path / "moved")
    old = checkpoint_in(first)
    del old["desed_plugins_streams"]
    for key in ("costs", "lacks_earlier_costs"):
        del old["desed_plugins"][key]
    torch.save(old, first / "last.ckpt")

    longer = merged(tiny, {"training": {"n_epochs": 3}})
    resumed = train_embedded(longer, tmp_path / "second", "rct", resume_from_checkpoint=first / "last.ckpt")
    assert (resumed.record.steps, resumed.record.activity["hard_mixup"]) == (12, 12)
    assert_same_weights(
        resumed.module.state_dict(), checkpoint_in(first, "epoch=0-step=4.ckpt")["state_dict"]
    )
    assert "the record counts from here" in capsys.readouterr().err


@pytest.mark.usefixtures("validation_gets_worse")
def test_an_early_stop_is_counted_across_resumes_and_stays(tiny, tmp_path):
    def steps_after(number, n_epochs, patience):
        config = merged(tiny, {"training": {"n_epochs": n_epochs, "early_stop_patience": patience}})
        last = tmp_path / f"version_{number - 1}/last.ckpt" if number else None
        return train_embedded(config, tmp_path, resume_from_checkpoint=last).record.steps

    runs = [(2, 2), (9, 2), (9, 2), (9, 3)]
    assert [steps_after(number, *run) for number, run in enumerate(runs)] == [8, 12, 12, 16]
