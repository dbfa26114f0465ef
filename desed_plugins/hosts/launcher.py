"""Running somebody else's training script with plugins, in this process."""

import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import OWN_LOOP, UserError
from desed_plugins.hosts import checkout
from desed_plugins.hosts.adapter import Adapter, find_adapter
from desed_plugins.hosts.options import LaunchOptions
from desed_plugins.hosts.requirements import require_packages

if TYPE_CHECKING:
    from desed_plugins.hosts.session import Session

hosting = False
"""Whether a script is running under the launcher."""


def run_script(
    script: Path, arguments: Sequence[str], request: PluginRequest, options: LaunchOptions | None = None
) -> None:
    """Like `python SCRIPT ARGUMENTS` in the script's folder."""
    options = options or LaunchOptions.of(script)
    adapter = find_adapter(script, options.description)
    run_in_session(adapter, arguments, new_session(adapter, arguments, request, options))


def new_session(
    adapter: Adapter, arguments: Sequence[str], request: PluginRequest, options: LaunchOptions
) -> "Session":
    require_packages(adapter.name, adapter.packages)
    # Imported only now: it takes seconds, and the errors above should not.
    from desed_plugins.hosts.session import Session

    host = checkout.describe(adapter) | {"arguments": list(arguments)}
    return Session(request, host, Path.cwd(), options=options)


def run_in_session(adapter: Adapter, arguments: Sequence[str], session: "Session") -> None:
    with (
        chdir(adapter.script.parent),
        mock.patch.object(sys, "argv", [str(adapter.script), *arguments]),
        hosted(adapter, session),
    ):
        try:
            runpy.run_path(str(adapter.script), run_name="__main__")
        except SystemExit as leaving:
            if leaving.code:
                raise
        except ModuleNotFoundError as error:
            require_packages(adapter.script.name, [str(error.name).partition(".")[0]])
            raise


@contextmanager
def hosted(adapter: Adapter, session: "Session") -> Iterator[None]:
    """Inside, the script runs with shims, repairs and plugins. It is an error if the adapter never acts."""
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    from desed_plugins.hosts.constructors import arguments_noted

    def no_plugin_ran(event: str) -> UserError:
        name = adapter.script.name
        return UserError(f"{name} {event}, so no plugin ran. Looked for {adapter.looks_for}. {OWN_LOOP}")

    def refuse_unattached(*_: object) -> None:
        if session.stage_name is None:
            raise no_plugin_ran("began to train before the adapter had found its training step")

    with (
        mock.patch.object(sys.modules[__name__], "hosting", True),
        register_optimizer_step_pre_hook(refuse_unattached),
        arguments_noted(adapter.root),
        importable(adapter),
        adapter.prepared(session),
    ):
        yield
    if not session.records and not {"-h", "--help"} & set(sys.argv):
        raise no_plugin_ran("ended without training or testing")
    session.report()


@contextmanager
def importable(adapter: Adapter) -> Iterator[None]:
    """The script's folder and its own checkout come before anything installed."""
    with mock.patch.object(sys, "path", [str(adapter.script.parent), str(adapter.root), *sys.path]):
        yield
