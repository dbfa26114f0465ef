import errno
from functools import partial
from pathlib import Path

import pytest
import torch

from desed_plugins.data.audio import write_wav
from desed_plugins.experiments.report import writing
from tests.faults.injected import at_step, fill_disk
from tests.faults.support import models_in, saved_steps
from tests.support.forked import watched
from tests.support.runs import record_in


def test_a_full_disk_leaves_the_last_checkpoint_whole(host):
    run = host.run(prepare=partial(at_step, 5, fill_disk), expect=2)
    last = host.results() / "last.ckpt"
    assert f"Error: Cannot write {last}: File too large. Make room. To resume" in run.output.splitlines()[-1]
    assert (saved_steps(host.results()), record_in(host.results())["status"]) == (4, "failed")
    assert len(models_in(host.results())) == (4 if host.is_loop else 2)
    assert list(host.folder.rglob("*.part")) == []


def instead_of_the_report(act):
    writing.write_report = lambda *_: act()


def exceed_quota():
    raise OSError(errno.EDQUOT, "Disk quota exceeded")


def write_long_clip():
    fill_disk()
    write_wav(Path("long.wav"), torch.zeros(99_999).numpy(), 16000)


@pytest.mark.parametrize(
    ("act", "message"),
    [(exceed_quota, "a file: Disk quota exceeded"), (write_long_clip, "long.wav: File too large")],
)
def test_any_command_says_so_in_one_line(act, message, tmp_path):
    run = watched(
        "recipe", "report", ".", cwd=tmp_path, prepare=partial(instead_of_the_report, act), expect=2
    )
    assert run.output == f"[desed-plugins] Error: Cannot write {message}. Make room.\n"
    assert list(tmp_path.iterdir()) == []
