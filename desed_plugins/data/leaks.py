"""Audio that two splits share. Equal names prove nothing: DESED's synthetic splits both have a `1.wav`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from operator import attrgetter

from desed_plugins.data.clips import MAX_NAMED
from desed_plugins.data.cuts import Cut, cut_of
from desed_plugins.data.findings import Findings
from desed_plugins.data.probing import AudioFile, has_sound
from desed_plugins.data.split_names import TESTING, TRAINING, VALIDATION
from desed_plugins.errors import listed
from desed_plugins.files import digest

Clips = Mapping[str, AudioFile]
Pair = tuple[str, str]
"""A held-out clip, and a clip of another split."""

# DESED's real strong set has 3% of its validation set. Far more points to a wrong folder or table.
FEW_SHARE = 0.1
MIDDLE_BYTES = 1024


@dataclass(frozen=True)
class Leak:
    held_out: str
    other: str
    pairs: list[Pair]

    @property
    def held_out_clips(self) -> dict[str, str]:
        """Each with a clip of the other split that has its audio."""
        return dict(self.pairs)

    @property
    def other_clips(self) -> dict[str, str]:
        return {other: clip for clip, other in self.pairs}

    def __str__(self) -> str:
        clips = self.held_out_clips
        return f"{len(clips)} {self.held_out} clips are also in {self.other}: {_paired(clips)}."

    @property
    def note_if_kept(self) -> str:
        return f"{self} Scores on them are too good."

    @property
    def note_if_left_out(self) -> str:
        clips = self.other_clips
        return (
            f"{len(clips)} {self.other} clips are left out of training, because their audio is in "
            f"{self.held_out} too: {_paired(clips, MAX_NAMED)}. To keep them, add `allow_leak: true` beside "
            "the folders."
        )


def find_leaks(splits: Mapping[str, Clips], allowed: bool, findings: Findings) -> list[Leak]:
    """The small leaks, whose training clips the caller must leave out. All others go to `findings`.

    Only training on test audio makes a score false. Validation merely chooses among the epochs.
    Each pair of splits is judged alone, so the verdict is the same whichever other splits are read.
    """
    small = []
    cuts = {name: _cuts(clips) for name, clips in splits.items()}
    compared = [*product((*TESTING, VALIDATION), TRAINING), ("test", VALIDATION)]
    for held_out, other in (names for names in compared if splits.keys() >= set(names)):
        overlapping, apart = _cut_alike(cuts[held_out], cuts[other])
        leak = Leak(held_out, other, [*overlapping, *_copies(splits[held_out], splits[other])])
        if not leak.pairs:
            pass
        elif allowed or held_out not in TESTING or other not in TRAINING:
            findings.notes.append(leak.note_if_kept)
        elif _is_small(leak, splits):
            small.append(leak)
        else:
            findings.errors.append(
                f"{leak} That is too many to leave out of training. Remove them, or add `allow_leak: true` "
                "beside the folders."
            )
        if apart:
            findings.notes.append(
                f"{len(apart)} {held_out} clips are cut from recordings that {other} has other "
                f"parts of: {_paired(apart)}"
            )
    return small


def clips_sharing_audio(held_out: Clips, other: Clips) -> set[str]:
    """Those of `other`, however many they are."""
    overlapping, _ = _cut_alike(_cuts(held_out), _cuts(other))
    return {clip for _, clip in (*overlapping, *_copies(held_out, other))}


def _is_small(leak: Leak, splits: Mapping[str, Clips]) -> bool:
    are_few = len(leak.held_out_clips) <= max(1, FEW_SHARE * len(splits[leak.held_out]))
    return are_few and len(leak.other_clips) < len(splits[leak.other])


def _paired(partners: Mapping[str, str], limit: int = 10) -> str:
    return listed([clip if clip == it else f"{clip} (as {it})" for clip, it in partners.items()], limit)


def _cuts(clips: Iterable[str]) -> dict[str, Cut]:
    return {clip: cut for clip in clips if (cut := cut_of(clip))}


def _cut_alike(held_out: Mapping[str, Cut], other: Mapping[str, Cut]) -> tuple[list[Pair], dict[str, str]]:
    """The pairs that overlap, and the held-out clips that share only their recording with another clip."""
    by_recording = defaultdict(list)
    for clip, cut in other.items():
        by_recording[cut.recording].append(clip)
    overlapping, apart = [], {}
    for clip, cut in held_out.items():
        parts = by_recording.get(cut.recording, [])
        if pairs := [(clip, part) for part in parts if cut.overlaps(other[part])]:
            overlapping += pairs
        elif parts:
            apart[clip] = parts[0]
    return overlapping, apart


def _copies(held_out: Clips, other: Clips) -> Iterator[Pair]:
    """Each comparison reads more of fewer files. Silence is the same everywhere, and gives nothing away."""
    for mark in (attrgetter("glimpse"), _middle, lambda file: digest(file.path)):
        ours, theirs = ({clip: mark(file) for clip, file in clips.items()} for clips in (held_out, other))
        common = set(ours.values()).intersection(theirs.values())
        held_out = {clip: held_out[clip] for clip in ours if ours[clip] in common}
        other = {clip: other[clip] for clip in theirs if theirs[clip] in common}
    # One partner for each clip of either side: all pairs of many equal files would be too many.
    heard = {ours[clip]: clip for clip, file in held_out.items() if has_sound(file.path)}
    partners = {theirs[clip]: clip for clip in other}
    yield from ((heard[theirs[clip]], clip) for clip in other if theirs[clip] in heard)
    yield from ((clip, partners[ours[clip]]) for clip in held_out if ours[clip] in heard)


def _middle(file: AudioFile) -> bytes:
    with file.path.open("rb") as content:
        content.seek(file.path.stat().st_size // 2)
        return content.read(MIDDLE_BYTES)
