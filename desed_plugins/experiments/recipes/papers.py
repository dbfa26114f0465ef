"""What holds for all recipes of a paper: its data, scorer and spread, and its tables and figures."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

from pydantic import Field, PositiveFloat

from desed_plugins.errors import UserError, suggest
from desed_plugins.experiments import shipped
from desed_plugins.experiments.recipes.recipe import Reported
from desed_plugins.experiments.recipes.results import Result
from desed_plugins.settings import Settings, read_yaml

CATALOGUE = shipped.RECIPES / "papers" / "catalogue.yaml"
# Clips keep vanishing from YouTube, so nobody has all of DESED's.
LEAST_TRAINING_SHARE = 0.8


class KnownSplit(Settings):
    clips: int
    labels: str | None = None
    """See `SplitFacts.labels`."""


class KnownData(Settings):
    """Enough to tell whether a run used the paper's data."""

    name: str
    classes: tuple[str, ...]
    training: dict[str, int]
    test_sets: dict[str, KnownSplit]
    """One that was never released is not among them."""

    def differences(self, result: Result, test_set: str) -> list[str]:
        """Why the result cannot be set against a figure that was reported for this test set."""
        if (known := self.test_sets.get(test_set)) is None:
            return [f"The {test_set} set was never released, so a rebuilt one is another set."]
        if sorted(result.classes) != sorted(self.classes):
            return [f"Its classes are not those of {self.name}."]
        found, tested = [], result.test_data
        if tested.missing:
            found.append(f"Its test set {result.test_set} lacks {tested.missing} clips.")
        elif tested.clips != known.clips:
            found.append(
                f"Its test set {result.test_set} has {tested.clips} clips, and {test_set} {known.clips}."
            )
        elif known.labels not in (None, tested.labels):
            found.append(f"Its test set {result.test_set} has other clips or labels than {test_set}.")
        for name, usual in self.training.items():
            n_clips = facts.clips if (facts := result.training_data.get(name)) else 0
            if not LEAST_TRAINING_SHARE * usual <= n_clips <= usual:
                found.append(f"It was trained on {n_clips} {name} clips, and {self.name} has {usual}.")
        return found


class Table(Settings):
    title: str
    rows: dict[str, str]
    """Each row's label, and its recipe."""
    against: tuple[str, ...] = Field((), max_length=2)
    """The recipes that each row is t-tested against."""
    quoted: dict[str, dict[str, Reported]] = Field(default_factory=dict)
    """Other people's systems."""


class Figure(Settings):
    title: str
    recipe: str
    x: str | None = None
    """The swept key that PSDS is drawn against. Without it, the validation loss is drawn by epoch."""
    against: str | None = None
    """The recipe over which the gain is drawn."""


class Paper(Settings):
    title: str
    data: KnownData
    convention: Literal["psds_eval-0.3", "psds_eval-0.5"]
    deviation: dict[str, PositiveFloat]
    """The standard deviation of one run, for each metric."""
    tables: tuple[Table, ...]
    figures: tuple[Figure, ...] = ()

    def differences(self, result: Result, test_set: str) -> list[str]:
        """Why the result cannot be set against a figure that the paper reports for this test set."""
        found = self.data.differences(result, test_set)
        if result.convention != self.convention:
            found.append(f"It was scored as {result.convention} does, and the paper as {self.convention}.")
        return found

    def nearest(self, results: Sequence[Result], test_set: str) -> Result:
        """A test set is known by its clips, whatever the user has named it."""
        return min(results, key=lambda it: (len(self.differences(it, test_set)), it.test_set != test_set))


@cache
def load_papers() -> dict[str, Paper]:
    return {name: Paper.parse(paper, where=name) for name, paper in read_yaml(CATALOGUE).items()}


def load_paper(name: str) -> Paper:
    if name not in load_papers():
        raise UserError(f"There is no paper '{name}'. {suggest(name, load_papers())}")
    return load_papers()[name]
