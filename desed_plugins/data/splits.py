"""The splits that the `data:` section of a DESED_task config names, read and checked before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from desed_plugins.data.audio import duration_s, list_audio
from desed_plugins.data.tables import merge_overlaps, read_durations, read_events, read_tags
from desed_plugins.errors import UserError, listed
from desed_plugins.messages import say

SCORED = ("synth_val", "test")
UNLABELLED = ("unlabeled", "eval")
# Many of DESED's clips are a little longer than their 10 s.
OVERRUN = 1.05


@dataclass(frozen=True)
class Split:
    name: str
    audio: dict[str, Path]
    """Each clip's file, in the table's order."""
    labels: pd.DataFrame | None
    durations_s: dict[str, float]


def read_splits(data: Mapping[str, Any], names: Sequence[str], classes: Sequence[str]) -> dict[str, Split]:
    """The splits by name. One error reports the problems of them all."""
    splits, problems = {}, []
    for name in names:
        try:
            splits[name] = _read_split(data, name, classes)
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError("\n".join(problems))
    return splits


def _read_split(data: Mapping[str, Any], name: str, classes: Sequence[str]) -> Split:
    # A clip that is not yet in the resampled folder is still at its original rate in the other.
    folders = [Path(data[key]) for key in (f"{name}_folder", f"{name}_folder_44k") if data.get(key)]
    if not any(folder.is_dir() for folder in folders):
        raise UserError(f"data.{name}_folder is not a folder: {data.get(f'{name}_folder')}")
    if name in UNLABELLED:
        labels = None
        clips = sorted({path.name for folder in folders for path in list_audio(folder)})
        if not clips:
            raise UserError(f"data.{name}_folder holds no audio: {folders[0]}")
    else:
        labels = _read_labels(data, name, classes)
        clips = list(labels.filename.unique())

    audio, durations = {}, {}
    for folder in folders:
        for clip in clips:
            if clip not in audio and (seconds := duration_s(folder / clip)):
                audio[clip], durations[clip] = folder / clip, seconds
    if missing := [clip for clip in clips if clip not in audio]:
        raise UserError(
            f"{len(missing)} of the {len(clips)} {name} clips are missing from {folders[0]}, empty or not "
            f"audio: {listed(missing, limit=100)}"
        )
    if name in SCORED and (clip_s := data.get("audio_max_len")):
        _note_long_clips(name, durations, clip_s)
    return Split(name, {clip: audio[clip] for clip in clips}, labels, _stated(data, name, clips) or durations)


def _read_labels(data: Mapping[str, Any], name: str, classes: Sequence[str]) -> pd.DataFrame:
    if not data.get(f"{name}_tsv"):
        raise UserError(f"data.{name}_tsv is not set.")
    path = Path(data[f"{name}_tsv"])
    if name == "weak":
        return read_tags(path, classes)
    events = read_events(path, classes)
    if name not in SCORED:
        return events
    if events.event_label.isna().all():
        raise UserError(f"{path} has no event to score against.")
    merged = merge_overlaps(events)
    if n_merged := len(events) - len(merged):
        say(f"{path}: {n_merged} events overlap or touch another of their class, and count as one with it.")
    return merged


def _note_long_clips(name: str, durations_s: Mapping[str, float], clip_s: float) -> None:
    if long := [clip for clip, seconds in durations_s.items() if seconds > OVERRUN * clip_s]:
        say(
            f"Only the first {clip_s} s (data.audio_max_len) of these {name} clips are heard, "
            f"and later events count as missed: {listed(long)}"
        )


def _stated(data: Mapping[str, Any], name: str, clips: Sequence[str]) -> dict[str, float]:
    """The durations in the split's table of them, if it has one."""
    path = data.get(f"{name}_dur")
    if not path or not Path(path).exists():
        return {}
    table = read_durations(Path(path))
    stated = dict(zip(table.filename, table.duration, strict=True))
    if lacking := [clip for clip in clips if clip not in stated]:
        raise UserError(f"{path} lacks {listed(lacking)}. Add them, or delete it to have the audio measured.")
    return {clip: stated[clip] for clip in clips}
