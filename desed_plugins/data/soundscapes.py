"""A whole data set of soundscapes, in the layout that DESED_task's configs describe."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from desed_plugins.data import scene_labels
from desed_plugins.data.audio import write_wav
from desed_plugins.data.durations import durations_table
from desed_plugins.data.host_configs import ONLY_IN_DESED_TASK
from desed_plugins.data.mixer import mix
from desed_plugins.data.scenes import Scene, Style, events_table, plan_scenes
from desed_plugins.data.soundbank import Sound, Soundbank, Sounds
from desed_plugins.data.split_names import TRAINING, UNLABELLED
from desed_plugins.data.tables import write_table

SYNTHETIC = ("synth", "synth_val")
# Events of different classes, one after another: a small model can learn that in a minute.
EASY = Style(
    scene_labels.distinct, (2, 3), (10.0, 25.0), one_at_a_time=True, max_event_share=0.3, always_loop=True
)


def write_soundscapes(
    bank: Soundbank[np.ndarray],
    folder: Path,
    n_clips: Mapping[str, int],
    duration_s: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Mix so many easy clips of each split, and return the config's `data:` section for them."""
    rate = bank.sample_rate
    for split, count in n_clips.items():
        scenes = plan_split(rng, sounds_for(bank, split), split, count, round(duration_s * rate), EASY)
        write_split(scenes, folder, split, rate)
    return data_settings(folder, n_clips, duration_s, rate)


def write_split(scenes: Mapping[str, Scene[np.ndarray]], folder: Path, split: str, sample_rate: int) -> None:
    for clip, scene in scenes.items():
        write_wav(folder / split / clip, mix(scene), sample_rate)
    write_labels(scenes, folder, split, sample_rate)


def sounds_for(bank: Soundbank[Sound], split: str) -> Sounds[Sound]:
    """As in DESED, the synthetic splits have backgrounds of their own: half of the bank's classes."""
    held_out = {"test": bank.test, "eval": bank.test, "synth_val": bank.validation}
    sounds = held_out.get(split) or bank.train
    names = sorted(sounds.backgrounds)
    kinds = (names[: len(names) // 2] or names) if split in SYNTHETIC else names[len(names) // 2 :]
    return replace(sounds, backgrounds={name: sounds.backgrounds[name] for name in kinds})


def plan_split(
    rng: np.random.Generator, sounds: Sounds[Sound], split: str, count: int, n_samples: int, style: Style
) -> dict[str, Scene[Sound]]:
    clips = (f"{split}_{number:04d}.wav" for number in range(count))
    return dict(zip(clips, plan_scenes(rng, sounds, n_samples, style), strict=False))


def write_labels(scenes: Mapping[str, Scene[Sound]], folder: Path, split: str, sample_rate: int) -> None:
    paths, events = _table_paths(folder, split), events_table(scenes, sample_rate)
    if split == "weak":
        tags = events.drop_duplicates(["filename", "event_label"]).groupby("filename").event_label
        write_table(tags.agg(",".join).reset_index(name="event_labels"), paths["tsv"])
    elif "tsv" in paths:
        write_table(events, paths["tsv"])
    if "dur" in paths:
        durations_s = {clip: scene.n_samples / sample_rate for clip, scene in scenes.items()}
        write_table(durations_table(durations_s), paths["dur"])


def data_settings(
    folder: Path, splits: Collection[str], duration_s: float, sample_rate: int
) -> dict[str, Any]:
    """The config's `data:` section for the splits in `folder`."""
    data: dict[str, Any] = {"audio_max_len": duration_s, "fs": sample_rate}
    for split in splits:
        data |= split_settings(folder, split)
    for split in ONLY_IN_DESED_TASK:
        data[f"{split}_folder"] = data[f"{split}_folder_44k"] = str(folder.resolve() / split)
    return dict(sorted(data.items()))


def split_settings(folder: Path, split: str) -> dict[str, str]:
    folder = folder.resolve()
    paths = {"folder": folder / split, "folder_44k": folder / split, **_table_paths(folder, split)}
    return {f"{split}_{kind}": str(path) for kind, path in paths.items()}


def _table_paths(folder: Path, split: str) -> dict[str, Path]:
    labels = {} if split in UNLABELLED else {"tsv": folder / f"{split}.tsv"}
    is_scored = labels and split not in TRAINING
    return labels | ({"dur": folder / f"{split}_durations.tsv"} if is_scored else {})
