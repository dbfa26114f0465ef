"""The material of soundscapes: isolated events and backgrounds, with some kept back for testing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from desed_plugins.data.audio import list_audio, read_mono
from desed_plugins.errors import UserError, suggest

STEADY_ESC10_CLASSES = ("fire_crackling", "helicopter", "rain", "sea_waves")
TEST_SHARE = 0.25

ENERGY_FRAME_S = 0.02
EVENT_RANGE_DB = 20
MAX_PAUSE_S = 0.25
MIN_EVENT_S = 0.25


@dataclass(frozen=True)
class Sounds:
    """Waveforms by class."""

    events: dict[str, list[np.ndarray]] = field(default_factory=dict)
    backgrounds: dict[str, list[np.ndarray]] = field(default_factory=dict)


@dataclass(frozen=True)
class Soundbank:
    """No recording is in both parts."""

    sample_rate: int
    train: Sounds = field(default_factory=Sounds)
    test: Sounds = field(default_factory=Sounds)


def read_soundbank(folder: Path, sample_rate: int, backgrounds: Sequence[str] | None = None) -> Soundbank:
    """One folder a class. By default, ESC-10's steady classes and `background*` folders are backgrounds."""
    files = {path.name: found for path in sorted(folder.glob("[!.]*")) if (found := list_audio(path))}
    if backgrounds is None:
        backgrounds = [
            name
            for name in files
            if name.casefold() in STEADY_ESC10_CLASSES or name.casefold().startswith("background")
        ]
    for name in set(backgrounds) - files.keys():
        raise UserError(f"{folder} has no folder of recordings '{name}'. {suggest(name, files)}")
    if not files.keys() - backgrounds:
        raise UserError(f"{folder} should hold one folder of recordings for each class of events.")

    bank = Soundbank(sample_rate)
    for name, paths in files.items():
        recordings = {path: audio for path in paths if (audio := read_mono(path, sample_rate)).any()}
        if len(recordings) < 2:
            raise UserError(
                f"{folder / name} needs two recordings that are not silent: to train and to test."
            )
        tested = _kept_for_testing(list(recordings))
        for path, audio in recordings.items():
            part = bank.test if path in tested else bank.train
            if name in backgrounds:
                part.backgrounds.setdefault(name, []).append(np.trim_zeros(audio))
            else:
                part.events.setdefault(name, []).extend(bursts(audio, sample_rate))
    return bank


def bursts(audio: np.ndarray, sample_rate: int) -> list[np.ndarray]:
    """The stretches of a recording that are near its loudest. Event boundaries derive from these."""
    frame, shortest = round(ENERGY_FRAME_S * sample_rate), round(MIN_EVENT_S * sample_rate)
    audio = np.pad(audio, (0, shortest + -(len(audio) + shortest) % frame))
    energy = np.square(audio, dtype=float).reshape(-1, frame).sum(axis=1)
    loud = np.flatnonzero(energy > energy.max() * 10 ** (-EVENT_RANGE_DB / 10))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > MAX_PAUSE_S / ENERGY_FRAME_S) + 1)
    return [audio[run[0] * frame : max((run[-1] + 1) * frame, run[0] * frame + shortest)] for run in runs]


def _kept_for_testing(paths: Sequence[Path]) -> set[Path]:
    """The last folds if names start with one, as in ESC, whose clips of one recording share a fold."""
    folds = [match[1] if (match := re.match(r"(\d+)-", path.name)) else None for path in paths]
    keys = folds if all(folds) and len(set(folds)) > 1 else [path.name for path in paths]
    distinct = list(dict.fromkeys(keys))
    tested = distinct[-max(1, round(TEST_SHARE * len(distinct))) :]
    return {path for path, key in zip(paths, keys, strict=True) if key in tested}
