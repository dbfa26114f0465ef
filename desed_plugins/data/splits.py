"""The splits that the `data:` section of a DESED_task config names, read and checked before any training."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from desed_plugins.data.audio import UNREADABLE_SUFFIXES, list_audio
from desed_plugins.data.clip_names import AUDIO_SUFFIXES
from desed_plugins.data.clips import MAX_NAMED, clips_named_in, describe_faults, find_clips, other_spellings
from desed_plugins.data.cuts import recording_of
from desed_plugins.data.findings import Findings
from desed_plugins.data.host_configs import LEAVE_OUT, SWITCHES
from desed_plugins.data.leaks import Leak, clips_sharing_audio, find_leaks
from desed_plugins.data.probing import AudioFile, Fault
from desed_plugins.data.split_names import SCORED, TESTING, TRAINING, UNLABELLED
from desed_plugins.data.tables import merge_overlaps, read_durations, read_events, read_tags
from desed_plugins.errors import UserError, listed

MAX_CLIPS = 3_000_000
# Many of DESED's clips are a little longer than their 10 s.
OVERRUN = 1.05


@dataclass(frozen=True)
class Split:
    name: str
    files: dict[str, AudioFile]
    """The usable clips, in the table's order."""
    labels: pd.DataFrame | None
    """The rows of those clips, named as their files are."""
    durations_s: dict[str, float]
    faults: dict[str, Fault]
    left_out: tuple[str, ...] = ()
    """Usable clips that are not trained on. They are in none of the other fields."""

    @classmethod
    def of(
        cls, name: str, files: dict[str, AudioFile], labels: pd.DataFrame | None, faults: dict[str, Fault]
    ) -> "Split":
        """`labels` may have rows of other clips."""
        if labels is not None:
            labels = labels[labels.filename.isin(files)].reset_index(drop=True)
        return cls(name, files, labels, {clip: file.duration_s for clip, file in files.items()}, faults)

    @cached_property
    def audio(self) -> dict[str, Path]:
        return {clip: file.path for clip, file in self.files.items()}

    @property
    def missing(self) -> list[str]:
        """The clips that `skip_missing` left out."""
        return list(self.faults)

    def without(self, clips: Collection[str]) -> "Split":
        if not (dropped := [clip for clip in self.files if clip in clips]):
            return self
        files = {clip: file for clip, file in self.files.items() if clip not in clips}
        kept = Split.of(self.name, files, self.labels, self.faults)
        return replace(kept, left_out=(*self.left_out, *dropped))


def read_splits(data: Mapping[str, Any], names: Sequence[str], classes: Sequence[str]) -> dict[str, Split]:
    """The splits by name. One error reports the problems of them all."""
    findings = Findings()
    splits = inspect_splits(data, names, classes, findings)
    findings.report()
    return splits


def inspect_splits(
    data: Mapping[str, Any], names: Sequence[str], classes: Sequence[str] | None, findings: Findings
) -> dict[str, Split]:
    """As much of each split as can be read. Without `classes`, that is its audio.

    A training split lacks the few clips that it shares with a test split among `names`.
    """
    skip_missing, allow_leak = (_switch(data, key, findings) for key in SWITCHES)
    unwanted, splits = _asked_to_leave_out(data, findings), {}
    for name in names:
        with findings.collecting():
            split = _SplitReader(data, name, findings).read(classes, skip_missing)
            splits[name] = split = split.without(unwanted.get(name, ()))
            _check_asked_clips(split, unwanted.get(name, set()), findings)
    if not skip_missing and any(split.faults for split in splits.values()):
        findings.errors.append("To go on without those clips, add `skip_missing: true` beside the folders.")
    leaks = find_leaks({name: split.files for name, split in splits.items()}, allow_leak, findings)
    findings.notes += [leak.note_if_left_out for leak in leaks]
    return without_leaks(splits, leaks)


def without_leaks(splits: Mapping[str, Split], leaks: Iterable[Leak]) -> dict[str, Split]:
    kept = dict(splits)
    for leak in leaks:
        kept[leak.other] = kept[leak.other].without(leak.other_clips)
    return kept


def left_out_of_training(splits: Mapping[str, Split]) -> list[str]:
    """As the run record names them."""
    return sorted({clip for split in splits.values() for clip in split.left_out})


def draw_split(
    data: Mapping[str, Any], name: str, classes: Sequence[str], n_clips: int, rng: np.random.Generator
) -> Split:
    """So many of the clips that a run would use, or all there are. Only a few other files are opened."""
    reader = _SplitReader(data, name, Findings())
    labels, folders, clips = reader.listing(classes)
    Findings(reader.findings.errors).report()
    clips, n_tried = [clips[index] for index in rng.permutation(len(clips))], n_clips
    unwanted = _asked_to_leave_out(data, Findings()).get(name, set())
    while True:
        split, _ = _find(name, clips[:n_tried], labels, folders)
        split = split.without(unwanted | _named_like_test_audio(data, split, classes))
        if len(split.files) >= n_clips or n_tried >= len(clips):
            break
        n_tried *= 2
    if not split.files and split.left_out:
        raise UserError(f"Every {name} clip is a test clip too, or is named in {LEAVE_OUT}.")
    if not split.files:
        raise UserError("\n".join(describe_faults(split.faults, len(clips), name, folders[0])))
    return Split.of(name, dict(islice(split.files.items(), n_clips)), split.labels, split.faults)


def folders_of(data: Mapping[str, Any], name: str) -> list[Path]:
    """A clip that is not yet in the resampled folder is still at its original rate in the other."""
    keys = (f"{name}_folder", f"{name}_folder_44k")
    return list(dict.fromkeys(Path(str(data[key])) for key in keys if data.get(key)))


@dataclass(frozen=True)
class _SplitReader:
    data: Mapping[str, Any]
    name: str
    findings: Findings

    def read(self, classes: Sequence[str] | None, skip_missing: bool) -> Split:
        labels, folders, clips = self.listing(classes)
        split, respelled = _find(self.name, clips, labels, folders)
        lines = describe_faults(split.faults, len(split.files) + len(split.faults), self.name, folders[0])
        if skip_missing and split.files:
            self.findings.notes += [f"Left out: {line}" for line in lines]
        else:
            self.findings.errors += lines
        self._note_unheard_events(split)
        if self.name in SCORED and split.files:
            with self.findings.collecting():
                return self._ready_to_score(split, respelled)
        return split

    def listing(self, classes: Sequence[str] | None) -> tuple[pd.DataFrame | None, list[Path], list[str]]:
        """The labels, the folders and the clips' names. No audio is opened."""
        labels = None if classes is None or self.name in UNLABELLED else self._labels(classes)
        folders = self._existing_folders()
        clips = list(labels.filename.unique()) if labels is not None else self._clips_without_labels(folders)
        if len(clips) > MAX_CLIPS:
            raise UserError(f"The {self.name} split has {len(clips)} clips; the limit is {MAX_CLIPS}.")
        return labels, folders, clips

    @property
    def _table(self) -> Path | None:
        return Path(str(path)) if (path := self.data.get(f"{self.name}_tsv")) else None

    def _existing_folders(self) -> list[Path]:
        if not (folders := folders_of(self.data, self.name)):
            raise UserError(f"data.{self.name}_folder is not set.")
        if not any(folder.is_dir() for folder in folders):
            raise UserError(f"data.{self.name}_folder is not a folder: {folders[0].absolute()}")
        return [folder for folder in folders if folder.is_dir()]

    def _labels(self, classes: Sequence[str]) -> pd.DataFrame | None:
        with self.findings.collecting():
            if self._table is None:
                raise UserError(f"data.{self.name}_tsv is not set.")
            labels = (read_tags if self.name == "weak" else read_events)(self._table, classes)
            if self.name.startswith("real_maestro"):
                _check_confidences(labels, self._table)
            return labels
        return None

    def _clips_without_labels(self, folders: Sequence[Path]) -> list[str]:
        if self.name not in UNLABELLED:
            # The table has been refused. Its clips can still be looked at.
            with Findings().collecting():
                return clips_named_in(self._table) if self._table else []
            return []
        listing = [path for it in folders for path in list_audio(it, AUDIO_SUFFIXES | UNREADABLE_SUFFIXES)]
        if not listing:
            raise UserError(f"data.{self.name}_folder holds no audio: {folders[0]}")
        if ignored := [path.name for path in listing if path.suffix.lower() in UNREADABLE_SUFFIXES]:
            self.findings.notes.append(
                f"Convert these {self.name} clips to have them used: {listed(ignored)}"
            )
        if not (clips := sorted({path.name for path in listing}.difference(ignored))):
            raise UserError(f"data.{self.name}_folder holds no audio in a format that is read: {folders[0]}")
        return clips

    def _note_unheard_events(self, split: Split) -> None:
        if split.labels is None or self.name == "weak":
            return
        is_late = split.labels.onset >= split.labels.filename.map(split.durations_s).astype(float)
        if late := list(split.labels.filename[is_late].unique()):
            self.findings.notes.append(
                f"{self._table}: in {len(late)} clips an event starts after the audio has ended. Are they "
                f"cut short, or are the times not in seconds? {listed(late)}"
            )

    def _ready_to_score(self, split: Split, respelled: Mapping[str, str]) -> Split:
        self._note_long_clips(split)
        split = replace(split, durations_s=self._stated_durations(split, respelled) or split.durations_s)
        if split.labels is None:
            return split
        if split.labels.event_label.isna().all():
            raise UserError(f"{self._table} has no event to score against.")
        merged = merge_overlaps(split.labels)
        if n_merged := len(split.labels) - len(merged):
            self.findings.notes.append(
                f"{self._table}: {n_merged} events overlap or touch another of their class, "
                "and count as one with it."
            )
        return replace(split, labels=merged)

    def _note_long_clips(self, split: Split) -> None:
        if not isinstance(clip_s := self.data.get("audio_max_len"), int | float):
            return
        if long := [clip for clip, seconds in split.durations_s.items() if seconds > OVERRUN * clip_s]:
            self.findings.notes.append(
                f"Only the first {clip_s} s (data.audio_max_len) of these {self.name} clips are heard, "
                f"and later events count as missed: {listed(long)}"
            )

    def _stated_durations(self, split: Split, respelled: Mapping[str, str]) -> dict[str, float]:
        """Those in the split's table of them, if it has one."""
        if not (path := self.data.get(f"{self.name}_dur")) or not Path(str(path)).exists():
            return {}
        table = read_durations(Path(str(path)))
        stated = dict(zip(_renamed(table.filename, respelled), table.duration, strict=True))
        if lacking := [clip for clip in split.files if clip not in stated]:
            raise UserError(
                f"{path} lacks {listed(lacking)}. Add them, or delete it to have the audio measured."
            )
        measured = split.durations_s
        if wrong := [clip for clip in measured if not 1 / OVERRUN < stated[clip] / measured[clip] < OVERRUN]:
            self.findings.notes.append(
                f"{path}: the audio of {len(wrong)} clips is shorter or longer than stated, and scores go by "
                f"the table: {listed(wrong)}"
            )
        return {clip: stated[clip] for clip in measured}


def _find(
    name: str, clips: Sequence[str], labels: pd.DataFrame | None, folders: Sequence[Path]
) -> tuple[Split, dict[str, str]]:
    """The split of those clips, and the files' names for the clips that the table spells another way."""
    found = find_clips(clips, folders)
    if respelled := other_spellings(found, folders):
        found = find_clips([respelled.get(clip, clip) for clip in clips], folders)
    files = {clip: file for clip, file in found.items() if isinstance(file, AudioFile)}
    faults = {clip: file for clip, file in found.items() if isinstance(file, Fault)}
    if labels is not None:
        labels = labels.assign(filename=_renamed(labels.filename, respelled))
    return Split.of(name, files, labels, faults), respelled


def _renamed(clips: pd.Series, names: Mapping[str, str]) -> pd.Series:
    return clips.map(lambda clip: names.get(clip, clip)) if names else clips


def _switch(data: Mapping[str, Any], key: str, findings: Findings) -> bool:
    if data.get(key) not in (None, True, False):
        findings.errors.append(f"data.{key} is {data[key]!r}, but should be true or false.")
    return data.get(key) is True


def _named_like_test_audio(data: Mapping[str, Any], split: Split, classes: Sequence[str]) -> set[str]:
    """The clips that a run leaves out, but for renamed copies: those take the whole test set to find."""
    if split.name not in TRAINING or data.get("allow_leak") is True:
        return set()
    recordings, shared = set(map(recording_of, split.files)), set()
    for name in TESTING:
        with suppress(UserError):
            _, folders, clips = _SplitReader(data, name, Findings()).listing(classes)
            tested, _ = _find(name, [it for it in clips if recording_of(it) in recordings], None, folders)
            shared |= clips_sharing_audio(tested.files, split.files)
    return shared


def _asked_to_leave_out(data: Mapping[str, Any], findings: Findings) -> dict[str, set[str]]:
    asked = data.get(LEAVE_OUT) or {}
    if isinstance(asked, Mapping) and all(
        name in TRAINING and isinstance(clips, list) for name, clips in asked.items()
    ):
        return {name: set(map(str, clips)) for name, clips in asked.items()}
    findings.errors.append(
        f"{LEAVE_OUT} should give training splits their lists of clips, as in {{weak: [a.wav, b.wav]}}."
    )
    return {}


def _check_asked_clips(split: Split, asked: set[str], findings: Findings) -> None:
    if split.left_out:
        findings.notes.append(
            f"{len(split.left_out)} {split.name} clips are left out of training, as {LEAVE_OUT} asks: "
            f"{listed(split.left_out, MAX_NAMED)}"
        )
    if unknown := sorted(asked.difference(split.left_out, split.faults)):
        findings.errors.append(f"{LEAVE_OUT} names clips that {split.name} does not have: {listed(unknown)}")


def _check_confidences(labels: pd.DataFrame, path: Path) -> None:
    if "confidence" not in labels:
        raise UserError(f"{path} has no column 'confidence', which MAESTRO's labels need.")
    events = labels.dropna(subset="event_label")
    is_valid = pd.to_numeric(events.confidence, errors="coerce").between(0, 1)
    if clips := list(events.filename[~is_valid].unique()):
        raise UserError(f"{path}: a confidence is not a number from 0 to 1 in {listed(clips)}")
