"""What the augmentations that act in some steps only share."""

from pydantic import Field

from desed_plugins.core.plugin import Plugin
from desed_plugins.core.step import Step


class Occasional(Plugin):
    probability: float = Field(0.75, gt=0, le=1, description="The chance that it acts in a step.")

    def draws_its_turn(self, step: Step) -> bool:
        return step.rng.random() < self.probability
