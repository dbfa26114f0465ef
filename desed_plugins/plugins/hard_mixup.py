from pydantic import Field

from desed_plugins.core.batch import Batch, Group
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.step import Step
from desed_plugins.core.views import Union, View
from desed_plugins.ops.mixing import draw_sources, mix
from desed_plugins.ops.transfer import beside
from desed_plugins.plugins.partners import check_partners


class HardMixup(Plugin):
    """A view in which each clip is added to others of its group, with their labels ORed."""

    stage = Stage.MIX

    max_partners: int = Field(2, ge=1, le=8, description="Each group draws from 1 to this many partners.")
    allow_self: bool = Field(False, description="Let a clip be its own partner, as the released code does.")

    @hookimpl
    def setup(self, host: Host) -> None:
        if not self.allow_self:
            check_partners("hard_mixup", host)

    @hookimpl
    def make_views(self, batch: Batch, step: Step) -> list[View]:
        return [self._mixed(batch, group, step) for group in batch.groups]

    def _mixed(self, batch: Batch, group: Group, step: Step) -> View:
        n_partners = int(step.rng.integers(1, self.max_partners, endpoint=True))
        sources = beside(batch.audio, draw_sources(step.rng, group.size, n_partners, self.allow_self))
        return View(group, mix(batch.audio[group.rows], sources), Union(sources))
