"""Preparing this process for FDY-SED's main.py."""

import inspect
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from desed_plugins.data.host_configs import data_section
from desed_plugins.errors import UserError
from desed_plugins.hosts.compat.shims import LIBRARY_SHIMS
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fdy_sed.adapter import STAGES
from desed_plugins.hosts.fdy_sed.config import SERVER_KEYS, checked_classes, checked_splits, read_config
from desed_plugins.hosts.fdy_sed.flags import Flags, add_flags
from desed_plugins.hosts.fdy_sed.repairs import REPAIRS
from desed_plugins.hosts.fdy_sed.series import SERIES_REPAIRS, Series
from desed_plugins.hosts.fixes import Patches, replace, wrap
from desed_plugins.hosts.inputs import serve_tables, unlist_missing
from desed_plugins.hosts.saving import whole_checkpoints
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.stand_ins.swapping import fast_scoring

SEAMS = (
    *STAGES,
    "get_configs",
    "get_save_directories",
    "get_labeldict",
    "get_models",
    "BestModels",
    "take_log",
)


@contextmanager
def prepared(path: Path, session: Session) -> Iterator[None]:
    """The script's functions exist only once it runs, so they are wrapped when it parses its flags."""
    series: Series | None = None
    with ExitStack() as stack:

        def parse_args(original: Any, parser: ArgumentParser, *args: Any, **kwargs: Any) -> Any:
            nonlocal series
            script = sys.modules["__main__"]
            if not all(hasattr(script, name) for name in STAGES):
                return original(parser, *args, **kwargs)
            add_flags(parser)
            parsed = original(parser, *args, **kwargs)
            series = series or _attach(stack, script, session, Flags.of(parsed, session.typed_in))
            return parsed

        session.shims.apply(stack, LIBRARY_SHIMS)
        session.repairs.apply(stack, [offline_energy_tracking, whole_checkpoints])
        stack.enter_context(wrap(ArgumentParser, "parse_args", parse_args))
        yield
    if series and series.pending_seeds:
        raise UserError(
            f"{path.name} calls main() only once, so the seeds {series.pending_seeds} were not run. "
            "--repeats needs its loop around main()."
        )


def _attach(stack: ExitStack, script: Any, session: Session, flags: Flags) -> Series:
    if missing := [name for name in SEAMS if not hasattr(script, name)]:
        raise UserError(
            f"No adapter understands this script. It is like FDY-SED's, but lacks {', '.join(missing)}."
        )
    session.shims.apply(stack, [fast_scoring], Path(script.__file__).parent)
    session.repairs.apply(stack, REPAIRS, script)
    stack.enter_context(wrap(script, "get_configs", _Configs(stack, script, session, flags)))
    series = Series(script, session, flags, stack.enter_context(ExitStack()))
    session.repairs.apply(stack, SERIES_REPAIRS, script, series)
    for name in ("get_models", "test"):
        stack.enter_context(series.to_current_run(script, name))
    return series


class _Configs:
    """Around `get_configs`: the user's file and flags, checked before any work."""

    def __init__(self, stack: ExitStack, script: Any, session: Session, flags: Flags) -> None:
        self._stack, self._script, self._session, self._flags = stack, script, session, flags
        self._first: Any = None

    def __call__(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if self._first is None:
            self._first = self._load(original, inspect.signature(original).bind(*args, **kwargs))
        # Read once, so that editing the file for the next experiment does not reach the repeats of this one.
        return deepcopy(self._first)

    def _load(self, original: Any, call: inspect.BoundArguments) -> Any:
        flags, session = self._flags, self._session
        path = flags.conf_file or Path(call.arguments["config_dir"])
        classes = checked_classes(read_config(path), self._script.get_labeldict())
        call.arguments["config_dir"] = str(path)
        config, server, training, feature = original(*call.args, **call.kwargs)
        server.update({key: config[key] for key in SERVER_KEYS if key in config})
        training["batch_sizes"] = server["batch_size"]
        training["test_only"] = bool(training["test_only"] or flags.test_from_checkpoint)
        if flags.log_dir:
            config["generals"]["save_folder"] = str(flags.log_dir)
        flags.seeds(training["seed"])
        session.plugins(config)
        numbered = {name: index for index, name in enumerate(classes)}
        self._stack.enter_context(replace(self._script, "get_labeldict", numbered.copy))
        session.repairs.apply(
            self._stack, [checked_tables], self._script, config, server["batch_size"], classes
        )
        return config, server, training, feature


def checked_tables(
    script: Any, config: dict[str, Any], batch_sizes: list[int], classes: list[str]
) -> Patches:
    """Labels and audio are checked before any training, and tables are read however they were saved."""
    data, splits = data_section(config), checked_splits(config, batch_sizes, classes)
    yield serve_tables(data, splits)
    if hasattr(script, "UnlabeledDataset"):
        yield unlist_missing(sys.modules[script.UnlabeledDataset.__module__], data, splits)
