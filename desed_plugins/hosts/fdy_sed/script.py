"""Preparing this process for FDY-SED's main.py."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from desed_plugins.errors import UserError
from desed_plugins.hosts.compat.shims import LIBRARY_SHIMS
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fdy_sed.flags import Flags, add_flags
from desed_plugins.hosts.fdy_sed.loading import ConfigLoading
from desed_plugins.hosts.fdy_sed.outline import Outline
from desed_plugins.hosts.fdy_sed.repairs import REPAIRS
from desed_plugins.hosts.fdy_sed.series import Series
from desed_plugins.hosts.fdy_sed.series_repairs import SERIES_REPAIRS
from desed_plugins.hosts.fixes import wrap
from desed_plugins.hosts.namespaces import is_under
from desed_plugins.hosts.saving import whole_checkpoints
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.stand_ins.swapping import fast_scoring


@contextmanager
def prepared(path: Path, outline: Outline, session: Session) -> Iterator[None]:
    """The script's functions exist only once it runs. They are wrapped when it reads flags or a config."""
    series: Series | None = None
    loading: ConfigLoading | None = None
    with ExitStack() as stack:

        def attach(parsed: Namespace) -> None:
            nonlocal series, loading
            if series or not all(map((code := ScriptCode(path, outline)).get, outline.loops)):
                return
            flags = Flags.of(parsed, session.typed_in)
            session.shims.apply(stack, [fast_scoring], code.root)
            session.repairs.apply(stack, REPAIRS, code)
            loading = ConfigLoading(stack, code, session, flags)
            series = Series(code, session, flags, loading, stack)
            session.repairs.apply(stack, SERIES_REPAIRS, code, series)

        def parse_args(original: Any, parser: ArgumentParser, *args: Any, **kwargs: Any) -> Any:
            if _is_called_from(path.parent):
                add_flags(parser)
                attach((parsed := original(parser, *args, **kwargs))[0])
                return parsed
            return original(parser, *args, **kwargs)

        def load_yaml(original: Any, stream: Any, *args: Any, **kwargs: Any) -> Any:
            content = original(stream, *args, **kwargs)
            if not _is_called_from(path.parent):
                return content
            if series is None:
                # The script has no flags of its own.
                add_flags(parser := ArgumentParser(allow_abbrev=False))
                attach(parser.parse_known_args()[0])
            return loading.amended(content, getattr(stream, "name", "the config")) if loading else content

        session.shims.apply(stack, LIBRARY_SHIMS)
        session.repairs.apply(stack, [offline_energy_tracking, whole_checkpoints])
        # These two are what `parse_args` and `safe_load` call.
        stack.enter_context(wrap(ArgumentParser, "parse_known_args", parse_args))
        stack.enter_context(wrap(yaml, "load", load_yaml))
        yield
    if series and series.pending_seeds:
        raise UserError(
            f"{path.name} calls {outline.main}() only once, so the seeds {series.pending_seeds} were not "
            f"run. --repeats needs its loop around {outline.main}()."
        )


def _is_called_from(root: Path) -> bool:
    """Whether the script itself, and not a library or this package, has called the wrapped function."""
    frame = sys._getframe(3)
    while frame.f_back and frame.f_globals["__name__"] in ("argparse", "yaml"):
        frame = frame.f_back
    return is_under(frame.f_globals.get("__file__"), root)
