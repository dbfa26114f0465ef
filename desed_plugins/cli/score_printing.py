"""A score report for the terminal."""

import shlex
import sys
from collections.abc import Mapping

from rich import box
from rich.table import Column, Table

from desed_plugins.cli.console import console
from desed_plugins.scoring.figures import Figure
from desed_plugins.scoring.report import Report
from desed_plugins.settings import typed


def print_report(report: Report, per_class: bool) -> None:
    _print_whole(_overview(report))
    if per_class:
        _print_whole(_classes(report))
    lacking = f" ({len(report.lacking_clips)} more lack scores)" if report.lacking_clips else ""
    print(f"{report.n_clips} clips{lacking}, {len(report.classes)} classes.")
    if report.engine == "psds_eval":
        print("PSDS was computed by psds_eval.")
    if report.bootstrap:
        print(
            "In brackets: {confidence:.0%} intervals from {resamples} resamples of the clips.".format(
                **report.bootstrap
            )
        )
    if "collar_f1" not in report.figures:
        print("For F1, choose one of the tables with --threshold.")
    if done := report.post_processing:
        print(f"Post-processed by {', '.join(done['options'])}.")
        if flags := _tuned_flags(done["tuned"]):
            print(f"Tuned{' ON THE SCORED CLIPS' if done['tuned_on_test_clips'] else ''}: {flags}")


def _overview(report: Report) -> Table:
    systems = {"value": (report.figures, "")}
    if report.against:
        systems |= {"against": (report.against, ""), "difference": (report.differences, "+")}
    table = Table(
        "figure", *(Column(name, justify="right") for name in systems), "convention", box=box.SIMPLE_HEAD
    )
    for name, figure in report.figures.items():
        cells = (_cell(figures.get(name), sign) for figures, sign in systems.values())
        title = _title(name)
        if name == "psds":
            settings = (
                f"{key} {value:g}" for key, value in figure.settings.items() if key != "operating_points"
            )
            table.caption = f"PSDS: {', '.join(settings)}"
        table.add_row(title, *cells, figure.convention)
    return table


def _classes(report: Report) -> Table:
    figures = report.figures
    columns = (Column(f"{_title(name)}\n{it.convention}", justify="right") for name, it in figures.items())
    table = Table("class", *columns, box=box.SIMPLE_HEAD)
    for name in report.classes:
        table.add_row(
            name, *(f"{it.per_class[name]:.4f}" if name in it.per_class else "" for it in figures.values())
        )
    return table


def _print_whole(table: Table) -> None:
    """At its own width: squeezed into a narrow terminal, it would lose digits."""
    table.width = console.measure(table, options=console.options.update_width(sys.maxsize)).maximum
    console.print(table, crop=False)


def _cell(figure: Figure | None, sign: str) -> str:
    if figure is None:
        return ""
    interval = " [{:{sign}.4f}, {:{sign}.4f}]".format(*figure.interval, sign=sign) if figure.interval else ""
    return f"{figure.value:{sign}.4f}{interval}"


def _title(name: str) -> str:
    return name.replace("_f1", " F1") if name.endswith("_f1") else name.upper()


def _tuned_flags(tuned: Mapping[str, Mapping[str, object]]) -> str:
    """The flags that give the same options without tuning."""
    chosen = [
        f"{plugin}.{key}={typed(it)}" for plugin, options in tuned.items() for key, it in options.items()
    ]
    return shlex.join(word for assignment in chosen for word in ("--set", assignment))
