"""The report as Markdown, LaTeX and one HTML page."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes.results import read_results
from desed_plugins.experiments.report.contents import chapters
from desed_plugins.experiments.templating import template
from desed_plugins.files import atomic_folder, check_unused, unused

INTRODUCTION = (
    "Scores are the mean ± the standard deviation over the seeds. Reported figures are quoted, and were not "
    "measured by these runs. Time and energy are those of training one seed. Energy is codecarbon's figure "
    "for the whole machine, so runs that shared one each count all of it. The memory's share is always "
    "an estimate."
)
LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, LaTeX would take these as options.
    "[": "{[}",
    "*": "{*}",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
}


def write_report(runs: Path, out: Path | None = None) -> Path:
    """Returns its folder, which is by default a new one in `runs`."""
    if not (results := read_results(runs)):
        raise UserError(f"{runs} has no results. Name the --out of `recipe run`.")
    out = out or unused(runs / "report")
    check_unused(out)
    contents = chapters(results)
    escapes: dict[str, Callable[[str], str]] = {"md": _for_markdown, "tex": _for_latex, "html": str}
    with atomic_folder(out) as folder:
        for suffix, escape in escapes.items():
            # Every value that a template prints passes through this, so none can be forgotten.
            as_text = partial(_as_text, escape)
            page = template(__package__, f"report.{suffix}", finalize=as_text)
            text = page.render(chapters=contents, introduction=INTRODUCTION)
            (folder / f"report.{suffix}").write_text(text, encoding="utf-8")
        for picture in (picture for chapter in contents for picture in chapter.pictures):
            for suffix, content in picture.content.items():
                (folder / f"{picture.name}.{suffix}").write_bytes(content)
    return out


def _as_text(escape: Callable[[str], str], value: object) -> str:
    """On one line."""
    return escape(re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", str(value)))


def _for_markdown(text: str) -> str:
    """Also what would start a list, or make a link of an address."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|^[-+]|(?<=\d)[.)](?=\s)|:(?=\S)|(?<=www)\.", r"\\\g<0>", text)


def _for_latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX))
