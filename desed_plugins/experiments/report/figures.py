"""The papers' figures: PSDS along a sweep, and the validation loss by epoch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from desed_plugins.experiments.recipes.papers import Figure
from desed_plugins.experiments.recipes.recipe import METRICS, describe
from desed_plugins.experiments.recipes.results import Result
from desed_plugins.experiments.report.tables import are_alike
from desed_plugins.plotting import plain_text

FORMATS = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
Point = tuple[str, float, float]
"""The name of its line, x and y. Seeds give several for one x."""


@dataclass(frozen=True)
class Picture:
    title: str
    name: str
    """Of its files. It has no character that a format would escape."""
    caption: str
    content: dict[str, bytes]
    """By format."""


def draw(figure: Figure, results: Sequence[Result], baseline: Sequence[Result]) -> Picture | None:
    """None if the results have nothing for it."""
    panels = _sweep(figure.x, results, baseline) if figure.x else _losses(results)
    if not any(panels.values()):
        return None
    with plain_text(), matplotlib.rc_context({"svg.hashsalt": ""}):
        canvas = Canvas(figsize=(4.2 * len(panels) + 2.5, 3.4), layout="constrained")
        for axes, (name, points) in zip(
            canvas.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
        ):
            lines = _plot(axes, points, as_band=not figure.x)
            axes.set(xlabel=figure.x or "Epoch", ylabel=name)
        # A space, since matplotlib hides names that start with an underscore.
        canvas.legend(
            lines.values(), [f" {name}" for name in lines], loc="outside right center", frameon=False
        )
        content = {}
        for suffix, metadata in FORMATS.items():
            canvas.savefig(buffer := BytesIO(), format=suffix, metadata=metadata)
            content[suffix] = buffer.getvalue()
    return Picture(
        figure.title, figure.recipe.replace("_", "-"), "Mean and standard deviation over the seeds.", content
    )


def _sweep(key: str, results: Sequence[Result], baseline: Sequence[Result]) -> dict[str, list[Point]]:
    """The gain over `baseline` where that has comparable scores above 0, and else the scores themselves."""
    panels, test_sets = {}, {result.test_set for result in results}
    is_comparable = all(
        are_alike(it for it in (*results, *baseline) if it.test_set == name) for name in test_sets
    )
    for metric in METRICS:
        scores = pd.Series([it.scores[metric] for it in baseline], [it.test_set for it in baseline], float)
        usual = scores.groupby(level=0).mean().reindex(list(test_sets))
        is_gain = is_comparable and (usual > 0).all()
        panels[f"{metric.upper()}{', gain over the baseline (%)' * bool(is_gain)}"] = [
            (
                _line(it, key, len(test_sets) > 1),
                it.variant[key],
                100 * (it.scores[metric] / usual[it.test_set] - 1) if is_gain else it.scores[metric],
            )
            for it in results
        ]
    return panels


def _line(result: Result, x_key: str, has_several_sets: bool) -> str:
    others = describe({key: value for key, value in result.variant.items() if key != x_key})
    return f"{others} {result.test_set}".strip() if has_several_sets or not others else others


def _losses(results: Sequence[Result]) -> dict[str, list[Point]]:
    curves = {(describe(it.variant), it.seed): it.validation_loss for it in results}
    return {
        "Cross-entropy": [(line, *point) for (line, _), curve in curves.items() for point in curve.items()]
    }


def _plot(axes: Axes, points: Iterable[Point], as_band: bool) -> dict[str, Line2D]:
    table, lines = pd.DataFrame(points, columns=["line", "x", "y"]), {}
    for name, rows in table.groupby("line"):
        mean, spread = (rows.groupby("x").y.agg(it).fillna(0) for it in ("mean", "std"))
        (line,) = axes.plot(mean.index, mean, marker="." if as_band else "o", markersize=4)
        if as_band:
            axes.fill_between(
                mean.index, mean - spread, mean + spread, color=line.get_color(), alpha=0.2, linewidth=0
            )
        else:
            axes.errorbar(mean.index, mean, spread, fmt="none", ecolor=line.get_color(), capsize=3)
        lines[str(name)] = line
    axes.xaxis.set_major_locator(MaxNLocator(integer=pd.api.types.is_integer_dtype(table.x)))
    axes.grid(alpha=0.3)
    return lines
