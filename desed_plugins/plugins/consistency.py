"""What the losses between views and their originals share."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from desed_plugins.core.plugin import Plugin
from desed_plugins.core.stacking import ViewOutputs
from desed_plugins.core.step import Step
from desed_plugins.core.views import TargetMap
from desed_plugins.ops.losses import squared_error


class Consistency(Plugin):
    """The originals' predictions are the teacher's if the plugin `needs_teacher`, and else the student's."""

    max_weight: float = Field(2.0, ge=0, description="The loss's weight after the warm-up.")
    ramp: Literal["host", "linear"] = Field(
        "host",
        description="How the weight rises: host (as its own consistency loss) or linear (RCT's paper).",
    )

    def losses(self, views: Sequence[ViewOutputs], step: Step) -> dict[str, Tensor]:
        """At clip and frame level, each a weighted mean over all rows of `views`."""
        if not views:
            return {}
        clip_errors, frame_errors = [], []
        for each in views:
            target_map = each.view.target_map
            original = each.teacher_original if self.needs_teacher else each.original
            assert original
            clip_errors.append(self.error(each.predicted.clips, target_map.clips(original.clips), target_map))
            frame_errors.append(
                self.error(each.predicted.frames, target_map.frames(original.frames), target_map)
            )
        progress = step.progress
        weight = self.max_weight * (progress.ramp if self.ramp == "host" else progress.warmup_fraction)
        return {
            "clip": weight * torch.cat(clip_errors).mean(),
            "frame": weight * torch.cat(frame_errors).mean(),
        }

    def error(self, predicted: Tensor, target: Tensor, target_map: TargetMap) -> Tensor:
        """(clips,) for one view and one level."""
        return squared_error(predicted, target)
