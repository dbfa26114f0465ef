"""Tables as plain text in cells. Only the templates know a format, and they escape every cell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean

from desed_plugins.errors import listed
from desed_plugins.experiments.recipes.papers import Paper
from desed_plugins.experiments.recipes.recipe import METRICS, Reported
from desed_plugins.experiments.recipes.results import Result
from desed_plugins.experiments.recipes.statistics import SIGNIFICANCE, deviation, is_better
from desed_plugins.settings import typed

MARKS = "*†"
ABSENT = "\N{EN DASH}"


@dataclass(frozen=True)
class Row:
    label: str
    results: Sequence[Result] = ()
    reported: Mapping[str, Reported] = field(default_factory=dict)
    is_reconstruction: bool = False

    def finished(self, test_set: str | None = None) -> list[Result]:
        return [it for it in self.results if it.status == "finished" and test_set in (None, it.test_set)]

    def scores(self, test_set: str, metric: str) -> list[float]:
        return [result.scores[metric] for result in self.finished(test_set)]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[tuple[str, str]]
    """Each column's group, such as a test set, and its own name."""
    rows: list[list[str]]
    notes: list[str]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each group of columns, with how many it spans."""
        return [(name, len(list(columns))) for name, columns in groupby(group for group, _ in self.header)]


def build_table(
    title: str, rows: Sequence[Row], against: Sequence[Row] = (), paper: Paper | None = None
) -> Table:
    ours = dict.fromkeys(result.test_set for row in rows for result in row.finished())
    theirs = dict.fromkeys(name for row in rows for name in row.reported)
    columns = {("", "System"): [row.label + " ‡" * row.is_reconstruction for row in rows]}
    for test_set in (*(name for name in theirs if name in ours), *ours, *theirs):
        for metric in METRICS:
            name = metric.upper()
            if test_set in ours:
                columns[test_set, name] = [_ours(row, test_set, metric, against) for row in rows]
            if test_set in theirs:
                columns[test_set, f"{name} reported"] = [_theirs(row, test_set, metric) for row in rows]
    costs = [_costs(row) for row in rows]
    for place, name in enumerate(("Seeds", "Training", "kWh")):
        columns["", name] = [it[place] for it in costs]
    cells = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(title, list(columns), cells, list(_notes(rows, against, paper)))


def _ours(row: Row, test_set: str, metric: str, against: Sequence[Row]) -> str:
    if not (scores := row.scores(test_set, metric)):
        return ABSENT
    marks = [
        mark
        for mark, other in zip(MARKS, against, strict=False)
        if are_alike([*row.finished(test_set), *other.finished(test_set)])
        and is_better(scores, other.scores(test_set, metric))
    ]
    spread = deviation(scores)
    return f"{fmean(scores):.3f}" + ("" if spread is None else f" ± {spread:.3f}") + "".join(marks)


def _theirs(row: Row, test_set: str, metric: str) -> str:
    """With the digits that the paper gives."""
    if not (reported := row.reported.get(test_set)):
        return ABSENT
    return f"{getattr(reported, metric):.4f}".removesuffix("0") + reported.marks[METRICS.index(metric)]


def _costs(row: Row) -> tuple[str, str, str]:
    """The means are for one seed, which is trained once for all its test sets."""
    if not (by_seed := {result.seed: result for result in row.finished()}.values()):
        return ABSENT, ABSENT, ABSENT
    counts = sorted({len(row.finished(result.test_set)) for result in row.finished()})
    least = "≥ " if any(result.interrupted for result in by_seed) else ""
    minutes = fmean(result.time_s for result in by_seed) / 60
    time = f"{minutes:.1f} min" if minutes < 120 else f"{minutes / 60:.1f} h"
    energy = f"{fmean(result.energy_kwh for result in by_seed):.4f}"
    about = "≈ " if any(map(_modelled, by_seed)) else ""
    return " or ".join(map(str, counts)), least + time, (least or about) + energy


def _modelled(result: Result) -> list[str]:
    """The memory's share always is, as the report's introduction says."""
    return [part.upper() for part in result.energy_estimated if part != "ram"]


def are_alike(results: Iterable[Result]) -> bool:
    """Whether results for one test set come from the same data and convention, and so can be compared."""
    facts = [(it.classes, it.training_data, it.test_data, it.convention) for it in results]
    return all(it == facts[0] for it in facts)


def _notes(rows: Sequence[Row], against: Sequence[Row], paper: Paper | None) -> Iterator[str]:
    if against:
        marks = (f"{mark} better than {row.label}" for mark, row in zip(MARKS, against, strict=False))
        yield f"By Welch's two-tailed t-test at {SIGNIFICANCE}: {'; '.join(marks)}."
    if any(row.is_reconstruction for row in rows):
        yield "‡ A reconstruction: the paper leaves details open."
    finished = [result for row in rows for result in row.finished()]
    for name in dict.fromkeys(result.test_set for result in finished):
        if not are_alike(result for result in finished if result.test_set == name):
            yield f"The rows differ in their data or convention, so they cannot be compared on {name}."
    concerned = defaultdict(list)
    for row in rows:
        for remark in dict.fromkeys(_remarks(row, paper)):
            concerned[remark].append(row.label)
    n_run = sum(bool(row.results) for row in rows)
    for remark, labels in concerned.items():
        yield remark if len(labels) == n_run else f"{listed(labels)}: {remark}"


def _remarks(row: Row, paper: Paper | None) -> Iterator[str]:
    for result in row.finished():
        changed = ", ".join(f"{key}={typed(value)}" for key, value in result.changed.items())
        yield f"Run on {result.host}{changed and f' with {changed}'}, and scored as {result.convention}."
        if result.test_data.missing:
            yield f"{result.test_set} is scored without {result.test_data.missing} missing clips."
        if result.interrupted:
            yield "≥ Time and energy lack some of an attempt that was killed."
        if parts := _modelled(result):
            yield f"≈ Energy is an estimate: there was no counter for the {' and '.join(parts)}."
    if paper and row.finished():
        for name in row.reported:
            if differences := paper.differences(paper.nearest(row.finished(), name), name):
                yield f"Not comparable with the figures reported for {name}. {differences[0]}"
    if unfinished := sorted({result.seed for result in row.results if result.status != "finished"}):
        yield f"Not finished, and left out: seed {listed(list(map(str, unfinished)))}."
