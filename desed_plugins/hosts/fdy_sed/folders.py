"""Which folder each run gets: that of its killed self, or a new one. None is ever emptied."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from itertools import count
from pathlib import Path

from desed_plugins.core.record import read_record
from desed_plugins.files import new_folder, read_text

IDENTITY_NAME = "desed_plugins.id"


class Folders:
    """FDY-SED's `<base>_iter_<n>`. An *identity* is equal for runs that would compute the same."""

    def __init__(self, base: Path) -> None:
        self._base = base

    def is_done(self, identity: str) -> bool:
        earlier = self._of(identity)
        return bool(earlier) and all(map(_is_finished, earlier))

    def unfinished(self) -> list[Path]:
        return [folder for folder in self._ours() if not _is_finished(folder)]

    @contextmanager
    def claimed(self, identity: str) -> Iterator[tuple[int, Path]]:
        """The run's number and folder, which no other process takes meanwhile."""
        for folder in self._candidates(identity):
            with (folder / IDENTITY_NAME).open("a") as file:
                try:
                    # Not flock, which a killed run's loader workers would go on holding.
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except (BlockingIOError, PermissionError):
                    continue
                if not file.tell():
                    print(identity, end="", file=file, flush=True)
                yield int(folder.name.rpartition("_")[-1]), folder
                return

    def _candidates(self, identity: str) -> Iterator[Path]:
        yield from (folder for folder in self._of(identity) if not _is_finished(folder))
        yield new_folder(Path(f"{self._base}_iter_{n}") for n in count())

    def _ours(self) -> list[Path]:
        files = self._base.parent.glob(f"{escape(self._base.name)}_iter_*/{IDENTITY_NAME}")
        return sorted(file.parent for file in files if file.parent.name.rpartition("_")[-1].isdecimal())

    def _of(self, identity: str) -> list[Path]:
        return [folder for folder in self._ours() if read_text(folder / IDENTITY_NAME) == identity]


def _is_finished(folder: Path) -> bool:
    return read_record(folder).get("status") == "finished"
