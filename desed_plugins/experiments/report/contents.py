"""Which tables and figures the stored results fill."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from desed_plugins.experiments.recipes import papers
from desed_plugins.experiments.recipes.recipe import describe, load_recipe
from desed_plugins.experiments.recipes.results import Result
from desed_plugins.experiments.report.figures import Picture, draw
from desed_plugins.experiments.report.tables import Row, Table, build_table

ByRecipe = Mapping[str, list[Result]]


@dataclass(frozen=True)
class Chapter:
    title: str
    tables: list[Table]
    pictures: list[Picture]


def chapters(results: Sequence[Result]) -> list[Chapter]:
    """One for each paper that has results, and one for the sweeps' numbers and the user's own recipes."""
    by_recipe, tabled = defaultdict(list), set()
    for result in results:
        by_recipe[result.recipe].append(result)
    found = []
    for paper in papers.load_papers().values():
        filled = [table for table in paper.tables if by_recipe.keys() & table.rows.values()]
        tabled |= {recipe for table in filled for recipe in table.rows.values()}
        pictures = [
            draw(it, _finished(by_recipe, it.recipe), _finished(by_recipe, it.against))
            for it in paper.figures
            if it.recipe in by_recipe
        ]
        tables = [_papers_table(table, paper, by_recipe) for table in filled]
        found.append(Chapter(paper.title, tables, list(filter(None, pictures))))
    others = [_variants_table(name, it) for name, it in by_recipe.items() if name not in tabled]
    return [
        it for it in (*found, Chapter("Sweeps and other recipes", others, [])) if it.tables or it.pictures
    ]


def _finished(by_recipe: ByRecipe, recipe: str | None) -> list[Result]:
    return Row("", by_recipe.get(recipe or "", ())).finished()


def _papers_table(table: papers.Table, paper: papers.Paper, by_recipe: ByRecipe) -> Table:
    rows = {}
    for label, name in table.rows.items():
        recipe = load_recipe(name)
        rows[name] = Row(label, by_recipe.get(name, ()), recipe.reported, recipe.reconstruction)
    quoted = [Row(label, reported=figures) for label, figures in table.quoted.items()]
    return build_table(table.title, [*rows.values(), *quoted], [rows[name] for name in table.against], paper)


def _variants_table(recipe: str, results: Sequence[Result]) -> Table:
    by_variant = defaultdict(list)
    for result in sorted(results, key=_variant_order):
        by_variant[describe(result.variant) or recipe].append(result)
    return build_table(recipe, [Row(label, it) for label, it in by_variant.items()])


def _variant_order(result: Result) -> list[tuple[float, str]]:
    """Numbers as numbers."""
    return [(it, "") if isinstance(it, int | float) else (0, str(it)) for it in result.variant.values()]
