"""Learning how a script's own function names a run's folder and files, without letting it touch any."""

import inspect
import io
import shutil
import tempfile
from collections.abc import Callable, MutableMapping
from contextlib import redirect_stdout
from copy import deepcopy
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError
from desed_plugins.hosts.fixes import DoesNotFit, replace
from desed_plugins.ops.tracing import mapped

MARK = 987654321
"""A run's number that nothing else in a path has."""


class FolderCall:
    """Of a function such as FDY-SED's `get_save_directories(configs, train_cfg, iteration, args)`."""

    def __init__(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self._function, self._call = function, inspect.signature(function).bind(*args, **kwargs)
        self.config, self.state = self._call.args[:2]

    @staticmethod
    def check_fits(function: Callable[..., Any] | None) -> None:
        names = list(inspect.signature(function).parameters) if function else []
        if not (
            function and len(names) > 2 and "iter" in names[2] and "best_paths" in inspect.getsource(function)
        ):
            raise DoesNotFit("the script does not make its folders as FDY-SED does")

    def run(self, number: int | None, config: Any = None, state: Any = None) -> Any:
        """No folder is deleted."""
        first = (config or self.config, state or self.state, number)
        with replace(shutil, "rmtree", lambda *_, **__: None):
            return self._function(*first, *self._call.args[3:], **self._call.kwargs)

    def tested_folder(self) -> Path:
        """The one whose weights the script reads when its config says that it only tests."""
        config, state = deepcopy(self.config), dict(self.state)
        try:
            with redirect_stdout(io.StringIO()):
                self.run(None, config, state)
        except LookupError:
            raise UserError(
                "The config says test_only, but the script finds no weights to test. Set it to false to "
                "train, or give --test_from_checkpoint."
            ) from None
        return Path(state["best_paths"][0]).parent

    def paths(self, number: int | None) -> tuple[Path, MutableMapping[str, Any]]:
        """The folder that a training of that number gets, and the paths in it that the script notes."""
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
            config, state = deepcopy(self.config), {**self.state, "test_only": False}
            given = Path(config["generals"]["save_folder"])
            # The script's names may depend on any part of the path.
            config["generals"]["save_folder"] = inside = scratch + str(given.resolve())
            Path(inside).parent.mkdir(parents=True, exist_ok=True)
            self.run(number, config, state)
        noted = mapped(lambda it: str(it).removeprefix(scratch) if isinstance(it, str | Path) else it, state)
        paths = {key: noted[key] for key, value in state.items() if noted[key] != value}
        return Path(paths["best_paths"][0]).parent, paths
