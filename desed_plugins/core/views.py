"""Views: altered copies of a group's clips, with the map that alters their targets alike."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from desed_plugins.core.batch import Batch, Group, Supervision
from desed_plugins.ops.mixing import blend, mix
from desed_plugins.ops.shifting import roll_each


class TargetMap:
    """Turns labels or predictions for a group's clips into those for a view. This base is the identity."""

    @property
    def mixes_clips(self) -> bool:
        """Whether a row is a sum of several clips, so that only confident predictions can be mapped."""
        return False

    @property
    def softens_labels(self) -> bool:
        """Whether labels of 0 and 1 can come out in between."""
        return False

    def clips(self, values: Tensor) -> Tensor:
        """Map (clips, classes)."""
        return values

    def frames(self, values: Tensor) -> Tensor:
        """Map (clips, classes, frames), for any number of frames."""
        return values

    def embeddings(self, values: Tensor) -> Tensor:
        """Map stored embeddings, (clips, channels, frames) or (clips, channels)."""
        return self.frames(values) if values.ndim == 3 else self.clips(values)


@dataclass(frozen=True)
class Roll(TargetMap):
    """A circular shift, forward by a fraction of the frames."""

    fraction: float

    def frames(self, values: Tensor) -> Tensor:
        return values.roll(round(self.fraction * values.shape[-1]), dims=-1)


@dataclass(frozen=True)
class RollEach(TargetMap):
    """A circular shift of each clip, forward by its own fraction of the frames."""

    fractions: Tensor
    """(clips,)"""

    def frames(self, values: Tensor) -> Tensor:
        return roll_each(values, (self.fractions * values.shape[-1]).round().long())


@dataclass(frozen=True)
class Silence(TargetMap):
    """Stretches that were set to zero. Labels stay, but embeddings must not give the sound away."""

    starts: Tensor
    """(clips, stretches) as fractions of the frames."""
    length: float

    def embeddings(self, values: Tensor) -> Tensor:
        if values.ndim < 3:
            return values
        centres = (torch.arange(values.shape[-1], device=values.device) + 0.5) / values.shape[-1]
        into = centres - self.starts[..., None]
        return values.masked_fill(((into >= 0) & (into < self.length)).any(dim=1, keepdim=True), 0)


@dataclass(frozen=True)
class Union(TargetMap):
    """A class is as active as in the source where it is most active."""

    sources: Tensor
    """(clips, sources) rows of the group."""

    @property
    def mixes_clips(self) -> bool:
        return True

    def clips(self, values: Tensor) -> Tensor:
        return values[self.sources].amax(dim=1)

    frames = clips

    def embeddings(self, values: Tensor) -> Tensor:
        # Source by source, since a batch's embeddings take hundreds of megabytes.
        return mix(values, self.sources).div_(self.sources.shape[1])


@dataclass(frozen=True)
class Blend(TargetMap):
    """A convex mix: `share` of each clip, and the rest of its partner. It applies to the sound as well."""

    partners: Tensor
    """(clips,) rows of the group."""
    share: float

    @property
    def softens_labels(self) -> bool:
        return True

    def clips(self, values: Tensor) -> Tensor:
        return blend(values, self.partners, self.share)

    frames = clips


@dataclass(frozen=True)
class Chain(TargetMap):
    """One map after another."""

    first: TargetMap
    second: TargetMap

    @property
    def mixes_clips(self) -> bool:
        return self.first.mixes_clips or self.second.mixes_clips

    @property
    def softens_labels(self) -> bool:
        return self.first.softens_labels or self.second.softens_labels

    def clips(self, values: Tensor) -> Tensor:
        return self.second.clips(self.first.clips(values))

    def frames(self, values: Tensor) -> Tensor:
        return self.second.frames(self.first.frames(values))

    def embeddings(self, values: Tensor) -> Tensor:
        return self.second.embeddings(self.first.embeddings(values))


FeatureEdit = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class View:
    """An altered copy of each clip of one group, in the group's order."""

    group: Group
    audio: Tensor
    """(clips of the group, samples)"""
    target_map: TargetMap
    feature_edits: tuple[FeatureEdit, ...] = ()
    """Applied to the view's (clips, mel bands, input frames) amplitude mel. They must keep its timing."""

    @classmethod
    def of(cls, batch: Batch, group: Group) -> "View":
        """The group's clips as they are."""
        return cls(group, batch.audio[group.rows], TargetMap())

    def with_audio(self, audio: Tensor, target_map: TargetMap | None = None) -> "View":
        """This view with other audio, and `target_map` if events moved."""
        chained = self.target_map if target_map is None else Chain(self.target_map, target_map)
        return View(self.group, audio, chained, self.feature_edits)

    def with_feature_edit(self, edit: FeatureEdit) -> "View":
        return View(self.group, self.audio, self.target_map, (*self.feature_edits, edit))

    def labels(self, batch: Batch) -> Tensor:
        """(clips of the group, classes, label frames)"""
        originals = batch.labels[self.group.rows]
        if self.group.supervision is not Supervision.WEAK:
            return self.target_map.frames(originals)
        labels = torch.zeros_like(originals)
        labels[..., 0] = self.target_map.clips(originals.amax(dim=-1))
        return labels


def map_targets(batch: Batch, group: Group, target_map: TargetMap) -> None:
    """Make a group's labels and embeddings follow a change of its clips that makes no view."""
    batch.labels[group.rows] = View(group, batch.audio[group.rows], target_map).labels(batch)
    if batch.embeddings is not None:
        batch.embeddings[group.rows] = target_map.embeddings(batch.embeddings[group.rows])
