"""Preparing this process for one of DESED_task's scripts."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from desed_plugins.hosts.compat import shimmed
from desed_plugins.hosts.desed_task.dataset_repairs import DATASET_REPAIRS, remember_folders
from desed_plugins.hosts.desed_task.invocation import INVOCATION_REPAIRS, Invocation
from desed_plugins.hosts.desed_task.resampling import resample_what_is_missing
from desed_plugins.hosts.desed_task.session import Session
from desed_plugins.hosts.desed_task.stamp import load_checkpoint
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fixes import Ledger, wrap


@contextmanager
def prepared(script: Path, session: Session, typed_in: Path) -> Iterator[None]:
    """Shims, repairs and plugins, for a script whose flags were typed in the folder `typed_in`."""
    with ExitStack() as stack:

        def parse_args(original: Any, parser: ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
            # argparse gives no default to what the namespace already has, which shows what was typed.
            unset = Namespace(**dict.fromkeys(vars(flags := original(parser, args, copy(namespace)))))
            if hasattr(flags, "conf_file"):
                typed = {name for name, value in vars(original(parser, args, unset)).items() if value}
                _on_invocation(stack, session, Invocation.of(flags, typed, typed_in))
            return flags

        # In this order the shims reach a module first, so the plugins wrap a step that already works.
        stack.enter_context(session.attached())
        stack.enter_context(shimmed(session.shims))
        session.repairs.apply(stack, [offline_energy_tracking])
        if find_spec("desed_task"):
            datasets = import_module("desed_task.dataio.datasets")
            session.repairs.apply(stack, DATASET_REPAIRS, datasets)
            Ledger().apply(stack, [remember_folders], datasets)
        if (script.parent / "local" / "resample_folder.py").exists():
            session.repairs.apply(stack, [resample_what_is_missing], import_module("local.resample_folder"))
        stack.enter_context(wrap(ArgumentParser, "parse_args", parse_args))
        yield


def _on_invocation(stack: ExitStack, session: Session, run: Invocation) -> None:
    session.configure(run.config)
    session.tested_checkpoint = run.tested_checkpoint
    if checkpoint := run.tested_checkpoint or run.flag("resume_from_checkpoint"):
        load_checkpoint(Path(checkpoint))
    session.repairs.apply(stack, INVOCATION_REPAIRS, run)
