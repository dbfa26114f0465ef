"""The embedded trainer, driven by the adapter that drives DESED_task."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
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
    session = Session(request, {"name": "embedded", "version": __version__, "commit": None})
    runs = LightningRuns(session)
    with ExitStack() as stack:
        session.shims.apply(stack, [checkpoints.allowed_checkpoint_types])
        runs.configure(config.model_dump(), flags.test_from_checkpoint, flags.resume_from_checkpoint)
        stack.enter_context(runs.attached())
        stack.enter_context(module_shims(session.shims, [steps.full_precision_ends]))
        module = train_and_test(config, flags)
    session.report()
    (record,) = session.records.values()
    return Result(module, record)
