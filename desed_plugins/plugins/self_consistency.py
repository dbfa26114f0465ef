from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.stacking import Outputs
from desed_plugins.core.step import Step
from desed_plugins.ops.losses import hardened_squared_error, squared_error


class SelfConsistency(Plugin):
    """A loss between the student's predictions for each view and its mapped ones for the originals."""

    stage = Stage.LOSS
    requires = ("make_views",)

    max_weight: float = Field(2.0, ge=0, description="The loss's weight after the warm-up.")
    ramp: Literal["host", "linear"] = Field(
        "host", description="How the weight rises: host (as its own consistency loss) or linear (the paper)."
    )
    active_above: float = Field(0.95, ge=0.5, le=1, description="A mix's target is 1 if a source exceeds it.")
    inactive_below: float = Field(0.05, ge=0, le=0.5, description="A mix's target is 0 if all are under it.")

    @hookimpl
    def extra_losses(self, outputs: Outputs, step: Step) -> dict[str, Tensor]:
        if not outputs.views:
            return {}
        hardened = partial(hardened_squared_error, low=self.inactive_below, high=self.active_above)
        clip_errors, frame_errors = [], []
        for each in outputs.views:
            target_map = each.view.target_map
            error = hardened if target_map.mixes_clips else squared_error
            clip_errors.append(error(each.predicted.clips, target_map.clips(each.original.clips)))
            frame_errors.append(error(each.predicted.frames, target_map.frames(each.original.frames)))
        progress = step.progress
        weight = self.max_weight * (progress.ramp if self.ramp == "host" else progress.warmup_fraction)
        return {
            "clip": weight * torch.cat(clip_errors).mean(),
            "frame": weight * torch.cat(frame_errors).mean(),
        }
