"""The stored results of recipes: a JSON file for each variant, seed and test set."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes.naming import file_name
from desed_plugins.experiments.recipes.recipe import describe
from desed_plugins.files import atomic_path, read_versioned
from desed_plugins.settings import Settings

RESULT_FORMAT = 1
RESULTS = "results"


class SplitFacts(Settings):
    clips: int
    missing: int
    labels: str
    """A digest of which classes each clip holds. Corrections to the times of events do not change it."""


class Result(Settings):
    """It is written when its run is planned, so that a run which never ends is missed."""

    format: int = RESULT_FORMAT
    status: Literal["planned", "failed", "finished"] = "planned"
    error: str | None = None
    recipe: str
    variant: dict[str, Any]
    seed: int
    test_set: str
    setup: str
    """A digest of all that the scores depend on, but the seed."""
    host: str
    changed: dict[str, Any]
    """The settings in which the command departed from the recipe."""
    classes: list[str]
    training_data: dict[str, SplitFacts]
    test_data: SplitFacts
    convention: str
    models: list[str]
    """Their folders, relative to that of all runs."""

    scores: dict[str, float] = Field(default_factory=dict)
    time_s: float = 0
    energy_kwh: float = 0
    energy_estimated: list[str] = Field(default_factory=list)
    """Which of cpu, gpu and ram had no energy counter."""
    interrupted: bool = False
    """Whether time and energy lack some of an attempt that was killed."""
    validation_loss: dict[int, float] = Field(default_factory=dict)
    """The student's on the strong labels, by epoch from 1."""

    @property
    def title(self) -> str:
        words = (self.recipe, describe(self.variant), f"seed {self.seed}", f"on {self.test_set}")
        return " ".join(filter(None, words))

    def path(self, runs: Path) -> Path:
        words = f"seed{self.seed} {self.test_set} {describe(self.variant)}"
        name = file_name(words, [self.variant, self.seed, self.test_set])
        return runs / RESULTS / self.recipe / f"{name}.json"

    def save(self, runs: Path) -> None:
        with atomic_path(self.path(runs)) as scratch:
            scratch.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_results(runs: Path) -> list[Result]:
    results = [_read(path) for path in sorted(runs.glob(f"{RESULTS}/*/[!.]*.json"))]
    for result in results:
        if not result.path(runs).exists():
            raise UserError(
                f"The result of {result.title} was moved or renamed. It belongs in {result.path(runs)}."
            )
    # A copy beside its original is not another run.
    return list({result.path(runs): result for result in results}.values())


def _read(path: Path) -> Result:
    stored = read_versioned(path, RESULT_FORMAT, "Delete it, and `recipe run` writes it again.")
    return Result.parse(stored, where=str(path))
