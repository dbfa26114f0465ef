"""Finding the files of a split's clips."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from desed_plugins.data.audio import list_audio
from desed_plugins.data.clip_names import AUDIO_SUFFIXES, ClipIndex, stem
from desed_plugins.data.probing import AudioFile, Fault, probe_all
from desed_plugins.errors import listed
from desed_plugins.files import read_text

MAX_NAMED = 100
AUDIO_CELL = re.compile(rf'[^\t,;"\r\n]+(?:{"|".join(map(re.escape, AUDIO_SUFFIXES))})\b')


def clips_named_in(table: Path) -> list[str]:
    """The cells that name audio files, whatever else the table holds and whatever is wrong with it."""
    return list(dict.fromkeys(cell.strip() for cell in AUDIO_CELL.findall(read_text(table))))


def find_clips(clips: Sequence[str], folders: Sequence[Path]) -> dict[str, AudioFile | Fault]:
    """Each clip's file in the first folder where it is usable, or else what is wrong with it."""
    found: dict[str, AudioFile | Fault] = dict.fromkeys(clips, Fault.MISSING)
    for folder in folders:
        sought = [clip for clip, file in found.items() if isinstance(file, Fault)]
        for clip, file in zip(sought, probe_all([folder / clip for clip in sought]), strict=True):
            if file is not Fault.MISSING:
                found[clip] = file
    return found


def other_spellings(found: Mapping[str, AudioFile | Fault], folders: Sequence[Path]) -> dict[str, str]:
    """The unlisted files that missing names mean, which lack the suffix or compose accents another way."""
    if not (absent := [clip for clip, file in found.items() if file is Fault.MISSING]):
        return {}
    names = list({path.name for folder in folders for path in list_audio(folder)})
    index = ClipIndex(names)
    matches = {clip: names[at] for clip in absent if (at := index.find(clip)) is not None}
    return {
        clip: name
        for clip, name in matches.items()
        if name not in found and name.endswith(clip.removeprefix(stem(clip)))
    }


def describe_faults(faults: Mapping[str, Fault], n_clips: int, split: str, folder: Path) -> list[str]:
    """A line for each kind of fault, which names its clips."""
    by_kind = {kind: [clip for clip, fault in faults.items() if fault is kind] for kind in Fault}
    return [
        f"{len(clips)} of the {n_clips} {split} clips in {folder} are {kind}: {listed(clips, MAX_NAMED)}"
        for kind, clips in by_kind.items()
        if clips
    ]
