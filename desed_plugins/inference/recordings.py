"""The audio files that a user's files and folders stand for, checked before any is labelled."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from desed_plugins.data.audio import UNREADABLE_SUFFIXES, audio_under
from desed_plugins.data.clip_names import AUDIO_SUFFIXES, plain
from desed_plugins.data.probing import AudioFile, Fault, probe_all
from desed_plugins.errors import UserError, listed
from desed_plugins.messages import say

CONVERT = "Convert .m4a and video files first, for instance with `ffmpeg -i IN OUT.flac`."


def find_recordings(given: Sequence[Path], skip_missing: bool) -> dict[str, AudioFile]:
    """By file name, or by path from their common folder if two would share a score file."""
    paths = list({Path(os.path.abspath(path)): None for it in given for path in _inside(it)})  # noqa: PTH100
    names = [path.name for path in paths]
    if _namesakes(names):
        home = os.path.commonpath([path.parent for path in paths])
        names = [path.relative_to(home).as_posix() for path in paths]
    if namesakes := _namesakes(names):
        raise UserError(
            f"These differ only in their suffixes, so they would share score files: {listed(namesakes)}."
        )
    files, faults = {}, defaultdict(list)
    for name, found in zip(names, probe_all(paths), strict=True):
        if isinstance(found, Fault):
            faults[found].append(name)
        else:
            files[name] = found
    if faults:
        lines = [f"These files are {fault}: {listed(names)}." for fault, names in faults.items()]
        lines += [CONVERT] * any(path.suffix.lower() in UNREADABLE_SUFFIXES for path in paths)
        if not (skip_missing and files):
            raise UserError("\n".join(lines + ["Or go on without them, with --skip-missing."] * bool(files)))
        say("\n".join(lines))
    return files


def _inside(given: Path) -> list[Path]:
    """With the files that cannot be read, so that none is passed over in silence."""
    return audio_under(given, AUDIO_SUFFIXES | UNREADABLE_SUFFIXES) if given.is_dir() else [given]


def _namesakes(names: Sequence[str]) -> list[str]:
    counts = Counter(map(plain, names))
    return [name for name in names if counts[plain(name)] > 1]
