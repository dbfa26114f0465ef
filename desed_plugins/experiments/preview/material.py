"""The clips that are shown, and how they become a batch."""

from dataclasses import dataclass

import torch

from desed_plugins.builtin.config import Config, Data, Features
from desed_plugins.builtin.datasets import Clips
from desed_plugins.core.batch import Batch, Geometry, Supervision, lay_out
from desed_plugins.data.splits import Split
from desed_plugins.inference.scaling import at_full_scale

STRONG, WEAK, UNLABELLED = Supervision
SUPERVISION = {"synth": STRONG, "strong": STRONG, "test": STRONG, "weak": WEAK, "unlabeled": UNLABELLED}


@dataclass(frozen=True)
class Material:
    splits: list[Split]
    """Each is a group of the batch."""
    classes: list[str]
    geometry: Geometry
    feats: Features
    notes: list[str]
    at_full_scale: bool = False
    """Whether each clip is scaled to a peak of 1, as FDY-SED does."""

    @property
    def names(self) -> list[str]:
        return [clip for split in self.splits for clip in split.files]


def geometry_of(data: Data, feats: Features) -> Geometry:
    return Geometry.of(data.fs, data.model_dump() | feats.model_dump())


def read_batch(material: Material) -> Batch:
    """As the embedded trainer reads clips, but that a long one is cut from its start."""
    splits, geometry = material.splits, material.geometry
    data = Data(fs=geometry.sample_rate, audio_max_len=geometry.duration_s, net_subsample=geometry.pooling)
    # Not validated, since it has no network that must fit these.
    config = Config.model_construct(
        data=data, feats=Features(hop_length=geometry.hop_length), classes=tuple(material.classes)
    )
    groups = [Clips(config, split, training=False) for split in splits]
    audio, labels, *_ = zip(*(clips[index] for clips in groups for index in range(len(clips))), strict=True)
    return Batch(
        at_full_scale(torch.stack(audio)) if material.at_full_scale else torch.stack(audio),
        torch.stack(labels),
        real=torch.tensor([split.name != "synth" for split in splits for _ in split.files]),
        groups=lay_out((SUPERVISION[split.name], len(split.files)) for split in splits),
    )
