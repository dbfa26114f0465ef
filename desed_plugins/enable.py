"""As a script's first line, `import desed_plugins.enable` gives it the flags of `desed-plugins run`."""

import argparse
import atexit
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType

from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.exits import clean_exit
from desed_plugins.hosts import launcher
from desed_plugins.hosts.adapter import find_adapter
from desed_plugins.hosts.options import LaunchOptions


def _enable() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--plugins", action="append")
    parser.add_argument("--set", action="append")
    parser.add_argument("--script-description", type=Path)
    parser.add_argument("--list-repairs", action="store_true")
    flags, sys.argv[1:] = parser.parse_known_args()

    script = getattr(sys.modules["__main__"], "__file__", None)
    if script is None:
        raise UserError("`import desed_plugins.enable` belongs in a script that is run as `python SCRIPT`.")
    stack, show_traceback = ExitStack(), sys.excepthook

    def on_exception(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        atexit.unregister(on_exit)
        stack.__exit__(kind, error, trace)
        show_traceback(kind, error, trace)

    def on_exit() -> None:
        try:
            stack.close()
        except SystemExit as leaving:
            # An exit handler has no other way to change the exit code.
            sys.stdout.flush()
            os._exit(int(leaving.code or 0))

    sys.excepthook = on_exception
    atexit.register(on_exit)
    stack.enter_context(clean_exit())
    request = PluginRequest.from_flags(flags.plugins, flags.set)
    options = LaunchOptions.of(Path(script), flags.script_description, flags.list_repairs)
    adapter = find_adapter(Path(script), options.description)
    stack.enter_context(
        launcher.hosted(adapter, launcher.new_session(adapter, sys.argv[1:], request, options))
    )


if not launcher.hosting:
    _enable()
