from typing import ClassVar

from pydantic import Field

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.step import Step
from desed_plugins.core.views import View
from desed_plugins.plugins.partners import blended_view, check_partners


class VanillaMixup(Plugin):
    """A view in which each clip and its labels are a convex mix with another of its group."""

    stage = Stage.MIX
    blends_views: ClassVar[bool] = True

    alpha: float = Field(0.2, gt=0, description="Each group's share is drawn from Beta(alpha, alpha).")

    @hookimpl
    def setup(self, host: Host) -> None:
        check_partners("vanilla_mixup", host)

    @hookimpl
    def make_views(self, batch: Batch, step: Step) -> list[View]:
        return [blended_view(batch, group, step, self.alpha) for group in batch.groups]
