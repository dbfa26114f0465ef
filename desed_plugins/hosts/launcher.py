"""Running somebody else's training script with plugins, in this process."""

import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.hosts import checkout
from desed_plugins.hosts.adapter import Adapter, find_adapter
from desed_plugins.hosts.requirements import require_packages

hosting = False
"""Whether a script is running under the launcher."""


def run_script(script: Path, arguments: Sequence[str], request: PluginRequest) -> None:
    """Like `python SCRIPT ARGUMENTS` in the script's folder."""
    adapter, typed_in = find_adapter(script), Path.cwd()
    with (
        chdir(adapter.script.parent),
        mock.patch.object(sys, "argv", [str(adapter.script), *arguments]),
        hosted(adapter, request, typed_in),
    ):
        try:
            runpy.run_path(str(adapter.script), run_name="__main__")
        except SystemExit as leaving:
            if leaving.code:
                raise


@contextmanager
def hosted(adapter: Adapter, request: PluginRequest, typed_in: Path) -> Iterator[None]:
    """Inside, the script runs with shims, repairs and plugins. It is an error if the adapter never acts."""
    require_packages(adapter.name, adapter.packages)
    # Imported only now: it takes seconds, and the errors above should not.
    from desed_plugins.hosts.session import Session

    session = Session(request, checkout.describe(adapter) | {"arguments": sys.argv[1:]}, typed_in)
    with (
        mock.patch.object(sys.modules[__name__], "hosting", True),
        importable(adapter),
        adapter.prepared(session),
    ):
        yield
    if not session.records and not {"-h", "--help"} & set(sys.argv):
        raise UserError(
            f"{adapter.script.name} ended without training or testing, so no plugin ran. "
            f"Looked for {adapter.looks_for}."
        )
    session.report()


@contextmanager
def importable(adapter: Adapter) -> Iterator[None]:
    """The script's folder and its own checkout come before anything installed."""
    with mock.patch.object(sys, "path", [str(adapter.script.parent), str(adapter.root), *sys.path]):
        yield
