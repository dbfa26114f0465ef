"""Which folder each run gets: that of its killed self, or a new one. None is ever emptied."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape, glob
from itertools import count
from pathlib import Path

from desed_plugins.core.record import read_record
from desed_plugins.files import new_folder, read_text

IDENTITY_NAME = "desed_plugins.id"


class Folders:
    """Such as FDY-SED's `<base>_iter_<n>`. An *identity* is equal for runs that would compute the same."""

    def __init__(self, prefix: str, suffix: str = "") -> None:
        """A folder's path has its number between these."""
        self._prefix, self._suffix = prefix, suffix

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
                yield int(self._number(folder)), folder
                return

    def _candidates(self, identity: str) -> Iterator[Path]:
        yield from (folder for folder in self._of(identity) if not _is_finished(folder))
        yield new_folder(Path(f"{self._prefix}{n}{self._suffix}") for n in count())

    def _ours(self) -> list[Path]:
        files = glob(f"{escape(self._prefix)}*{escape(self._suffix)}/{IDENTITY_NAME}")  # noqa: PTH207
        return sorted(folder for it in files if self._number(folder := Path(it).parent).isdecimal())

    def _number(self, folder: Path) -> str:
        return str(folder).removeprefix(self._prefix).removesuffix(self._suffix)

    def _of(self, identity: str) -> list[Path]:
        return [folder for folder in self._ours() if read_text(folder / IDENTITY_NAME) == identity]


def _is_finished(folder: Path) -> bool:
    return read_record(folder).get("status") == "finished"
