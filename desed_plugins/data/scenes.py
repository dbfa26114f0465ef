"""Soundscapes: planning one is separate from rendering it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from desed_plugins.data.soundbank import Sounds

EVENTS_PER_SCENE = (1, 3)
SNR_DB = (0.0, 18.0)
MAX_EVENT_SHARE = 0.5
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
    """A scene has a class at most once, so that events of one class never overlap."""

    def pick(recordings: Sequence[np.ndarray]) -> np.ndarray:
        return recordings[rng.integers(len(recordings))]

    n_events = min(int(rng.integers(*EVENTS_PER_SCENE, endpoint=True)), len(sounds.events))
    events = []
    for label in rng.choice(sorted(sounds.events), n_events, replace=False):
        audio = pick(sounds.events[label])[: round(MAX_EVENT_SHARE * n_samples)]
        start = int(rng.integers(n_samples - len(audio), endpoint=True))
        events.append(PlacedEvent(str(label), audio, start, rng.uniform(*SNR_DB)))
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
