"""The real-audio benchmark: soundscapes of ESC-10's recordings, with a matched and a mismatched test set."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from desed_plugins.data import scene_labels
from desed_plugins.data.audio import read_mono
from desed_plugins.data.host_configs import paths_of
from desed_plugins.data.recordings import Recording, find_sources, identify
from desed_plugins.data.scenes import Style
from desed_plugins.data.soundbank import Sounds, bursts, load_sounds, without_dropouts
from desed_plugins.data.soundscapes import data_settings, plan_split, split_settings, write_split
from desed_plugins.errors import UserError, listed
from desed_plugins.files import atomic_folder
from desed_plugins.settings import write_yaml

CONFIG = "data.yaml"
SAMPLE_RATE = 16000
CLIP_S = 4
# Of an event and of a pause. At a small network's frames of 80 ms, PSDS1 would miss some shorter events
# even if every frame were right.
SHORTEST_S = 0.5
# The levels are those of DESED's synthetic scenes.
STYLE = Style(scene_labels.covering, (1, 3), (6.0, 30.0), max_event_share=0.5, always_loop=True)
EVENTS = ("Baby_cry", "Chainsaw", "Clock_tick", "Dog_bark", "Person_sneeze", "Rooster")
SYNTHETIC, REAL, UNSEEN = ("Rain",), ("Fire_crackling", "Sea_waves"), ("Helicopter",)


@dataclass(frozen=True)
class Part:
    n_clips: int
    folds: tuple[str, ...]
    backgrounds: tuple[str, ...]


SPLITS = {
    "synth": Part(600, ("1", "2"), SYNTHETIC),
    "weak": Part(300, ("1", "2"), REAL),
    "unlabeled": Part(1200, ("1", "2"), REAL),
    "synth_val": Part(300, ("3",), SYNTHETIC + REAL),
}
TEST_SETS = {"matched": Part(600, ("4",), REAL), "mismatched": Part(600, ("4",), UNSEEN)}


def build_benchmark(esc10: Path, out: Path) -> Path:
    """Returns the config that describes the data."""
    sounds = load_sounds(_recordings(esc10), _pieces)
    rng = np.random.default_rng(0)
    with atomic_folder(out) as scratch:
        for split, part in (SPLITS | TEST_SETS).items():
            chosen = {it for it in sounds if it.fold in part.folds and it.label in EVENTS + part.backgrounds}
            scenes = plan_split(
                rng, Sounds.of(sounds, chosen), split, part.n_clips, CLIP_S * SAMPLE_RATE, STYLE
            )
            write_split(scenes, scratch, split, SAMPLE_RATE)
        config = {
            "classes": list(EVENTS),
            "data": data_settings(out, SPLITS, CLIP_S, SAMPLE_RATE),
            "test_sets": {name: paths_of(split_settings(out, name), name) for name in TEST_SETS},
        }
        write_yaml(config, scratch / CONFIG)
    return out / CONFIG


def _recordings(esc10: Path) -> list[Recording]:
    """ESC-10 names its folders like `001 - Dog bark`."""
    classes = EVENTS + SYNTHETIC + REAL + UNSEEN
    sources = [
        replace(source, label=label, is_background=label not in EVENTS)
        for source in find_sources(esc10)
        if (label := re.sub(r"^\d+ - ", "", source.label).replace(" ", "_")) in classes
    ]
    recordings = identify(sources)
    folds = sorted({fold for part in (SPLITS | TEST_SETS).values() for fold in part.folds})
    found = {(recording.label, recording.fold) for recording in recordings}
    if lacking := [name for name in classes if any((name, fold) not in found for fold in folds)]:
        raise UserError(
            f"{esc10} lacks recordings of {listed(lacking)}. It should hold a folder for each class of "
            f"ESC-10, with files whose names start with their fold, {folds[0]}- to {folds[-1]}-."
        )
    return recordings


def _pieces(recording: Recording) -> list[np.ndarray]:
    if not (audio := read_mono(recording.path, SAMPLE_RATE)).any():
        return []
    if recording.is_background:
        return [without_dropouts(audio, SAMPLE_RATE)]
    return bursts(audio, SAMPLE_RATE, min_event_s=SHORTEST_S, max_pause_s=SHORTEST_S)
