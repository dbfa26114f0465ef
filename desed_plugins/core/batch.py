"""A training batch, as plugins see it on any host."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Geometry:
    """How the host lays a clip out in samples, input (mel) frames and label frames."""

    sample_rate: int
    n_samples: int
    hop_length: int
    pooling: int
    """Input frames in one label frame."""
    n_mels: int

    @classmethod
    def of(cls, sample_rate: int, config: Mapping[str, Any]) -> Self:
        """From the keys that both hosts have, though in different sections."""
        n_samples = round(config["audio_max_len"] * sample_rate)
        return cls(sample_rate, n_samples, config["hop_length"], config["net_subsample"], config["n_mels"])

    @property
    def duration_s(self) -> float:
        return self.n_samples / self.sample_rate

    @property
    def label_hop_length(self) -> int:
        return self.hop_length * self.pooling

    @property
    def label_frame_s(self) -> float:
        return self.label_hop_length / self.sample_rate

    @property
    def n_label_frames(self) -> int:
        return self.n_samples // self.label_hop_length

    @property
    def max_input_frames(self) -> int:
        """Some clip lengths give one more, which would become an output frame without a label."""
        return (self.n_label_frames + 1) * self.pooling - 1

    @property
    def n_labelled_samples(self) -> int:
        return self.n_label_frames * self.label_hop_length


class Supervision(Enum):
    STRONG = "strong"
    WEAK = "weak"
    UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class Group:
    """Adjacent rows of a batch that are labelled in the same way."""

    supervision: Supervision
    start: int
    size: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size)


def lay_out(sizes: Iterable[tuple[Supervision, int]]) -> tuple[Group, ...]:
    """Groups of the given sizes, one after another. Empty ones are left out."""
    groups, start = [], 0
    for supervision, size in sizes:
        if size:
            groups.append(Group(supervision, start, size))
        start += size
    return tuple(groups)


@dataclass
class Batch:
    """One step's clips. The step owns it: a hook may replace its tensors or edit them in place."""

    audio: Tensor
    """(clips, samples)"""
    labels: Tensor
    """(clips, classes, label frames). A weak clip's tags sit in frame 0 and say nothing of that frame."""
    real: Tensor
    """(clips,) True for a recording, False for a synthetic soundscape."""
    groups: tuple[Group, ...]
    features: Tensor | None = None
    """(clips, mel bands, input frames) amplitude mel, from `edit_features` on."""
    embeddings: Tensor | None = None
    """Pretrained (clips, channels, frames) or (clips, channels). Frames span the labelled time."""
    class_mask: Tensor | None = None
    """(clips, classes) False for a class that the clip's data set does not label. None if all label all."""

    @classmethod
    def of(cls, audio: Tensor, labels: Tensor, groups: tuple[Group, ...]) -> "Batch":
        """A batch in which, as in DESED, just the strongly labelled clips are synthetic."""
        real = torch.ones(len(audio), dtype=torch.bool, device=audio.device)
        for group in groups:
            real[group.rows].fill_(group.supervision is not Supervision.STRONG)
        return cls(audio, labels, real, groups)
