"""The file in which entrants say what only they know."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from desed_plugins.experiments.submissions.years import rules_of
from desed_plugins.files import check_absent
from desed_plugins.inference.answers import Answers
from desed_plugins.settings import Settings, read_yaml, write_yaml


class Author(Settings):
    firstname: str | None = None
    lastname: str | None = None
    email: str | None = None
    corresponding: bool = False
    affiliation: str | dict[str, str | None] | None = None


class System(Answers):
    name: str | None = None
    abbreviation: str | None = None
    runs: tuple[Path, ...] = Field(min_length=1)
    source_code: str | None = None
    model: Literal["student", "teacher"] = "student"
    metadata: dict[str, Any] = Field(default_factory=dict)
    """Laid over what is filled in."""


class Baseline(Answers):
    """A run of the official baseline on the same hardware, whose energy the organisers divide by."""

    run: Path


class Entry(Settings):
    year: int
    label: str | None = None
    """Author_Affiliation"""
    task: Literal["task4", "task4a"] = "task4"
    report: Path | None = None
    audio: Path | None = None
    baseline: Baseline | None = None
    authors: tuple[Author, ...] = ()
    systems: tuple[System, ...] = Field(min_length=1)

    @field_validator("baseline", mode="before")
    @classmethod
    def _run_alone(cls, baseline: Any) -> Any:
        return {"run": baseline} if isinstance(baseline, str) else baseline

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_yaml(path), str(path))

    def label_of(self, system: int) -> str:
        """Systems count from 1."""
        return f"{self.label}_{self.task}_{system}"


def write_blank_entry(path: Path, year: int, runs: Sequence[Path], audio: Path | None) -> None:
    rules_of(year)
    check_absent(path)
    system = {"name": None, "abbreviation": None, "source_code": None}
    blank = {"year": year, "label": None, "report": None, "audio": audio and str(audio.absolute())} | {
        "baseline": None,
        "authors": [Author(corresponding=True).model_dump()],
        "systems": [system | {"runs": [str(run.absolute()) for run in runs]}],
    }
    write_yaml(blank, path)
