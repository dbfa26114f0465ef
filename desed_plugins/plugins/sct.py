from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from desed_plugins.core.batch import Batch, Geometry
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Stage
from desed_plugins.core.stacking import Outputs
from desed_plugins.core.step import Step
from desed_plugins.core.views import RollEach, View
from desed_plugins.errors import UserError
from desed_plugins.ops.shifting import roll_each
from desed_plugins.ops.transfer import beside
from desed_plugins.plugins.consistency import Consistency


class ShiftConsistency(Consistency):
    """Shift Consistency Training (Koh et al., 2021): views rolled in time and in frequency, with a loss."""

    stage = Stage.WARP

    max_shift_s: float = Field(2.0, gt=0, le=3600, description="Each clip rolls up to this far, either way.")
    max_shift_bands: int = Field(
        4, ge=1, description="Each clip rolls up to this many mel bands, either way."
    )
    targets: Literal["teacher", "student"] = Field(
        "teacher", description="Whose predictions for the originals. The RCT paper takes the teacher's."
    )

    @property
    def needs_teacher(self) -> bool:  # type: ignore[override]
        return self.targets == "teacher"

    @hookimpl
    def setup(self, host: Host) -> None:
        geometry = host.geometry
        if not self._max_shift_frames(geometry):
            raise UserError(f"sct.max_shift_s is shorter than a label frame ({geometry.label_frame_s:g} s).")
        if self.max_shift_bands >= geometry.n_mels:
            raise UserError(f"sct.max_shift_bands must be under the host's {geometry.n_mels} mel bands.")

    @hookimpl
    def make_views(self, batch: Batch, step: Step) -> list[View]:
        rolls = (self._rolled_in_time, self._rolled_in_frequency)
        return [roll(View.of(batch, group), step) for group in batch.groups for roll in rolls]

    @hookimpl
    def extra_losses(self, outputs: Outputs, step: Step) -> dict[str, Tensor]:
        return self.losses(outputs.own_views, step)

    def _rolled_in_time(self, view: View, step: Step) -> View:
        """By whole label frames and within the labelled time, so that the labels follow without rounding."""
        geometry = step.host.geometry
        frames = _draw_shifts(view, step, self._max_shift_frames(geometry))
        labelled, rest = view.audio.tensor_split([geometry.n_labelled_samples], dim=1)
        audio = torch.cat([roll_each(labelled, frames * geometry.label_hop_length), rest], dim=1)
        return view.with_audio(audio, RollEach(frames / geometry.n_label_frames))

    def _rolled_in_frequency(self, view: View, step: Step) -> View:
        bands = _draw_shifts(view, step, self.max_shift_bands)
        return view.with_feature_edit(partial(roll_each, shifts=bands, dim=1))

    def _max_shift_frames(self, geometry: Geometry) -> int:
        return round(self.max_shift_s * geometry.sample_rate) // geometry.label_hop_length


def _draw_shifts(view: View, step: Step, farthest: int) -> Tensor:
    return beside(view.audio, step.rng.integers(-farthest, farthest, view.group.size, endpoint=True))
