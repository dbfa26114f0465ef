"""The `recipe` commands, and `check`."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from desed_plugins.errors import EXIT_CODE, UserError

app = typer.Typer(
    help="List, run and report the papers' experiments.", no_args_is_help=True, rich_markup_mode=None
)

MAX_SEEDS = 1000
NAME_HELP = "A shipped recipe's name, or the path of your own YAML file."
Runs = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The --out of `recipe run`.")]


@app.command("list")
def list_recipes(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """List the shipped recipes, with the figures that were reported."""
    from desed_plugins.experiments.recipes.recipe import load_recipes

    if as_json:
        print(json.dumps([recipe.as_json() for recipe in load_recipes()], indent=2))
    else:
        from desed_plugins.cli.recipe_printing import print_recipes

        print_recipes(load_recipes())


@app.command()
def show(name: Annotated[str, typer.Argument(help=NAME_HELP)]) -> None:
    """Print a recipe, and the settings that it shares with others."""
    from desed_plugins.cli.recipe_printing import print_recipe

    print_recipe(name)


@app.command()
def run(
    names: Annotated[list[str], typer.Argument(help=f"{NAME_HELP} Several, or a pattern such as 'rct*'.")],
    data: Annotated[Path, typer.Option(help="A config for any host. Only its data and classes are taken.")],
    out: Annotated[Path, typer.Option(help="The same folder serves any number of recipes.")] = Path("runs"),
    checkout: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            file_okay=False,
            help="A clone of the host. Repeatable. Default: the embedded trainer.",
        ),
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="1,2,5-9", help="Default: the recipe's.")] = None,
    settings: Annotated[
        str | None, typer.Option(help="A shipped config or your own YAML file, laid over the recipe's.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="A config's section.key, or plugin.option. Repeatable."
        ),
    ] = None,
    convention: Annotated[
        Literal["psds_eval-0.3", "psds_eval-0.5"] | None, typer.Option(help="Default: the paper's.")
    ] = None,
    fast: Annotated[bool, typer.Option(help="Add the plugin fast.")] = True,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=256, help="Runs at a time. Default: one a GPU.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Queue the runs on a SLURM cluster.")] = False,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Such as partition=gpu, or time=MINUTES. Repeatable."),
    ] = None,
) -> None:
    """Train and test every seed and variant. What is finished is skipped, and what was killed goes on."""
    from desed_plugins.experiments.recipes.recipe import load_recipes
    from desed_plugins.settings import parse_assignments

    if (sbatch and not slurm) or (jobs and slurm):
        raise UserError(
            "--sbatch goes with --slurm, and --jobs without it. A cluster takes --sbatch array_parallelism=N."
        )
    recipes, chosen_seeds = load_recipes(names), _seeds(seeds)
    parameters = parse_assignments(sbatch or ()) if slurm else None

    from desed_plugins.experiments.recipes.plan import Choices
    from desed_plugins.experiments.recipes.running import run_recipes

    choices = Choices(
        tuple(checkout or ()), chosen_seeds, settings, parse_assignments(assignments or ()), convention, fast
    )
    if not run_recipes(recipes, data, out, choices, jobs, parameters):
        raise typer.Exit(1)


@app.command()
def report(
    runs: Runs = Path("runs"),
    out: Annotated[
        Path | None, typer.Option(help="A new or empty folder. Default: a new one in RUNS.")
    ] = None,
) -> None:
    """Write the papers' tables and figures as Markdown, LaTeX and HTML."""
    from desed_plugins.experiments.report.writing import write_report

    for path in sorted(write_report(runs, out).glob("report.*")):
        print(path)


def check(
    runs: Runs,
    recipe: Annotated[str, typer.Option(help=NAME_HELP)],
    junit: Annotated[Path | None, typer.Option(metavar="XML", help="Default: RUNS/check-NAME.xml.")] = None,
) -> None:
    """Compare a recipe's PSDS with the reported one.

    It exits with 1 if that is lower than chance explains, and with 2 if the two cannot be compared.
    """
    from desed_plugins.experiments.recipes import gate
    from desed_plugins.experiments.recipes.recipe import load_recipe

    verdicts = gate.check(runs, loaded := load_recipe(recipe))
    for verdict in verdicts:
        print(f"{verdict.outcome.upper()} {verdict.name}: {verdict.message}")
    gate.write_junit(verdicts, loaded.name, junit or runs / f"check-{loaded.name}.xml")
    outcomes = {verdict.outcome for verdict in verdicts}
    raise typer.Exit(EXIT_CODE if "error" in outcomes else int("failure" in outcomes))


def _seeds(text: str | None) -> tuple[int, ...]:
    seeds: list[int] = []
    for item in text.split(",") if text is not None else ():
        match = re.fullmatch(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*", item)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MAX_SEEDS - len(seeds):
            raise UserError(f"--seeds {text}: expected up to {MAX_SEEDS} whole numbers, such as 1,2,5-9.")
        seeds += span
    return tuple(seeds)
