"""Soundscapes: planning one is separate from rendering it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from desed_plugins.data.soundbank import Sounds

EVENTS_PER_SCENE = (2, 3)
SNR_DB = (10.0, 25.0)
MAX_EVENT_SHARE = 0.3
BACKGROUND_RMS = 0.02
FADE_SAMPLES = 160


@dataclass(frozen=True)
class PlacedEvent:
    label: str
    audio: np.ndarray
    start: int
    snr_db: float


@dataclass(frozen=True)
class Scene:
    n_samples: int
    background: np.ndarray
    background_start: int
    events: tuple[PlacedEvent, ...]


def plan_scene(rng: np.random.Generator, sounds: Sounds, backgrounds: Sequence[str], n_samples: int) -> Scene:
    """Events of different classes, one after another: a small model can learn that in a minute."""

    def pick(recordings: Sequence[np.ndarray]) -> np.ndarray:
        return recordings[int(rng.integers(len(recordings)))]

    n_events = min(int(rng.integers(*EVENTS_PER_SCENE, endpoint=True)), len(sounds.events))
    labels = rng.choice(sorted(sounds.events), n_events, replace=False)
    excerpts = [pick(sounds.events[label])[: round(MAX_EVENT_SHARE * n_samples)] for label in labels]
    lengths = np.array([len(audio) for audio in excerpts])
    pauses_so_far = np.sort(rng.integers(n_samples - lengths.sum(), size=n_events, endpoint=True))
    starts = pauses_so_far + lengths.cumsum() - lengths
    events = [
        PlacedEvent(str(label), audio, int(start), rng.uniform(*SNR_DB))
        for label, audio, start in zip(labels, excerpts, starts, strict=True)
    ]
    background = pick(sounds.backgrounds[rng.choice(backgrounds)])
    return Scene(n_samples, background, int(rng.integers(len(background))), tuple(events))


def render(scene: Scene) -> np.ndarray:
    """The background runs forwards and backwards until it covers the scene. The sum never clips."""
    back_and_forth = np.concatenate([scene.background, scene.background[::-1]])
    positions = scene.background_start + np.arange(scene.n_samples)
    mixture = back_and_forth.take(positions, mode="wrap") * (BACKGROUND_RMS / _rms(scene.background))
    for event in scene.events:
        ramp = np.minimum(1, np.arange(1, len(event.audio) + 1) / FADE_SAMPLES)
        gain = BACKGROUND_RMS * 10 ** (event.snr_db / 20) / _rms(event.audio)
        mixture[event.start : event.start + len(event.audio)] += event.audio * gain * ramp * ramp[::-1]
    return mixture / max(1.0, np.abs(mixture).max() / 0.99)


def _rms(audio: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(audio, dtype=float))))
