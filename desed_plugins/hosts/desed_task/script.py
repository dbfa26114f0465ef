"""Preparing this process for one of DESED_task's scripts."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from desed_plugins.hosts.checkout import imported_packages
from desed_plugins.hosts.compat.packages import desed_only_for_downloads
from desed_plugins.hosts.compat.shims import shimmed
from desed_plugins.hosts.desed_task.dataset_repairs import DATASET_REPAIRS, DATASETS_MODULE, remember_folders
from desed_plugins.hosts.desed_task.embeddings import EMBEDDING_REPAIRS, EMBEDDING_SHIMS
from desed_plugins.hosts.desed_task.invocation import INVOCATION_REPAIRS, Invocation
from desed_plugins.hosts.desed_task.resampling import resample_what_is_missing
from desed_plugins.hosts.desed_task.runs import LightningRuns
from desed_plugins.hosts.desed_task.trainer_repairs import runs_kept_apart
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fixes import Ledger, wrap
from desed_plugins.hosts.saving import whole_checkpoints
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.stand_ins.swapping import fast_scoring


@contextmanager
def prepared(script: Path, root: Path, session: Session) -> Iterator[None]:
    """Shims, repairs and plugins."""
    runs = LightningRuns(session)
    with ExitStack() as stack:

        def parse_args(original: Any, parser: ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
            # argparse gives no default to what the namespace already has, which shows what was typed.
            unset = Namespace(**dict.fromkeys(vars(flags := original(parser, args, copy(namespace)))))
            if hasattr(flags, "conf_file"):
                typed = {name for name, value in vars(original(parser, args, unset)).items() if value}
                session.shims.apply(stack, [fast_scoring], root)
                _on_invocation(stack, session, runs, Invocation.of(flags, typed, session.typed_in))
            return flags

        # In this order the shims reach a module first, so the plugins wrap a step that already works.
        stack.enter_context(runs.attached())
        stack.enter_context(shimmed(session.shims))
        fix_before_start(stack, script, session.shims, session.repairs)
        stack.enter_context(wrap(ArgumentParser, "parse_args", parse_args))
        yield


def fix_before_start(stack: ExitStack, script: Path, shims: Ledger, repairs: Ledger) -> None:
    """The fixes that depend only on the checkout. The library shims must be on."""
    repairs.apply(stack, [offline_energy_tracking, whole_checkpoints, runs_kept_apart])
    if "desed" in imported_packages(script):
        shims.apply(stack, [desed_only_for_downloads])
    if find_spec("desed_task"):
        datasets = import_module(DATASETS_MODULE)
        repairs.apply(stack, DATASET_REPAIRS, datasets)
        Ledger().apply(stack, [remember_folders], datasets)
    if (script.parent / "local" / "resample_folder.py").exists():
        repairs.apply(stack, [resample_what_is_missing], import_module("local.resample_folder"))


def _on_invocation(stack: ExitStack, session: Session, runs: LightningRuns, run: Invocation) -> None:
    resumed = run.flag("resume_from_checkpoint")
    runs.configure(run.config, run.tested_checkpoint, resumed and Path(resumed))
    session.shims.apply(stack, EMBEDDING_SHIMS, run)
    session.repairs.apply(stack, INVOCATION_REPAIRS + EMBEDDING_REPAIRS, run)
