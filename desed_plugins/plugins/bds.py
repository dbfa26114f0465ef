import math

import torch
from pydantic import Field
from torch import Tensor

from desed_plugins.core.batch import Batch, Geometry, Group, Supervision
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.step import Step
from desed_plugins.errors import UserError
from desed_plugins.ops import backgrounds
from desed_plugins.ops.transfer import beside


class BackgroundDomainSwitch(Plugin):
    """Late in training, synthetic clips get the backgrounds of real ones."""

    stage = Stage.BACKGROUND

    threshold: float = Field(0.4, gt=0, le=1, description="A frame is background if all scores are under it.")
    min_duration_s: float = Field(0.64, gt=0, description="Shortest segment. The released code has 0.704.")
    start_fraction: float = Field(0.6, ge=0, lt=1, description="Share of the epochs before the first switch.")
    bidirectional: bool = Field(False, description="Real clips also get synthetic backgrounds.")
    pool_after_switch: bool = Field(
        False, description="Take the synthetic pool after the first switch, as the released code does."
    )
    detector_dropout: bool = Field(False, description="Detect with dropout on, as the released code does.")
    crossfade_s: float = Field(0.008, ge=0, description="Fade at each cut in a waveform, at most one hop.")

    @hookimpl
    def setup(self, host: Host) -> None:
        kinds = {group.supervision for group in host.groups}
        if Supervision.STRONG not in kinds or len(kinds) == 1:
            raise UserError("bds needs strongly labelled clips, and weak or unlabelled ones, in each batch.")
        if self.min_duration_s > host.geometry.duration_s:
            raise UserError(f"bds.min_duration_s is longer than a clip ({host.geometry.duration_s:g} s).")

    @hookimpl
    def edit_audio(self, batch: Batch, step: Step) -> None:
        if step.views_follow and self._has_started(step):
            sources = self.source_map(self.segments(batch, step), batch, step)
            batch.audio = self.switched_audio(batch.audio, sources, step.host.geometry)
            _switch_embeddings(batch, sources)

    @hookimpl
    def edit_features(self, batch: Batch, step: Step) -> None:
        if not step.views_follow and self._has_started(step):
            assert batch.features is not None
            sources = self.source_map(self.segments(batch, step), batch, step)
            batch.features = backgrounds.switch_features(batch.features, sources)
            _switch_embeddings(batch, sources)

    def segments(self, batch: Batch, step: Step) -> backgrounds.Segments:
        geometry = step.host.geometry
        min_frames = math.ceil(round(self.min_duration_s * geometry.sample_rate) / geometry.hop_length)
        return backgrounds.find_segments(self._background(batch, step), max(1, min_frames))

    def source_map(self, segments: backgrounds.Segments, batch: Batch, step: Step) -> Tensor:
        draws = beside(batch.audio, step.rng.random(tuple(segments.start.shape), dtype="float32"))
        real, synthetic = batch.real, ~batch.real

        sources = backgrounds.switch_map(segments, receivers=synthetic, donors=real, draws=draws)
        if not self.bidirectional:
            return sources
        back = backgrounds.switch_map(segments, receivers=real, donors=synthetic, draws=draws)
        return sources.take(back) if self.pool_after_switch else torch.where(real[:, None], back, sources)

    def switched_audio(self, audio: Tensor, sources: Tensor, geometry: Geometry) -> Tensor:
        fade_length = round(self.crossfade_s * geometry.sample_rate)
        return backgrounds.switch_audio(audio, sources, geometry.hop_length, fade_length)

    def detect(self, batch: Batch, group: Group, step: Step) -> Tensor:
        """(clips of the group, label frames) True where the student finds no class."""
        seed = int(step.rng.integers(2**31)) if self.detector_dropout else None
        return step.host.frame_scores(batch, group.rows, seed).amax(dim=1) < self.threshold

    def _has_started(self, step: Step) -> bool:
        return step.progress.epoch / step.host.n_epochs >= self.start_fraction

    def _background(self, batch: Batch, step: Step) -> Tensor:
        """(clips, input frames) True where no class is active."""
        quiet = [
            batch.labels[group.rows].amax(dim=1) == 0
            if group.supervision is Supervision.STRONG
            else self.detect(batch, group, step)
            for group in batch.groups
        ]
        geometry = step.host.geometry
        by_label_frame = torch.cat(quiet) & _labelled_like_synthetic(batch)
        unpadded = backgrounds.unpadded_frames(
            batch.audio, geometry.label_hop_length, by_label_frame.shape[1]
        )
        return (by_label_frame & unpadded).repeat_interleave(geometry.pooling, dim=1)


def _labelled_like_synthetic(batch: Batch) -> Tensor | bool:
    """(clips, 1) False for a clip with other classes, whose background may hold any of the synthetic ones."""
    if batch.class_mask is None:
        return True
    synthetic_classes = batch.class_mask.index_select(0, batch.real.byte().argmin()[None])
    return (batch.class_mask == synthetic_classes).all(dim=1, keepdim=True)


def _switch_embeddings(batch: Batch, sources: Tensor) -> None:
    if batch.embeddings is not None and batch.embeddings.ndim == 3:
        batch.embeddings = backgrounds.switch_embeddings(batch.embeddings, sources)
