import math
from dataclasses import dataclass

import torch
from pydantic import Field
from torch import Tensor

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Stage
from desed_plugins.core.step import Step
from desed_plugins.core.views import TargetMap, map_targets
from desed_plugins.ops.mixing import blend, draw_partners, splice
from desed_plugins.ops.transfer import beside
from desed_plugins.plugins.occasional import Occasional
from desed_plugins.plugins.partners import check_partners


class CopyPaste(Occasional):
    """Each clip ends as another of its group does, from a cut drawn at random. The labels follow."""

    stage = Stage.MIX

    min_share: float = Field(
        0.25, gt=0, le=0.5, description="Each of the two parts has this much of the clip."
    )

    @hookimpl
    def setup(self, host: Host) -> None:
        check_partners("copy_paste", host)

    @hookimpl
    def edit_audio(self, batch: Batch, step: Step) -> None:
        # On the mel, the views would no longer be made of their originals.
        if step.views_follow and self.draws_its_turn(step):
            self.combine(batch, batch.audio, step.host.geometry.label_hop_length, step)

    @hookimpl
    def edit_features(self, batch: Batch, step: Step) -> None:
        if not step.views_follow and self.draws_its_turn(step):
            assert batch.features is not None
            self.combine(batch, batch.features, step.host.geometry.pooling, step)

    def combine(self, batch: Batch, sound: Tensor, label_frame_length: int, step: Step) -> None:
        """In place. `sound` is the batch's audio or mel, and `label_frame_length` is in its units."""
        n_frames = step.host.geometry.n_label_frames
        shortest = min(math.ceil(self.min_share * n_frames), n_frames // 2)
        for group in batch.groups:
            partners = beside(sound, draw_partners(step.rng, group.size))
            cuts = beside(sound, step.rng.integers(shortest, n_frames - shortest, group.size, endpoint=True))
            sound[group.rows] = splice(sound[group.rows], partners, cuts * label_frame_length)
            map_targets(batch, group, _Splice(partners, cuts / n_frames))


@dataclass(frozen=True)
class _Splice(TargetMap):
    partners: Tensor
    """(clips,) rows of the group."""
    cuts: Tensor
    """(clips,) as fractions of the frames."""

    def clips(self, values: Tensor) -> Tensor:
        """Tags do not say which part an event is in, so both clips' stay."""
        return torch.maximum(values, values[self.partners])

    def frames(self, values: Tensor) -> Tensor:
        return splice(values, self.partners, (self.cuts * values.shape[-1]).round())

    def embeddings(self, values: Tensor) -> Tensor:
        return self.frames(values) if values.ndim == 3 else blend(values, self.partners, 0.5)
