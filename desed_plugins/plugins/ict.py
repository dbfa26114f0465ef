from typing import ClassVar

from pydantic import Field
from torch import Tensor

from desed_plugins.core.batch import Batch, Group, Supervision
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Stage
from desed_plugins.core.stacking import Outputs
from desed_plugins.core.step import Step
from desed_plugins.core.views import View
from desed_plugins.messages import say
from desed_plugins.plugins.consistency import Consistency
from desed_plugins.plugins.partners import blended_view, check_partners


class InterpolationConsistency(Consistency):
    """Interpolation Consistency Training (Verma et al., 2019): mixes, with the teacher's mixed targets."""

    stage = Stage.MIX
    blends_views: ClassVar[bool] = True
    needs_teacher = True

    unlabelled_alpha: float = Field(2.0, gt=0, description="Unlabelled clips mix by Beta(alpha, alpha).")
    labelled_alpha: float = Field(1.0, gt=0, description="Labelled clips mix by Beta(alpha, alpha).")
    on_labelled: bool = Field(False, description="Labelled mixes get the teacher's targets too.")

    @hookimpl
    def setup(self, host: Host) -> None:
        check_partners("ict", host)
        if not self.on_labelled and all(map(_is_labelled, host.groups)):
            say("ict: without unlabelled clips it only mixes. --set ict.on_labelled=true adds its loss.")

    @hookimpl
    def make_views(self, batch: Batch, step: Step) -> list[View]:
        return [blended_view(batch, group, step, self._alpha(group)) for group in batch.groups]

    @hookimpl
    def extra_losses(self, outputs: Outputs, step: Step) -> dict[str, Tensor]:
        views = [each for each in outputs.own_views if self.on_labelled or not _is_labelled(each.view.group)]
        return self.losses(views, step)

    def _alpha(self, group: Group) -> float:
        return self.labelled_alpha if _is_labelled(group) else self.unlabelled_alpha


def _is_labelled(group: Group) -> bool:
    return group.supervision is not Supervision.UNLABELLED
