"""Running somebody else's training script with plugins, in this process."""

import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.hosts import checkout

LOOKED_FOR = (
    "Looked for a script like DESED_task's train_sed.py, which imports pytorch_lightning and passes a "
    "module with sed_student, sed_teacher and mel_spec to Trainer.fit or Trainer.test."
)
# The import names of the extra `hosts`.
HOST_PACKAGES = (
    "h5py",
    "librosa",
    "psds_eval",
    "sed_eval",
    "sed_scores_eval",
    "tensorboard",
    "thop",
    "torchaudio",
)

hosting = False
"""Whether a script is running under the launcher."""


def run_script(script: Path, arguments: Sequence[str], request: PluginRequest) -> None:
    """Like `python SCRIPT ARGUMENTS` in the script's folder."""
    if not script.is_file():
        raise UserError(f"There is no script {script}.")
    script, typed_in = script.resolve(), Path.cwd()
    with (
        chdir(script.parent),
        mock.patch.object(sys, "argv", [str(script), *arguments]),
        hosted(script, request, typed_in),
    ):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as leaving:
            if leaving.code:
                raise


@contextmanager
def hosted(script: Path, request: PluginRequest, typed_in: Path) -> Iterator[None]:
    """Inside, `script` runs with shims, repairs and plugins. It is an error if no adapter gets to act."""
    root = checkout.desed_task_root(script)
    _check_adaptable(script, in_desed_task=root is not None)
    # Imported only now: it takes seconds, and the errors above should not.
    from desed_plugins.hosts.desed_task.script import prepared
    from desed_plugins.hosts.desed_task.session import Session

    session = Session(request, checkout.describe(script) | {"arguments": sys.argv[1:]})
    with (
        mock.patch.object(sys.modules[__name__], "hosting", True),
        importable(script),
        prepared(script, session, typed_in),
    ):
        yield
    if not session.records and not {"-h", "--help"} & set(sys.argv):
        raise UserError(f"{script.name} ended without training or testing, so no plugin ran. {LOOKED_FOR}")
    session.report()


@contextmanager
def importable(script: Path) -> Iterator[None]:
    """The script's folder and its own clone's `desed_task` come before anything installed."""
    folders = [str(folder) for folder in (script.parent, checkout.desed_task_root(script)) if folder]
    with mock.patch.object(sys, "path", folders + sys.path):
        yield


def _check_adaptable(script: Path, in_desed_task: bool) -> None:
    if "pytorch_lightning" not in checkout.imported_packages(script):
        raise UserError(f"No adapter understands {script.name}. {LOOKED_FOR}")
    if in_desed_task and (missing := [name for name in HOST_PACKAGES if not find_spec(name)]):
        raise UserError(
            f"DESED_task needs {', '.join(missing)}. In your clone of desed_plugins, "
            'run: pip install ".[hosts]"'
        )
