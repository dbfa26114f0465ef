import numpy as np
from pydantic import Field

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.step import Step
from desed_plugins.ops.masking import draw_stretches, mask_with_mean
from desed_plugins.ops.transfer import beside
from desed_plugins.plugins.occasional import Occasional


class SpecAugment(Occasional):
    """SpecAugment (Park et al., 2019): masks over bands and over time in each clip's mel."""

    n_masks: int = Field(1, ge=1, le=100, description="Masks of each kind in a clip.")
    max_mask_bands: int = Field(16, ge=0, description="A mask covers from 0 to this many mel bands.")
    max_mask_s: float = Field(0.5, ge=0, le=3600, description="A mask lasts from 0 to this long.")

    @hookimpl
    def edit_features(self, batch: Batch, step: Step) -> None:
        if self.draws_its_turn(step):
            self.mask(batch, step)

    def mask(self, batch: Batch, step: Step) -> None:
        assert batch.features is not None
        geometry, features = step.host.geometry, batch.features
        n_clips, n_mels, n_frames = features.shape
        longest = round(self.max_mask_s * geometry.sample_rate) // geometry.hop_length
        bands = draw_stretches(step.rng, n_clips, n_mels, self.n_masks, self.max_mask_bands)
        frames = draw_stretches(step.rng, n_clips, n_frames, self.n_masks, longest)
        batch.features = mask_with_mean(features, beside(features, bands), beside(features, frames))

        # Frame embeddings would give the masked sound away.
        if batch.embeddings is not None and batch.embeddings.ndim == 3:
            n_embedded = batch.embeddings.shape[-1]
            centres = (np.arange(n_embedded) + 0.5) / n_embedded * geometry.n_label_frames * geometry.pooling
            batch.embeddings.masked_fill_(beside(features, frames[:, None, centres.astype(int)]), 0)
