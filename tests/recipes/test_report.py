"""`desed-plugins recipe report`."""

import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.stats import ttest_ind

from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes.recipe import load_recipe
from desed_plugins.experiments.recipes.results import read_results
from desed_plugins.experiments.recipes.statistics import is_better
from desed_plugins.experiments.report import figures
from desed_plugins.experiments.report.writing import write_report
from tests.recipes.support import facts, store
from tests.support.runs import cli

HOSTILE = r"""<script>x</script> [a](b) *c* _d_ `e` f|g \input{h} $i$ 50% & ~^# www.j.org "k" ![l](m)"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.rows, self.text, self._in_cell = set(), [], [], "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self._in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])
        elif self._in_cell:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell = False

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data


def pages(runs):
    folder = write_report(runs)
    rendered = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render((folder / "report.md").read_text())
    )
    return Page((folder / "report.html").read_text()), Page(rendered)


def store_sweep(runs, name, **changes):
    for number, variant in enumerate(load_recipe(name).variants()):
        scores = [(0.35 + number / 100 + seed / 200, 0.55 + seed / 100) for seed in range(2)]
        store(runs, name, scores, variant=variant, **changes)


def test_the_marks_are_those_of_scipys_test_on_the_samples():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        one, other = (
            rng.normal(rng.uniform(0.3, 0.36), rng.uniform(0.005, 0.02), rng.integers(2, 11)) for _ in "12"
        )
        verdicts.append(ttest_ind(one, other, equal_var=False).pvalue <= 0.05 and one.mean() > other.mean())
        assert is_better(list(one), list(other)) == verdicts[-1]
    assert 20 < sum(verdicts) < 180
    assert not is_better([0.9], [0.1, 0.11])
    assert not is_better([0.9, 0.9], [0.1, 0.1])


def test_a_row_has_ours_beside_the_reported_with_marks_time_and_energy(tmp_path):
    store(tmp_path, "bds_baseline", [(0.30, 0.50), (0.31, 0.52), (0.32, 0.54)])
    store(tmp_path, "bds_strong_aug", [(0.38, 0.50), (0.40, 0.52), (0.42, 0.54)])
    store(tmp_path, "bds", [(0.40, 0.60), (0.41, 0.62), (0.42, 0.64)])
    ours = ["0.410 ± 0.010*", "0.3699*†", "0.620 ± 0.020*†", "0.5546"]
    expected = ["Baseline + BDS", *ours, "0.2614*†", "0.4263*", "3", "20.0 min", "0.2000"]
    for page in pages(tmp_path):
        assert expected in page.rows
        assert "Not comparable with the figures reported for public_eval" not in page.text
        assert "The mismatch set was never released" in page.text
    latex = (tmp_path / "report/report.tex").read_text().replace("{*}", "*")
    assert " & ".join(expected) + r" \\" in latex


def test_energy_without_a_counter_is_marked(tmp_path):
    store(tmp_path, "rct_baseline", [(0.3, 0.5)], energy_estimated=["ram"])
    store(tmp_path, "rct", [(0.4, 0.6)], energy_estimated=["cpu", "ram"])
    page, _ = pages(tmp_path)
    assert {row[-1] for row in page.rows if "10.0 min" in row} == {"0.1000", "≈ 0.1000"}
    assert "RCT: ≈ Energy is an estimate: there was no counter for the CPU." in page.text


def test_rows_on_other_data_get_no_marks_and_unfinished_seeds_are_named(tmp_path):
    store(tmp_path, "rct_baseline", [(0.30, 0.50), (0.31, 0.51), (0.32, 0.52)], interrupted=True)
    store(tmp_path, "rct", [(0.80, 0.90), (0.81, 0.91), (0.82, 0.92)], test_data=facts(1100, missing=68))
    store(tmp_path, "rct_ict", [(0, 0)], status="failed")
    page, _ = pages(tmp_path)
    assert ["RCT", "0.810 ± 0.010", "0.401", "0.910 ± 0.010", "0.614", "3", "20.0 min", "0.2000"] in page.rows
    for note in ("cannot be compared on validation", "without 68 missing", "left out: seed 1", "≥ 20.0 min"):
        assert note in page.text


def test_the_page_is_self_contained_and_no_report_is_overwritten(tmp_path):
    store_sweep(tmp_path, "bds_figure4_start")
    store_sweep(tmp_path, "rct_figure3", validation_loss={1: 0.5, 2: 0.3})
    cli("recipe", "report", ".", cwd=tmp_path)
    page = Page((tmp_path / "report/report.html").read_text())
    assert [link.partition(",")[0] for link in page.links] == ["data:", *["data:image/svg+xml;base64"] * 2]
    assert all((tmp_path / "report" / link).exists() for link in pages(tmp_path)[1].links)
    assert (tmp_path / "report-2/report.md").exists()
    with pytest.raises(UserError, match="nothing is overwritten"):
        write_report(tmp_path, tmp_path / "report")


def test_figure_2_shows_the_gain_over_our_own_baseline(tmp_path):
    store(tmp_path, "rct_figure2", [(0.33, 0.45)], variant={"random_warp.methods": "time_mask", "x": 4})
    swept = read_results(tmp_path)
    store(tmp_path, "rct_baseline", [(0.29, 0.5), (0.31, 0.5)])
    baseline = [result for result in read_results(tmp_path) if result not in swept]
    assert list(figures._sweep("x", swept, baseline).values()) == [
        [("methods=time_mask", 4, pytest.approx(gain))] for gain in (10, -10)
    ]
    assert figures._sweep("x", swept, [])["PSDS1"] == [("methods=time_mask", 4, 0.33)]


@pytest.fixture
def hostile_runs(tmp_path):
    store(tmp_path, "rct", [(0.4, 0.6)], HOSTILE, changed={"settings": f"{HOSTILE}\n\n# x"})
    store_sweep(tmp_path, "bds_figure4_start", test_set=HOSTILE)
    store(tmp_path, "rct", [(0.4, 0.6)], recipe="mine", variant={"a.b": HOSTILE})
    return tmp_path


def test_users_names_stay_text(hostile_runs):
    for page in pages(hostile_runs):
        assert not page.tags & {"script", "a", "em", "strong", "code", "s"}
        assert len(page.links) <= 2
        assert f"settings={HOSTILE}  # x" in page.text
        assert f"b={HOSTILE}" in [row[0] for row in page.rows]
    latex = (hostile_runs / "report/report.tex").read_text()
    assert not re.search(r"\\input|(?<!\\)[$%#_^~]", latex)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_the_latex_compiles(hostile_runs):
    folder = write_report(hostile_runs)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "report"],
        cwd=folder,
        capture_output=True,
        input=b"",
    )
    assert done.returncode == 0, done.stdout[-2000:]
