"""Reading text, and writing files and folders that are whole or absent."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError, check_format, lack_of_space

MAX_TEXT_MB = 1000
UNFINISHED = ".unfinished-"
PROBE_BYTES = 2**16


def read_text(path: Path, max_mb: int = MAX_TEXT_MB) -> str:
    try:
        if path.stat().st_size > max_mb * 10**6:
            raise UserError(f"{path} is larger than the limit of {max_mb} MB. Is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None


def read_versioned(path: Path, newest_format: int, cure: str = "") -> dict[str, Any]:
    """One of this package's JSON files. `cure` is for a damaged one."""
    try:
        content = json.loads(read_text(path))
        check_format(path, content["format"], newest_format)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. {cure}".strip()) from None
    return content


def digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def check_space(folder: Path, n_bytes: float) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if n_bytes > (free := shutil.disk_usage(existing).free):
        raise UserError(f"This needs {n_bytes / 1e9:.1f} GB in {folder}, where {free / 1e9:.1f} GB are free.")


def check_absent(path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} exists, and nothing is overwritten. Give another --out.")


def check_unused(folder: Path) -> None:
    if folder.is_file() or any(not path.name.startswith(UNFINISHED) for path in folder.glob("*")):
        raise UserError(f"{folder} is not an empty folder, and nothing is overwritten. Give another --out.")


def numbered(path: Path) -> Iterator[Path]:
    """`path`, then `path-2`, and so on."""
    return (path.with_name(f"{path.name}-{n}") if n > 1 else path for n in count(1))


def unused(path: Path) -> Path:
    """The default for an output: the first of the `numbered` paths that does not exist."""
    return next(it for it in numbered(path) if not it.exists())


def new_folder(candidates: Iterable[Path]) -> Path:
    """Make the first of the endless `candidates` that does not exist."""
    for folder in candidates:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            return folder
    raise AssertionError("The candidates ran out.")


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder on `parent`'s disk, from which finished work can be moved in one step."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=parent.absolute()))
    except OSError as error:
        raise UserError(f"Cannot write to {parent}: {error.strerror}.") from None
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """A scratch folder whose content moves into the unused `folder` once the block has ended well."""
    check_unused(folder)
    with scratch_folder(folder) as scratch:
        yield scratch
        check_unused(folder)
        # Configs last, since they are what makes a folder usable.
        for path in sorted(scratch.iterdir(), key=lambda path: path.suffix == ".yaml"):
            path.rename(folder / path.name)


@contextmanager
def atomic_path(path: Path, durable: bool = False) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended well.

    If `durable`, that waits for the disk, so that even a power cut leaves the old content or the new.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield scratch
        if durable:
            with scratch.open("ab") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    except Exception as error:
        if cause := lack_of_space(error) or _refusal_to_grow(scratch):
            raise OSError(cause.errno, cause.strerror, str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


def _refusal_to_grow(path: Path) -> OSError | None:
    """Libraries that write from C, such as libsndfile, do not say that the disk is full."""
    try:
        with path.open("ab") as file:
            file.write(bytes(PROBE_BYTES))
    except OSError as error:
        return lack_of_space(error)
    return None
