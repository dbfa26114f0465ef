"""`desed-plugins recipe run` as a function."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError, listed
from desed_plugins.exits import resumption
from desed_plugins.experiments.recipes.data_set import read_data_set
from desed_plugins.experiments.recipes.local import run_here
from desed_plugins.experiments.recipes.plan import Choices, Evaluation, jobs_for, plan
from desed_plugins.experiments.recipes.recipe import Recipe
from desed_plugins.experiments.recipes.results import Result, read_results
from desed_plugins.experiments.recipes.slurm import LOGS, Cluster
from desed_plugins.experiments.recipes.steps import Training
from desed_plugins.messages import say


def run_recipes(
    recipes: Sequence[Recipe],
    data: Path,
    runs: Path,
    choices: Choices,
    n_at_once: int | None = None,
    slurm: Mapping[str, Any] | None = None,
) -> bool:
    """Whether nothing failed. With `slurm`, it returns once the jobs are queued."""
    runs = runs.resolve()
    cluster = None if slurm is None else Cluster(runs, slurm)
    planned = plan(recipes, read_data_set(data, [recipe.test_sets for recipe in recipes]), choices)
    pending = _still_to_do(planned, runs)
    training, ensembles = jobs_for(pending, runs)
    training = [
        it for it in training if it.evaluations or not (it.model and Training(runs, it.model).is_done)
    ]
    say(f"{len(planned) - len(pending)} of {len(planned)} results are finished already, in {runs}")

    if cluster:
        if arrays := cluster.submit([training, ensembles]):
            say(
                f"Queued {len(training) + len(ensembles)} jobs as {listed(arrays)}. Their logs: {runs / LOGS}"
            )
        return True
    resumption.flags = ""
    if failed := run_here([training, ensembles], n_at_once):
        say(f"Failed: {listed([it.title for it in failed])}. The same command tries them again.")
    return not failed


def _still_to_do(planned: Sequence[Evaluation], runs: Path) -> list[Evaluation]:
    """Marks those as planned, in place of any unfinished plan with other settings."""

    def row(result: Result) -> tuple[Any, ...]:
        return result.recipe, str(result.variant), result.test_set

    setups, stored = {row(it.result): it.result.setup for it in planned}, read_results(runs)
    outdated = [result for result in stored if setups.get(row(result), result.setup) != result.setup]
    if clashes := sorted({result.recipe for result in outdated if result.status == "finished"}):
        raise UserError(
            f"{runs} holds results of {listed(clashes)} with other data, settings or host code, and nothing "
            "is overwritten. Give another --out."
        )
    finished = {result.path(runs) for result in stored if result.status == "finished"}
    pending = [it for it in planned if it.result.path(runs) not in finished]
    try:
        for result in outdated:
            result.path(runs).unlink()
        for evaluation in pending:
            evaluation.result.save(runs)
    except OSError as error:
        raise UserError(f"Cannot write to {runs}: {error.strerror}.") from None
    return pending
