from pydantic import Field
from torch import Tensor

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.plugin import Stage
from desed_plugins.core.stacking import Outputs
from desed_plugins.core.step import Step
from desed_plugins.core.views import TargetMap
from desed_plugins.ops.losses import hardened_squared_error
from desed_plugins.plugins.consistency import Consistency


class SelfConsistency(Consistency):
    """A loss between the student's predictions for each view and its mapped ones for the originals."""

    stage = Stage.LOSS
    requires = ("make_views",)

    active_above: float = Field(0.95, ge=0.5, le=1, description="A mix's target is 1 if a source exceeds it.")
    inactive_below: float = Field(0.05, ge=0, le=0.5, description="A mix's target is 0 if all are under it.")

    @hookimpl
    def extra_losses(self, outputs: Outputs, step: Step) -> dict[str, Tensor]:
        return self.losses(outputs.views, step)

    def error(self, predicted: Tensor, target: Tensor, target_map: TargetMap) -> Tensor:
        if target_map.mixes_clips:
            return hardened_squared_error(predicted, target, self.inactive_below, self.active_above)
        return super().error(predicted, target, target_map)
