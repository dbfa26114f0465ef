"""Recipes for the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table

from desed_plugins.cli.console import console
from desed_plugins.experiments import shipped
from desed_plugins.experiments.recipes.recipe import Recipe, load_recipe
from desed_plugins.files import read_text
from desed_plugins.settings import as_yaml


def print_recipes(recipes: Sequence[Recipe]) -> None:
    names = Column("name", no_wrap=True)
    table = Table(names, "what", "runs", Column("reported PSDS1 / PSDS2", no_wrap=True), box=box.SIMPLE_HEAD)
    for recipe in recipes:
        table.add_row(
            recipe.name,
            recipe.title + " ‡" * recipe.reconstruction,
            str(len(recipe.variants()) * len(recipe.seeds)),
            "\n".join(f"{it.psds1:.3f} / {it.psds2:.3f} {name}" for name, it in recipe.reported.items()),
        )
    console.print(table)
    print("‡ A reconstruction: the paper leaves details open. DESED's figures are reported, not reproduced.")


def print_recipe(name: str) -> None:
    """As two YAML documents, so that each can be copied."""
    recipe = load_recipe(name)
    config = shipped.read_config(recipe.config, recipe.folder)
    print(read_text(shipped.find(name, shipped.RECIPES)).rstrip())
    print(
        "---\n# Its config. Options under `plugins:` apply to those that are on. The rest is as in `train`."
    )
    print(as_yaml(config), end="")
