"""A whole data set of soundscapes, in the layout that DESED_task's configs describe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from desed_plugins.data.audio import write_wav
from desed_plugins.data.scenes import plan_scene, render
from desed_plugins.data.soundbank import Soundbank
from desed_plugins.data.splits import SCORED, UNLABELLED
from desed_plugins.data.tables import EVENT_COLUMNS, write_table

SYNTHETIC = ("synth", "synth_val")


def write_soundscapes(
    bank: Soundbank, folder: Path, n_clips: Mapping[str, int], duration_s: float, rng: np.random.Generator
) -> dict[str, Any]:
    """Write so many clips of each split, and return the config's `data:` section for them.

    As in DESED, the synthetic splits have backgrounds of their own: half of the bank's classes.
    """
    rate, names = bank.sample_rate, sorted(bank.train.backgrounds)
    synthetic, real = names[: len(names) // 2] or names, names[len(names) // 2 :]
    folder = folder.resolve()
    data: dict[str, Any] = {"audio_max_len": duration_s, "fs": rate}
    # DESED_task reads these keys even when a run does not use the split.
    for split in {"strong", "eval", *n_clips}:
        data[f"{split}_folder"] = data[f"{split}_folder_44k"] = str(folder / split)

    for split, count in n_clips.items():
        sounds = bank.test if split in ("test", "eval") else bank.train
        rows = []
        for number in range(count):
            name = f"{split}_{number:04d}.wav"
            scene = plan_scene(
                rng, sounds, synthetic if split in SYNTHETIC else real, round(duration_s * rate)
            )
            write_wav(folder / split / name, render(scene), rate)
            rows += [
                (name, it.start / rate, (it.start + len(it.audio)) / rate, it.label) for it in scene.events
            ]
        for suffix, table in _tables(split, pd.DataFrame(rows, columns=EVENT_COLUMNS), duration_s).items():
            path = folder / (f"{split}.tsv" if suffix == "tsv" else f"{split}_durations.tsv")
            write_table(table, path)
            data[f"{split}_{suffix}"] = str(path)
    return dict(sorted(data.items()))


def _tables(split: str, events: pd.DataFrame, duration_s: float) -> dict[str, pd.DataFrame]:
    if split in UNLABELLED:
        return {}
    if split == "weak":
        return {"tsv": events.groupby("filename").event_label.agg(",".join).reset_index(name="event_labels")}
    durations = pd.DataFrame({"filename": events.filename.unique(), "duration": float(duration_s)})
    return {"tsv": events, "dur": durations} if split in SCORED else {"tsv": events}
