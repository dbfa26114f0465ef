"""Made-up data of DESED's shape."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile
from scipy.ndimage import uniform_filter1d

from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.scores import Scores

RATE, CLIP_S, FRAME_S, N_FRAMES, N_EVENTS = 16000, 10, 0.064, 156, 3
BATCH = 24
"""Of validation and test."""
CLASSES = list(DESED_CLASSES)
DESED_SHARES = {"synth": 0.337, "weak": 0.053, "unlabeled": 0.486, "synth_val": 0.084, "test": 0.04}


def like_desed(n_clips: int) -> dict[str, int]:
    return {split: round(share * n_clips) for split, share in DESED_SHARES.items()}


def write_tables(folder: Path, n_clips: Mapping[str, int], suffix: str = "wav") -> dict[str, Any]:
    """A config's `data:`. Each clip has an event in each third, and the classes take turns."""
    rng, data = np.random.default_rng(0), {"audio_max_len": CLIP_S, "fs": RATE, "net_subsample": 4}
    for split in ("strong", *DESED_SHARES):
        (folder / split).mkdir(parents=True)
        data[f"{split}_folder"] = data[f"{split}_folder_44k"] = str(folder / split)
        clips = _names(split, n_clips.get(split, 0), suffix)
        if split == "weak":
            tables = {
                "tsv": pd.DataFrame({"filename": clips, "event_labels": np.resize(CLASSES, len(clips))})
            }
        else:
            events = pd.DataFrame({"filename": np.repeat(clips, N_EVENTS)})
            events["onset"] = events.index % N_EVENTS * 3.3 + rng.uniform(0, 1, len(events))
            events["offset"] = events.onset + rng.uniform(0.3, 2.2, len(events))
            tables = {"tsv": events.assign(event_label=np.resize(CLASSES, len(events)))}
        if split in ("synth_val", "test"):
            tables["dur"] = pd.DataFrame({"filename": clips, "duration": CLIP_S})
        for kind, table in tables.items() if clips and split != "unlabeled" else ():
            data[f"{split}_{kind}"] = str(folder / f"{split}_{kind}.tsv")
            table.to_csv(data[f"{split}_{kind}"], sep="\t", index=False, float_format="%.3f")
    return data


def write_clips(folder: Path, n_clips: Mapping[str, int], suffix: str = "wav") -> dict[str, Any]:
    """The tables, and distinct clips of noise."""
    data, starts = write_tables(folder, n_clips, suffix), count()
    noise = np.random.default_rng(0).integers(-3000, 3000, RATE * CLIP_S + sum(n_clips.values()), np.int16)
    for split, size in n_clips.items():
        for clip in _names(split, size, suffix):
            soundfile.write(folder / split / clip, noise[next(starts) :][: RATE * CLIP_S], RATE)
    return data


def scores_for(labels: pd.DataFrame, seed: int = 0) -> Scores:
    """Those of a middling detector: the blurred labels, with an error for each track and each frame."""
    rng, (rows, clips) = np.random.default_rng(seed), pd.factorize(labels.filename)
    logits = np.full((len(clips), len(CLASSES), N_FRAMES), -6.0)
    for row, event in zip(rows, labels.itertuples(), strict=True):
        logits[
            row, CLASSES.index(event.event_label), int(event.onset / FRAME_S) : int(event.offset / FRAME_S)
        ] = 2
    logits = uniform_filter1d(logits + rng.normal(0, 2, logits.shape), 5)
    logits += rng.normal(0, 1.5, (*logits.shape[:2], 1))
    frames = (1 / (1 + np.exp(-logits))).astype(np.float32)
    return Scores(frames, list(clips), CLASSES, np.arange(N_FRAMES + 1) * FRAME_S)


def _names(split: str, n_clips: int, suffix: str) -> list[str]:
    return [f"Y{split[-3:]}{n:08d}_30.000_40.000.{suffix}" for n in range(n_clips)]
