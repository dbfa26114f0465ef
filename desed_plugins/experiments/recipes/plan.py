"""From recipes to the models that they train and the results that they give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError, listed
from desed_plugins.experiments import shipped
from desed_plugins.experiments.recipes.data_set import DataSet, Part, chosen_test_sets
from desed_plugins.experiments.recipes.hosts import Runner, find_runner
from desed_plugins.experiments.recipes.naming import digest_of, file_name
from desed_plugins.experiments.recipes.papers import load_paper
from desed_plugins.experiments.recipes.recipe import Recipe, describe
from desed_plugins.experiments.recipes.results import Result
from desed_plugins.experiments.recipes.setups import Setup, set_up
from desed_plugins.messages import say
from desed_plugins.scoring.conventions import Convention
from desed_plugins.settings import overlaid

MODELS = "models"


@dataclass(frozen=True)
class Choices:
    """What the command adds to every recipe."""

    checkouts: tuple[Path, ...] = ()
    seeds: tuple[int, ...] = ()
    settings: str | None = None
    assignments: Mapping[str, Any] = field(default_factory=dict)
    convention: str | None = None
    fast: bool = True

    @property
    def changed(self) -> dict[str, Any]:
        return ({"settings": self.settings} if self.settings else {}) | dict(self.assignments)


@dataclass(frozen=True)
class Model:
    """Recipes that train the same model share it."""

    setup: Setup
    seed: int
    first_test: Part
    """A real host tests at the end of its training, whether or not anyone asks."""

    @property
    def name(self) -> str:
        words = f"seed{self.seed} {' '.join(self.setup.plugins) or 'baseline'}"
        return f"{MODELS}/{file_name(words, [self.setup.identity, self.seed])}"


@dataclass(frozen=True)
class Evaluation:
    result: Result
    recipe: Recipe
    models: tuple[Model, ...]
    """Several are averaged."""
    test: Part


@dataclass(frozen=True)
class Job:
    """What one device does: it trains a model, or finds an ensemble's trained, and then evaluates."""

    title: str
    runs: Path
    model: Model | None
    evaluations: list[Evaluation]


def plan(recipes: Sequence[Recipe], data: DataSet, choices: Choices) -> list[Evaluation]:
    """Every mistake in a recipe or a choice is found here, before any training."""
    runner = cache(lambda host: find_runner(host, choices.checkouts))
    # Cached, so that clips which many recipes leave out or keep are named once.
    tested_on, evaluations = cache(data.tested_on), list[Evaluation]()
    for recipe in recipes:
        own = tested_on(tuple(chosen_test_sets(data.test_sets, recipe.test_sets)), recipe.allow_leak)
        evaluations += _evaluations(recipe, runner(recipe.host), own, choices)
    return evaluations


def jobs_for(evaluations: Sequence[Evaluation], runs: Path) -> tuple[list[Job], list[Job]]:
    """Those that train, seed by seed so that early results compare, and the ensembles that wait for them."""
    training: dict[str, Job] = {}
    ensembles = []
    for evaluation in sorted(evaluations, key=lambda it: it.result.seed):
        result, (first, *others) = evaluation.result, evaluation.models
        for number, model in enumerate(evaluation.models, 1):
            words = (result.recipe, f"member {number}" if others else describe(result.variant))
            title = " ".join(filter(None, [*words, f"seed {model.seed}"]))
            training.setdefault(model.name, Job(title, runs, model, []))
        if others:
            ensembles.append(Job(result.title, runs, None, [evaluation]))
        else:
            training[first.name].evaluations.append(evaluation)
    return list(training.values()), ensembles


def _evaluations(recipe: Recipe, runner: Runner, data: DataSet, choices: Choices) -> Iterator[Evaluation]:
    paper = load_paper(recipe.paper) if recipe.paper else None
    convention = choices.convention or (paper.convention if paper else Convention.PSDS_EVAL_05.value)
    test_sets = chosen_test_sets(data.test_sets, recipe.test_sets)
    if lacking := [name for name in recipe.test_sets if name not in test_sets]:
        say(f"{recipe.name} is tested on {listed(test_sets)}. The data has no {listed(lacking)}.")
    config = shipped.read_config(recipe.config, recipe.folder)
    if choices.settings:
        config = overlaid(config, shipped.read_config(choices.settings))
    if not (variants := recipe.variants(choices.assignments)):
        raise UserError(f"{recipe.name} excludes the variant that --set asks for.")
    setups = [
        set_up(recipe, config, {**choices.assignments, **it}, runner, data, choices.fast) for it in variants
    ]
    groups = (
        [({}, setups)]
        if recipe.average
        else [(it, [setup]) for it, setup in zip(variants, setups, strict=True)]
    )

    for variant, members in groups:
        for name in test_sets:
            test = data.test_sets[name]
            how = [recipe.tested_model, recipe.tested_epoch, convention, test.identity]
            for seed in dict.fromkeys(choices.seeds or recipe.seeds):
                models = tuple(Model(setup, seed, test) for setup in members)
                result = Result(
                    recipe=recipe.name,
                    variant=dict(variant),
                    seed=seed,
                    test_set=name,
                    setup=digest_of([[[it.identity, it.editors] for it in members], how]),
                    host=runner.title,
                    changed={key: it for key, it in choices.changed.items() if key not in variant},
                    classes=data.classes,
                    training_data=data.training.facts,
                    test_data=test.facts["test"],
                    convention=convention,
                    models=[model.name for model in models],
                )
                yield Evaluation(result, recipe, models, test)
