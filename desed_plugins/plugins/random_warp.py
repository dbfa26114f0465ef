from pydantic import Field, field_validator

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.registry import WARPS
from desed_plugins.core.step import Step
from desed_plugins.core.views import View
from desed_plugins.plugins.warps import Draw


class RandomWarp(Plugin):
    """A view in which each group is warped by a method and a magnitude drawn at random."""

    stage = Stage.WARP

    methods: tuple[str, ...] = Field(
        ("time_shift", "time_mask", "pitch_shift"),
        min_length=1,
        description="Warps to draw from. Also built in: frequency_mask, filter_augment.",
    )
    d_max: int = Field(5, ge=1, le=9, description="Magnitudes are drawn from 1 to this.")
    max_chained: int = Field(1, ge=1, description="Each group gets from 1 to this many different methods.")
    pitch_up_probability: float = Field(
        0.5, ge=0, le=1, description="Odds of a shift upwards. The released code has 0.31."
    )

    @field_validator("methods")
    @classmethod
    def _installed(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        for name in methods:
            WARPS.load(name)
        return methods

    @hookimpl
    def make_views(self, batch: Batch, step: Step) -> list[View]:
        return [self.warped(View.of(batch, group), step)[0] for group in batch.groups]

    def warped(self, view: View, step: Step) -> tuple[View, dict[str, int]]:
        """With the methods that were drawn, and the magnitude of each."""
        n_methods = step.rng.integers(1, min(self.max_chained, len(self.methods)), endpoint=True)
        magnitudes = {}
        for name in map(str, step.rng.choice(self.methods, n_methods, replace=False)):
            magnitudes[name] = int(step.rng.integers(1, self.d_max, endpoint=True))
            draw = Draw(magnitudes[name], step.rng, step.host.geometry, self.pitch_up_probability)
            view = WARPS.load(name)(view, draw)
        return view, magnitudes
