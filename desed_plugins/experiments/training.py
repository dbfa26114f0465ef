"""The embedded trainer, driven by the adapter that drives DESED_task."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from desed_plugins import __version__
from desed_plugins.builtin.config import Config
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.builtin.script import Flags, train_and_test
from desed_plugins.core.record import RunRecord
from desed_plugins.core.selection import PluginRequest
from desed_plugins.hosts.compat import checkpoints, module_shims, steps
from desed_plugins.hosts.desed_task.runs import LightningRuns
from desed_plugins.hosts.session import Session


@dataclass(frozen=True)
class Result:
    module: MeanTeacher
    record: RunRecord


def train(
    settings: Mapping[str, Any],
    request: PluginRequest,
    flags: Flags,
    source: str = "config",
    fast: bool = True,
) -> Result:
    """Train and test as `desed-plugins train` does. `source` names the settings in error messages."""
    config = Config.parse(settings, where=source)
    request = replace(request, always=("fast",)) if fast else request
    host = {"name": "embedded", "version": __version__, "commit": None}
    is_first = flags.n_processes == 1 or _is_first_process()
    session = Session(request, host | {"processes": flags.n_processes}, writes=is_first)
    runs = LightningRuns(session, in_every_process=True)
    with ExitStack() as stack:
        if not is_first:
            stack.enter_context(redirect_stderr(stack.enter_context(Path(os.devnull).open("w"))))
        session.shims.apply(stack, [checkpoints.allowed_checkpoint_types])
        runs.configure(config.model_dump(), flags.test_from_checkpoint, flags.resume_from_checkpoint)
        stack.enter_context(runs.attached())
        stack.enter_context(module_shims(session.shims, [steps.full_precision_ends]))
        module = train_and_test(config, flags)
        session.report()
    (record,) = session.records.values()
    return Result(module, record)


def _is_first_process() -> bool:
    """From what torchrun, srun and Lightning's own launcher set. A Trainer would know only later."""
    ranks = ("RANK", "SLURM_PROCID", "NODE_RANK", "LOCAL_RANK")
    return not any(int(os.environ.get(name, 0)) for name in ranks)
