"""The packages that hosts import, and how to get them."""

import shlex
from collections.abc import Iterable
from importlib.util import find_spec

from desed_plugins.errors import UserError

# The import names of the extra `hosts`.
HOSTS_EXTRA = (
    "h5py",
    "librosa",
    "psds_eval",
    "sed_eval",
    "sed_scores_eval",
    "tensorboard",
    "torchaudio",
)


def missing_packages(needed: Iterable[str]) -> str | None:
    """Their names and the command that installs them, or None if all are there."""
    if not (missing := [name for name in needed if not find_spec(name)]):
        return None
    if set(missing) <= set(HOSTS_EXTRA):
        return f'{", ".join(missing)}. In your clone of desed_plugins, run: pip install ".[hosts]"'
    return f"{', '.join(missing)}. If the packages have those names, run: pip install {shlex.join(missing)}"


def require_packages(host: str, needed: Iterable[str]) -> None:
    if advice := missing_packages(needed):
        raise UserError(f"{host} needs {advice}")
