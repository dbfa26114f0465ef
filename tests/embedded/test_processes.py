"""The embedded trainer in two processes, through Lightning's DDP."""

from functools import partial
from signal import SIGTERM

import pytest
import torch

from desed_plugins.builtin.datasets import GroupSampler
from desed_plugins.builtin.shares import Share
from desed_plugins.errors import UserError
from tests.faults.injected import at_step, signal_group
from tests.faults.support import assert_same_outcome
from tests.support.forked import watched
from tests.support.runs import (
    EAGER_BDS,
    EAGER_BDS_FLAGS,
    checkpoint_in,
    merged,
    python,
    record_in,
    saved,
    train_embedded,
)

# The command, with each process noting what it saw. Lightning starts the second one by this script too.
WATCHED = """
import torch
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.cli.main import main

seen, step = {}, MeanTeacher.training_step

def training_step(self, batch, batch_index):
    seen["inputs"] = batch[0]
    return step(self, batch, batch_index)

def on_train_end(self):
    seen["weights"] = [it.data for it in self.parameters()]
    seen["validation"] = float(self.trainer.callback_metrics["val/synth/student/loss_strong"])
    torch.save(seen, f"rank{self.global_rank}.pt")

MeanTeacher.training_step, MeanTeacher.on_train_end = training_step, on_train_end
main()
"""


def test_the_processes_batches_make_up_one_whole_batch():
    whole, shares = GroupSampler([20, 9, 40], [4, 2, 6]), [Share(rank, 2) for rank in (0, 1)]

    def epoch(number):
        return [list(share.batches(whole, 5, lambda: number)) for share in shares]

    for batch in (batch for batches in epoch(0) for batch in batches):
        assert [(index >= 20) + (index >= 29) for index in batch] == [0, 0, 1, 2, 2, 2]
    clips = torch.tensor(epoch(0)).flatten().tolist()
    assert len(set(clips)) == len(clips) == len(whole) * 12
    assert epoch(1) == epoch(1) != epoch(0)


def test_batches_that_cannot_be_shared_are_refused(tiny, tmp_path):
    with pytest.raises(UserError, match=r"3 processes .* \[2, 2, 2\]"):
        train_embedded(tiny, tmp_path, cpu_processes=3)


def test_two_processes_train_with_plugins_and_resume_exactly_or_in_one(tiny, tmp_path):
    config = merged(tiny, {"training": {"batch_size": [4, 4, 4], "num_workers": 1}})
    flags = ["--plugins", "rct,bds", *EAGER_BDS_FLAGS, "--cpu-processes", 2, "--log_dir", "exp"]
    (tmp_path / "watched.py").write_text(WATCHED)
    done = python("watched.py", "train", saved(config, tmp_path), *flags, cwd=tmp_path)

    (folder,) = (tmp_path / "exp").iterdir()
    record = record_in(folder)
    assert (record["status"], record["host"]["processes"], record["steps"]) == ("finished", 2, 4)
    assert record["activity"]["self_consistency"] == 4
    assert [path.name for path in folder.glob("desed_plugins*")] == ["desed_plugins.json"]
    assert done.stderr.count("Plugins:") == done.stderr.count("Run record") == 1

    # Each had three views of its own half, and their gradients were averaged.
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert len(first["inputs"]) == len(second["inputs"]) == 3 * 6
    assert not torch.equal(first["inputs"], second["inputs"])
    assert all(map(torch.equal, first["weights"], second["weights"]))
    assert first["validation"] == second["validation"]

    # Stopped in the second epoch, each goes on with its own random streams.
    command, again = ["train", "my.yaml", *flags, "--log_dir", "again"], tmp_path / "again"
    stopped = watched(*command, cwd=tmp_path, prepare=partial(at_step, 3, signal_group, SIGTERM), expect=143)
    assert stopped.output.count("Stopped by") == 1
    watched(*command, "--resume_from_checkpoint", again / "version_0/last.ckpt", cwd=tmp_path)
    assert_same_outcome(again / "version_1", folder)

    assert checkpoint_in(folder)["hyper_parameters"]["training"]["batch_size"] == [4, 4, 4]
    longer = merged(config, {"training": {"n_epochs": 3}})
    resumed = train_embedded(
        longer, tmp_path / "on", "rct,bds", EAGER_BDS, resume_from_checkpoint=folder / "last.ckpt"
    )
    assert resumed.record.steps == 6
