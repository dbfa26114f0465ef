"""The embedded trainer, driven by the adapter that drives DESED_task."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytorch_lightning.strategies.launchers import _SubprocessScriptLauncher

from desed_plugins import __version__
from desed_plugins.builtin.config import Config
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.builtin.script import Flags, train_and_test
from desed_plugins.core.finiteness import NonFinite
from desed_plugins.core.record import RunRecord
from desed_plugins.core.selection import PluginRequest
from desed_plugins.hosts.compat import checkpoints, steps
from desed_plugins.hosts.compat.shims import module_shims
from desed_plugins.hosts.desed_task.runs import LightningRuns
from desed_plugins.hosts.desed_task.trainer_repairs import runs_kept_apart
from desed_plugins.hosts.fixes import patched_during
from desed_plugins.hosts.saving import whole_checkpoints
from desed_plugins.hosts.session import Session
from desed_plugins.signals import deaf_children, is_stopping, listen, uninterrupted


@dataclass(frozen=True)
class Result:
    module: MeanTeacher
    record: RunRecord


def train(
    settings: Mapping[str, Any], request: PluginRequest, flags: Flags, source: str = "config"
) -> Result:
    """Train and test as `desed-plugins train` does. `source` names the settings in error messages."""
    config = Config.parse(settings, where=source)
    host = {"name": "embedded", "version": __version__, "commit": None}
    is_first = flags.share.rank == 0
    session = Session(request, host | {"processes": flags.n_processes}, writes=is_first)
    runs = LightningRuns(session, in_every_process=True)
    with ExitStack() as stack:
        if not is_first:
            stack.enter_context(_following())
        # If a signal ended the others while they start, the first would wait for them in vain.
        stack.enter_context(
            patched_during(_SubprocessScriptLauncher, "_call_children_scripts", deaf_children)
        )
        session.shims.apply(stack, [checkpoints.allowed_checkpoint_types])
        session.repairs.apply(stack, [whole_checkpoints, runs_kept_apart])
        runs.configure(config.model_dump(), flags.test_from_checkpoint, flags.resume_from_checkpoint)
        stack.enter_context(runs.attached())
        stack.enter_context(module_shims(session.shims, [steps.full_precision_ends]))
        module = train_and_test(config, flags)
        session.report()
    (record,) = session.records.values()
    return Result(module, record)


@contextmanager
def _following() -> Iterator[None]:
    """The first process speaks for all, and decides when to stop. Until then it may need this one."""
    try:
        with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere), uninterrupted():
            listen()
            yield
    except BaseException as error:
        if is_stopping() or isinstance(error, NonFinite):
            # At any other exit code Lightning would kill the first process, whatever that is still saving.
            sys.exit(0)
        raise
