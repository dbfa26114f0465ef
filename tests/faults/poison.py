"""A plugin that spoils one thing in the last step of the second epoch."""

import math

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.views import View

ENTRY_POINT = "[desed_plugins.plugins]\npoison = tests.faults.poison:Poison\n"


class Poison(Plugin):
    stage = Stage.BACKGROUND

    spoils: str

    def _factor(self, what, step):
        is_due = (step.progress.epoch, step.progress.batch_index) == (1, 3)
        return math.nan if is_due and what == self.spoils else 1

    @hookimpl
    def edit_audio(self, batch, step):
        batch.audio *= self._factor("audio", step)
        batch.labels *= self._factor("labels", step)

    @hookimpl
    def make_views(self, batch, step):
        view = View.of(batch, batch.groups[0])
        return [view.with_audio(view.audio * self._factor("view", step))]

    @hookimpl
    def edit_features(self, batch, step):
        batch.features *= self._factor("features", step)

    @hookimpl
    def extra_losses(self, outputs, step):
        level = outputs.student.clips.mean()
        level.register_hook(lambda gradient: gradient * self._factor("gradient", step))
        return {"level": level + self._factor("loss", step)}
