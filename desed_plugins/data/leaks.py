"""Audio that two splits share. Equal names prove nothing: DESED's synthetic splits both have a `1.wav`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from operator import attrgetter

from desed_plugins.data.findings import Findings
from desed_plugins.data.probing import AudioFile, has_sound
from desed_plugins.data.split_names import TESTING, TRAINING
from desed_plugins.errors import listed
from desed_plugins.files import digest

Clips = Mapping[str, AudioFile]
Cuts = Mapping[str, list[tuple[str, float, float]]]
"""Each recording's clips, with their start and end in it."""


# Names that say where a clip was cut from, each with its units in a second: AudioSet's, then MAESTRO's.
CUT_FROM = (
    (re.compile(r"Y?([\w-]{11})_(\d+(?:\.\d+)?)_(\d+(?:\.\d+)?)\.\w+"), 1),
    (re.compile(r"(.+)-(\d{6})-(\d{6})\.\w+"), 100),
)
CUT_S = 10
MIDDLE_BYTES = 1024


def find_leaks(splits: Mapping[str, Clips], allowed: bool, findings: Findings) -> None:
    """Only training on test audio makes a score false. Validation merely chooses among the epochs."""
    cuts = {name: _cuts(clips) for name, clips in splits.items()}
    pairs = [*product((*TESTING, "synth_val"), TRAINING), ("test", "synth_val")]
    for held_out, other in (pair for pair in pairs if splits.keys() >= set(pair)):
        overlapping, same_recording = _cut_alike(cuts[held_out], cuts[other])
        if same_audio := overlapping | _copies(splits[held_out], splits[other]):
            leak = f"{len(same_audio)} {held_out} clips are also in {other}: {_paired(same_audio)}."
            if held_out in TESTING and other in TRAINING and not allowed:
                findings.errors.append(f"{leak} Remove them, or add `allow_leak: true` beside the folders.")
            else:
                findings.notes.append(f"{leak} Scores on them are too good.")
        if same_recording:
            findings.notes.append(
                f"{len(same_recording)} {held_out} clips are cut from recordings that {other} has other "
                f"parts of: {_paired(same_recording)}"
            )


def _paired(partners: Mapping[str, str]) -> str:
    return listed([clip if clip == other else f"{clip} (as {other})" for clip, other in partners.items()])


def _cut_alike(held_out: Cuts, other: Cuts) -> tuple[dict[str, str], dict[str, str]]:
    """The held-out clips that overlap another, and those with only its recording, each with that one."""
    overlapping, apart = {}, {}
    for recording in (recording for recording in held_out if recording in other):
        for clip, start, end in held_out[recording]:
            if partner := next((name for name, a, b in other[recording] if a < end and start < b), None):
                overlapping[clip] = partner
            else:
                apart[clip] = other[recording][0][0]
    return overlapping, apart


def _copies(held_out: Clips, other: Clips) -> dict[str, str]:
    """Each comparison reads more of fewer files. Silence is the same everywhere, and gives nothing away."""
    for mark in (attrgetter("glimpse"), _middle, lambda file: digest(file.path)):
        ours, theirs = ({clip: mark(file) for clip, file in clips.items()} for clips in (held_out, other))
        common = set(ours.values()).intersection(theirs.values())
        held_out = {clip: held_out[clip] for clip in ours if ours[clip] in common}
        other = {clip: other[clip] for clip in theirs if theirs[clip] in common}
    by_content = {content: clip for clip, content in theirs.items()}
    return {clip: by_content[ours[clip]] for clip, file in held_out.items() if has_sound(file.path)}


def _middle(file: AudioFile) -> bytes:
    with file.path.open("rb") as content:
        content.seek(file.path.stat().st_size // 2)
        return content.read(MIDDLE_BYTES)


def _cuts(clips: Clips) -> Cuts:
    cuts = defaultdict(list)
    for pattern, units_per_s in CUT_FROM:
        for match in filter(None, map(pattern.fullmatch, clips)):
            start, end = float(match[2]) / units_per_s, float(match[3]) / units_per_s
            # Numbers that mean something else, such as a day and a take, seldom span a clip's length.
            if abs(end - start - CUT_S) < 0.1:
                cuts[match[1]].append((match[0], start, end))
    return cuts
