"""`desed-plugins check`: do a recipe's runs reach the figures that were reported?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal
from xml.etree import ElementTree

from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.recipes.papers import Paper, load_paper
from desed_plugins.experiments.recipes.recipe import METRICS, Recipe
from desed_plugins.experiments.recipes.results import Result, read_results
from desed_plugins.experiments.recipes.statistics import tolerance
from desed_plugins.files import atomic_path

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Literal["passed", "failure", "error", "skipped"]
    """JUnit's words. An error is a comparison that was refused."""
    message: str


def check(runs: Path, recipe: Recipe) -> list[Verdict]:
    if not (recipe.reported and recipe.paper):
        raise UserError(f"{recipe.name} needs `reported:` figures and their `paper:` to be checked against.")
    paper, stored = load_paper(recipe.paper), read_results(runs)
    if not (results := [result for result in stored if result.recipe == recipe.name]):
        others = listed(sorted({result.recipe for result in stored}))
        advice = f"It has those of {others}." if others else "Name the --out of `recipe run`."
        raise UserError(f"{runs} has no results of {recipe.name}. {advice}")
    verdicts = [it for name in recipe.reported for it in _judge(results, name, recipe, paper)]
    if all(verdict.outcome == "skipped" for verdict in verdicts):
        raise UserError(f"None of the test sets that {recipe.name} reports on was released.")
    return verdicts


def _judge(results: Sequence[Result], test_set: str, recipe: Recipe, paper: Paper) -> list[Verdict]:
    nearest = paper.nearest(results, test_set)
    differences = paper.differences(nearest, test_set)
    if test_set not in paper.data.test_sets:
        return [Verdict(test_set, "skipped", differences[0])]
    if differences:
        return [Verdict(test_set, "error", " ".join(["The run is not comparable.", *differences]))]
    runs = [result for result in results if result.test_set == nearest.test_set]
    if unfinished := [f"{it.seed} ({it.error or it.status})" for it in runs if it.status != "finished"]:
        # Without them, the mean would be that of the survivors.
        return [Verdict(test_set, "error", f"These seeds are not finished: {listed(unfinished)}")]

    verdicts = []
    for metric in METRICS:
        mean, reported = fmean(it.scores[metric] for it in runs), getattr(recipe.reported[test_set], metric)
        allowed = tolerance(paper.deviation[metric], len(runs), len(recipe.seeds))
        passed = mean >= reported - allowed
        message = (
            f"{mean:.4f} over {len(runs)} seeds on {nearest.host} is {'not ' * passed}below "
            f"{reported - allowed:.4f}, which is the reported {reported:.4f} less {allowed:.4f}."
        )
        verdicts.append(Verdict(f"{test_set} {metric.upper()}", "passed" if passed else "failure", message))
    return verdicts


def write_junit(verdicts: Sequence[Verdict], recipe: str, path: Path) -> None:
    def text(words: str) -> str:
        return NOT_IN_XML.sub("\ufffd", words)

    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {total: str(sum(it.outcome == outcome for it in verdicts)) for total, outcome in totals.items()}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name=text(recipe), tests=str(len(verdicts)))
    for verdict in verdicts:
        case = ElementTree.SubElement(suite, "testcase", classname=text(recipe), name=text(verdict.name))
        ElementTree.SubElement(case, "system-out").text = text(verdict.message)
        if verdict.outcome != "passed":
            case.insert(0, ElementTree.Element(verdict.outcome, message=text(verdict.message)))
    try:
        with atomic_path(path) as scratch:
            ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
