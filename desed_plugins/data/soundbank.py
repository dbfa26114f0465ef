"""The material of soundscapes: isolated events and backgrounds, with some kept back for testing."""

from collections.abc import Callable, Container, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from desed_plugins.data.audio import read_mono
from desed_plugins.data.recordings import Recording, Source, by_class, find_sources, hold_out, identify
from desed_plugins.errors import UserError, listed
from desed_plugins.messages import say

TEST_SHARE = 0.25
VALIDATION_SHARE = 0.1

ENERGY_FRAME_S = 0.02
EVENT_RANGE_DB = 20
MAX_PAUSE_S = 0.25
MIN_EVENT_S = 0.25
DROPOUT_DB = 50

Sound = TypeVar("Sound", bound=Sized)
"""A waveform, or whatever stands for one. Planning a scene needs only its length."""


@dataclass(frozen=True)
class Sounds(Generic[Sound]):
    """By class."""

    events: dict[str, list[Sound]] = field(default_factory=dict)
    backgrounds: dict[str, list[Sound]] = field(default_factory=dict)

    @classmethod
    def of(cls, sounds: Mapping[Recording, list[Sound]], chosen: Container[Recording]) -> "Sounds[Sound]":
        result = cls()
        for recording in filter(chosen.__contains__, sounds):
            classes = result.backgrounds if recording.is_background else result.events
            classes.setdefault(recording.label, []).extend(sounds[recording])
        return result


@dataclass(frozen=True)
class Soundbank(Generic[Sound]):
    """No recording of `test` is in another part. Without `validation`, that of `train` serves."""

    sample_rate: int
    train: Sounds[Sound]
    test: Sounds[Sound]
    validation: Sounds[Sound] | None = None


def read_soundbank(
    folder: Path, sample_rate: int, backgrounds: Sequence[str] | None = None
) -> Soundbank[np.ndarray]:
    """A small soundbank, in memory."""
    sources = find_sources(folder, backgrounds)
    sounds = load_sounds(identify(sources), lambda recording: cut_up(recording, sample_rate))
    tested = kept_for_testing(sources, list(sounds))
    return Soundbank(sample_rate, Sounds.of(sounds, sounds.keys() - tested), Sounds.of(sounds, tested))


def load_sounds(
    recordings: Sequence[Recording], load: Callable[[Recording], list[Sound]], n_threads: int = 1
) -> dict[Recording, list[Sound]]:
    """The sounds of each recording that is not silent."""
    with ThreadPoolExecutor(n_threads) as pool:
        sounds = dict(zip(recordings, pool.map(load, recordings), strict=True))
    if silent := [str(recording.path) for recording, pieces in sounds.items() if not pieces]:
        say(f"Left out {len(silent)} silent recordings: {listed(silent)}")
    return {recording: pieces for recording, pieces in sounds.items() if pieces}


def cut_up(recording: Recording, sample_rate: int, whole: bool = False) -> list[np.ndarray]:
    """A background, or the events of a recording: its bursts, or else all of it. Silence gives none."""
    if not (audio := read_mono(recording.path, sample_rate)).any():
        return []
    if not (recording.is_background or whole):
        return bursts(audio, sample_rate)
    audio = np.trim_zeros(audio)
    lacking = 0 if recording.is_background else max(0, round(MIN_EVENT_S * sample_rate) - len(audio))
    return [np.pad(audio, (0, lacking))]


def kept_for_testing(sources: Sequence[Source], usable: Sequence[Recording]) -> set[Recording]:
    """Some of the `usable` recordings of each class of `sources`, and never all."""
    held = hold_out(usable, TEST_SHARE, by_fold=True)
    sides = {key: {it.origin in held for it in members} for key, members in by_class(usable).items()}
    lacking = {it.label for it in sources if len(sides.get((it.label, it.is_background), ())) < 2}
    if lacking:
        raise UserError(
            f"Each class needs two recordings, to train and to test, unlike {listed(sorted(lacking))}. "
            "Silent files and copies do not count, nor those named as parts of one recording."
        )
    return {recording for recording in usable if recording.origin in held}


def kept_for_validation(trained: Sequence[Recording]) -> tuple[set[Recording], set[Recording]]:
    """The recordings for training and for validation. A class with too few has its own in both."""
    held = hold_out(trained, VALIDATION_SHARE, by_fold=False)
    training: set[Recording] = set()
    validation: set[Recording] = set()
    for members in by_class(trained).values():
        training.update([it for it in members if it.origin not in held] or members)
        validation.update([it for it in members if it.origin in held] or members)
    return training, validation


def bursts(
    audio: np.ndarray, sample_rate: int, min_event_s: float = MIN_EVENT_S, max_pause_s: float = MAX_PAUSE_S
) -> list[np.ndarray]:
    """The stretches of a recording that are near its loudest. Event boundaries derive from these."""
    frame, shortest = round(ENERGY_FRAME_S * sample_rate), round(min_event_s * sample_rate)
    audio = np.pad(audio, (0, shortest + -(len(audio) + shortest) % frame))
    energy = _frame_energy(audio, frame)
    loud = np.flatnonzero(energy > energy.max() * 10 ** (-EVENT_RANGE_DB / 10))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > max_pause_s / ENERGY_FRAME_S) + 1)
    return [audio[run[0] * frame : max((run[-1] + 1) * frame, run[0] * frame + shortest)] for run in runs]


def without_dropouts(background: np.ndarray, sample_rate: int) -> np.ndarray:
    """Stretches far below its mean level, such as digital silence, would be holes in a scene."""
    frame = round(ENERGY_FRAME_S * sample_rate)
    energy = _frame_energy(np.pad(background, (0, -len(background) % frame)), frame)
    is_heard = energy > energy.mean() * 10 ** (-DROPOUT_DB / 10)
    return background[is_heard.repeat(frame)[: len(background)]]


def _frame_energy(audio: np.ndarray, frame: int) -> np.ndarray:
    return np.square(audio, dtype=float).reshape(-1, frame).sum(axis=1)
