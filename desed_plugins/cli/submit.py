"""The `submit` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from desed_plugins.cli.options import OneGpu
from desed_plugins.messages import say

if TYPE_CHECKING:
    from desed_plugins.data.findings import Findings

app = typer.Typer(help="Build and check a package for the DCASE challenge.", no_args_is_help=True)
Year = Annotated[int, typer.Option(help="2022, 2023 or 2024.")]


@app.command()
def init(
    runs: Annotated[list[Path], typer.Argument(exists=True, help="The folders of a system's finished runs.")],
    year: Year,
    audio: Annotated[Path | None, typer.Option(exists=True, help="The evaluation set.")] = None,
    out: Path = Path("entry.yaml"),
) -> None:
    """Write an entry file for you to fill in."""
    from desed_plugins.experiments.submissions.entry import write_blank_entry

    write_blank_entry(out, year, runs, audio)
    say(f"Fill in the nulls in {out}, then give it to `desed-plugins submit build`.")


@app.command()
def build(
    entry: Path,
    out: Annotated[Path, typer.Option(help="A new zip file.")] = Path("submission.zip"),
    draft: Annotated[bool, typer.Option("--draft", help="Build it even if it would be refused.")] = False,
    gpus: OneGpu = None,
) -> None:
    """Label the evaluation set with each run, fill in the metadata, check it all, and zip it."""
    from desed_plugins.experiments.prediction import Options
    from desed_plugins.experiments.submissions import building
    from desed_plugins.experiments.submissions.entry import Entry

    year = Entry.read(entry).year
    findings = building.build(entry, out, Options(gpus=gpus), draft)
    _print_verdict(out, year, findings)
    raise typer.Exit(bool(findings.errors) and not draft)


@app.command()
def check(package: Annotated[Path, typer.Argument(help="A zip file or a folder.")], year: Year) -> None:
    """Check a package, whoever made it. Exits with 1 if it would be refused."""
    from desed_plugins.experiments.submissions.validation import inspect_package
    from desed_plugins.experiments.submissions.years import rules_of

    findings = inspect_package(package, rules_of(year))
    _print_verdict(package, year, findings)
    raise typer.Exit(bool(findings.errors))


def _print_verdict(package: Path, year: int, findings: "Findings") -> None:
    from desed_plugins.experiments.submissions.years import rules_of

    sections = {
        "Missing or wrong": findings.errors,
        "Asked for by the organisers, or worth knowing": findings.notes,
        "Compare with the organisers' example": rules_of(year).unconfirmed,
    }
    for title, lines in sections.items():
        if lines:
            print("\n  ".join([title, *lines]))
    print(f"{package} {'is not ready to submit' if findings.errors else 'passes the checks'}.")
