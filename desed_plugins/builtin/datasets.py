"""Clips and batches in DESED_task's layout."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, Sampler

from desed_plugins.builtin.audio_cache import AudioCache
from desed_plugins.builtin.config import Config
from desed_plugins.data.split_names import GROUPS, SCORED
from desed_plugins.data.splits import Split, left_out_of_training, read_splits
from desed_plugins.errors import UserError
from desed_plugins.messages import say
from desed_plugins.scoring.events import GroundTruth

Item = tuple[Any, ...]
"""The audio, its labels, the share that is not padding, and outside training the path."""
WITHOUT = {"synth_val": "the last epoch gives the model", "test": "the model is not scored"}


class LabelEncoder:
    def __init__(self, config: Config) -> None:
        self.labels = list(config.classes)
        self.n_frames = config.n_label_frames
        self.frame_s = config.label_hop_length / config.data.fs
        self._config = config

    def encode(
        self, events: Sequence[tuple[str, float, float]], tags: Sequence[str], start_s: float
    ) -> Tensor:
        """(classes, frames) from `start_s` on. An event marks each frame it touches, and a tag frame 0."""
        labels = torch.zeros(len(self.labels), self.n_frames)
        for label, onset_s, offset_s in events:
            if onset_s < offset_s:
                first, stop = self._frames(onset_s - start_s), self._frames(offset_s - start_s)
                labels[self.labels.index(label), math.floor(first) : math.ceil(stop)] = 1
        for label in tags:
            labels[self.labels.index(label), 0] = 1
        return labels

    def _frames(self, seconds: float) -> float:
        return max(0.0, seconds * self._config.data.fs / self._config.label_hop_length)


class Clips(Dataset[Item]):
    """Short clips are padded. Long ones are cut: at random for training, else from their start."""

    def __init__(
        self, config: Config, split: Split, training: bool, only: Sequence[str] | None = None
    ) -> None:
        self.audio_folder = Path(getattr(config.data, f"{split.name}_folder") or "")
        self._config = config
        self._encoder = LabelEncoder(config)
        self._training = training
        self._files = split.files
        self._names = list(split.audio if only is None else only)
        self._audio = AudioCache(len(self._names), config.data.fs, config.n_samples)
        self._events: dict[str, list[tuple[str, float, float]]] = {}
        self._tags: dict[str, list[str]] = {}
        table = pd.DataFrame() if split.labels is None else split.labels
        if split.name == "weak":
            self._tags = {
                row.filename: row.event_labels.split(",") for row in table.itertuples() if row.event_labels
            }
        else:
            for row in table.itertuples():
                self._events.setdefault(row.filename, []).append((row.event_label, row.onset, row.offset))

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: int) -> Item:
        name, rate, n_samples = self._names[index], self._config.data.fs, self._config.n_samples
        spare = round(self._files[name].duration_s * rate) - n_samples
        start = int(torch.randint(spare + 1, ())) if self._training and spare > 0 else 0
        labels = self._encoder.encode(self._events.get(name, ()), self._tags.get(name, ()), start / rate)
        kept = torch.from_numpy(self._audio.read(self._files[name].path, start))
        item = torch.nn.functional.pad(kept, (0, n_samples - len(kept))), labels, [len(kept) / n_samples]
        return item if self._training else (*item, str(self.audio_folder / name))


class GroupSampler(Sampler[list[int]]):
    """Batches of so many clips from each group in turn. The group that runs out first ends the epoch."""

    def __init__(self, group_lengths: Sequence[int], batch_sizes: Sequence[int]) -> None:
        starts = accumulate(group_lengths, initial=0)
        self._groups = list(zip(starts, group_lengths, batch_sizes, strict=False))

    def __len__(self) -> int:
        return min(length // size for _, length, size in self._groups)

    def __iter__(self) -> Iterator[list[int]]:
        yield from self.drawn()

    def drawn(self, generator: torch.Generator | None = None) -> list[list[int]]:
        n = len(self)
        shuffled = [
            start + torch.randperm(length, generator=generator)[: n * size].view(n, size)
            for start, length, size in self._groups
        ]
        return torch.cat(shuffled, dim=1).tolist()


@dataclass(frozen=True)
class ScoredSet:
    clips: ConcatDataset[Item]
    """Those of `truth` in its order, then any weakly labelled ones."""
    truth: GroundTruth


@dataclass(frozen=True)
class Datasets:
    test: ScoredSet | None
    validation: ScoredSet | None = None
    train: ConcatDataset[Item] | None = None
    sampler: GroupSampler | None = None
    left_out_of_training: list[str] = field(default_factory=list)


def load_datasets(config: Config, strong_real: bool, test_only: bool) -> Datasets:
    data = config.data.model_dump()
    if test_only:
        return Datasets(_scored(config, read_splits(data, ["test"], config.classes)["test"]))

    sizes = {name: size for name, size in zip(GROUPS, config.training.batch_size, strict=True) if size}
    if strong_real and "synth" not in sizes:
        raise UserError("--strong_real needs strong clips in training.batch_size.")
    sources = {name: _strong_splits(config, strong_real) if name == "synth" else [name] for name in sizes}
    scored = [name for name in SCORED if config.data.has(name)]
    splits = read_splits(data, [*chain(*sources.values()), *scored], config.classes)

    groups = {name: _training_clips(config, [splits[it] for it in names]) for name, names in sources.items()}
    held_out = []
    if "weak" in sizes and "synth_val" in splits:
        # The draw of DESED_task, so that both hold out the same clips.
        names = pd.Series(list(splits["weak"].audio))
        drawn = names.sample(frac=config.training.weak_split, random_state=config.training.seed)
        groups["weak"] = Clips(config, splits["weak"], training=True, only=list(drawn))
        held_out = [Clips(config, splits["weak"], training=False, only=list(names.drop(drawn.index)))]
    for name, size in sizes.items():
        if len(groups[name]) < size:
            raise UserError(f"training.batch_size asks for {size} {name} clips, of {len(groups[name])}.")
    for name in (name for name in SCORED if name not in splits):
        say(f"The config has no data.{name}_folder, so {WITHOUT[name]}.")

    return Datasets(
        test=_scored(config, splits["test"]) if "test" in splits else None,
        validation=_scored(config, splits["synth_val"], held_out) if "synth_val" in splits else None,
        train=ConcatDataset(groups.values()),
        sampler=GroupSampler([len(group) for group in groups.values()], list(sizes.values())),
        left_out_of_training=left_out_of_training(splits),
    )


def _strong_splits(config: Config, strong_real: bool) -> list[str]:
    """Real clips need the flag only beside synthetic ones."""
    if config.data.has("strong") and not config.data.has("synth"):
        return ["strong"]
    return ["strong", "synth"] if strong_real else ["synth"]


def _training_clips(config: Config, splits: Sequence[Split]) -> Clips | ConcatDataset[Item]:
    clips = [Clips(config, split, training=True) for split in splits]
    # As in DESED_task, where this shape tells the adapter that strong clips may be real.
    return ConcatDataset(clips) if splits[0].name == "strong" else clips[0]


def _scored(config: Config, split: Split, weak: Sequence[Clips] = ()) -> ScoredSet:
    clips = ConcatDataset[Item]([Clips(config, split, training=False), *weak])
    return ScoredSet(clips, GroundTruth.of(split.labels, split.durations_s, config.classes))
