"""A recipe: one row of a paper's table, or one sweep."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from desed_plugins.errors import UserError
from desed_plugins.experiments import shipped
from desed_plugins.settings import Settings, read_yaml, typed

METRICS = ("psds1", "psds2")
MAX_VARIANTS = 1000

Variant = Mapping[str, Any]
"""A value for each key of a sweep."""
Seed = Annotated[int, Field(ge=0, lt=2**32)]
HostName = Literal["embedded", "dcase2021", "dcase2022", "fdy_sed"]


class Reported(Settings):
    psds1: float = Field(ge=0, le=1)
    psds2: float = Field(ge=0, le=1)
    marks: tuple[str, str] = ("", "")
    """Of the paper's t-tests."""


class Recipe(Settings):
    name: str
    folder: Path = Field(exclude=True)
    """Its file's, in which its own config is looked for."""
    title: str
    paper: str | None = None
    host: HostName = "embedded"
    config: str
    plugins: tuple[str, ...] = ()
    set: dict[str, Any] = Field(default_factory=dict)
    """By `section.key` of the config, or by `plugin.option`."""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """The same keys, or `plugins`. Each combination of values is a variant."""
    exclude: tuple[dict[str, Any], ...] = ()
    average: bool = False
    """Whether the variants make one ensemble."""
    seeds: tuple[Seed, ...] = Field(min_length=1)
    test_sets: tuple[str, ...] = ()
    allow_leak: bool = False
    """Whether to train on the few clips that are in its test sets too, as a published figure did."""
    tested_model: Literal["student", "teacher"] = "student"
    tested_epoch: Literal["best", "last"] = "best"
    reconstruction: bool = False
    reported: dict[str, Reported] = Field(default_factory=dict)
    """By test set."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (n_variants := math.prod(map(len, self.sweep.values()))) > MAX_VARIANTS:
            raise ValueError(f"the sweep has {n_variants} variants; the limit is {MAX_VARIANTS}.")
        if len(self.variants()) != n_variants - len(self.exclude) or not self.variants():
            raise ValueError("each entry of exclude must be one variant of the sweep, and one must be left.")
        if self.reported and self.sweep and not self.average:
            raise ValueError("a sweep has many results, so it cannot have one that is reported.")
        return self

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set() if self.reported else {"reported"})

    def variants(self, fixed: Variant | None = None) -> list[Variant]:
        """A swept key that is `fixed` takes only that value."""
        sweep = self.sweep | {key: [value] for key, value in (fixed or {}).items() if key in self.sweep}
        every = (dict(zip(sweep, values, strict=True)) for values in product(*sweep.values()))
        return [variant for variant in every if variant not in self.exclude]


def load_recipe(name: str) -> Recipe:
    """A shipped one by its name, or the user's by its path."""
    path = shipped.find(name, shipped.RECIPES)
    if path.stem in shipped.names_in(shipped.RECIPES) and path.resolve().parent != shipped.RECIPES.resolve():
        raise UserError(
            f"{path} has the name of a shipped recipe, whose results it would pass for. Rename it."
        )
    return Recipe.parse(read_yaml(path) | {"name": path.stem, "folder": path.parent}, where=name)


def load_recipes(patterns: Sequence[str] = ("*",)) -> list[Recipe]:
    shipped_names = shipped.names_in(shipped.RECIPES)
    matches = ([name for name in shipped_names if fnmatchcase(name, it)] or [it] for it in patterns)
    recipes: dict[str, Recipe] = {}
    for recipe in (load_recipe(name) for names in matches for name in names):
        if recipes.setdefault(recipe.name, recipe) != recipe:
            raise UserError(f"Two recipes are named {recipe.name}. Rename one.")
    return list(recipes.values())


def describe(variant: Variant) -> str:
    return " ".join(f"{key.rpartition('.')[2]}={typed(value) or 'none'}" for key, value in variant.items())
