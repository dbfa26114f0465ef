"""Preparing this process for one of DESED_task's scripts."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from typing import Any

from desed_plugins.hosts.checkout import imported_packages, local_sources, source_text
from desed_plugins.hosts.compat.packages import desed_only_for_downloads
from desed_plugins.hosts.compat.shims import shimmed
from desed_plugins.hosts.desed_task.dataset_repairs import DATASET_REPAIRS, dataset_modules
from desed_plugins.hosts.desed_task.embeddings import EMBEDDING_REPAIRS, EMBEDDING_SHIMS
from desed_plugins.hosts.desed_task.invocation import (
    INVOCATION_REPAIRS,
    Invocation,
    checked_tables,
    config_flag_in,
)
from desed_plugins.hosts.desed_task.resampling import resample_what_is_missing
from desed_plugins.hosts.desed_task.runs import LightningRuns
from desed_plugins.hosts.desed_task.trainer_repairs import runs_kept_apart
from desed_plugins.hosts.desed_task.trial import trainers_in_trial
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fixes import wrap
from desed_plugins.hosts.saving import whole_checkpoints
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.stand_ins.swapping import fast_scoring


@contextmanager
def prepared(script: Path, root: Path, session: Session) -> Iterator[None]:
    """Shims, repairs and plugins."""
    runs, is_invoked = LightningRuns(session, root), False
    with ExitStack() as stack:

        def parse_args(original: Any, parser: ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
            nonlocal is_invoked
            flags, rest = original(parser, args, copy(namespace))
            if config_flag_in(flags) and not is_invoked:
                del session.repairs.skipped[checked_tables.__name__]
                is_invoked = True
                # argparse gives no default to what the namespace already has, which shows what was typed.
                given, _ = original(parser, args, Namespace(**dict.fromkeys(vars(flags))))
                typed = {name for name, value in vars(given).items() if value}
                run = Invocation.of(flags, typed, source_text(local_sources(script)), session)
                _on_invocation(stack, root, runs, run)
            return flags, rest

        # In this order the shims reach a module first, so the plugins wrap a step that already works.
        stack.enter_context(runs.attached())
        stack.enter_context(shimmed(session.shims))
        session.repairs.apply(stack, [offline_energy_tracking, whole_checkpoints, runs_kept_apart])
        session.repairs.skipped[checked_tables.__name__] = "the script has no flag that names its config"
        if "desed" in imported_packages(script):
            session.shims.apply(stack, [desed_only_for_downloads])
        if (script.parent / "local" / "resample_folder.py").exists():
            session.repairs.apply(stack, [resample_what_is_missing])
        if session.options.trial_folder:
            stack.enter_context(trainers_in_trial(session.options.trial_folder))
        # Not `parse_args`, which calls this.
        stack.enter_context(wrap(ArgumentParser, "parse_known_args", parse_args))
        yield


def _on_invocation(stack: ExitStack, root: Path, runs: LightningRuns, run: Invocation) -> None:
    """By now the script has imported its modules."""
    session, resumed = run.session, run.flag("resume_from_checkpoint")
    session.shims.apply(stack, [fast_scoring], root)
    for datasets in dataset_modules():
        session.repairs.apply(stack, DATASET_REPAIRS, datasets)
    runs.configure(run.config, run.tested_checkpoint, resumed and Path(resumed))
    runs.evaluates = bool(run.flag("eval_from_checkpoint"))
    session.shims.apply(stack, EMBEDDING_SHIMS, run)
    session.repairs.apply(stack, INVOCATION_REPAIRS + EMBEDDING_REPAIRS, run)
