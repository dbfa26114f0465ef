"""Checking a package, whoever made it. Every file is read, where the organisers' validator reads one."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from desed_plugins.data.cells import read_tables
from desed_plugins.data.findings import Findings
from desed_plugins.data.score_files import read_scores
from desed_plugins.data.tables import TIME_COLUMNS, event_times
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.submissions.metadata import inspect_metadata
from desed_plugins.experiments.submissions.years import (
    DETECTION_COLUMNS,
    TASK_FOLDER,
    USUAL_MAX_SYSTEMS,
    Year,
    detection_files,
    score_folders,
)
from desed_plugins.files import check_space
from desed_plugins.settings import read_yaml

LABEL = re.compile(r"[^\W_][^_./\\\s]*_[^_./\\\s]+_task4a?_\d+")
ANY_TASK = re.compile(r"task\d+[a-z]?")
LABEL_RULE = "Author_Affiliation_task4_N, with no further underscore, dot, slash or space"


def inspect_package(path: Path, year: Year) -> Findings:
    """`path` is a zip file, or the folder that one holds. Systems lie at its top or in `task4`."""
    findings = Findings()
    with _unpacked(path) as folder:
        places = [folder, *(it for it in folder.glob(f"{TASK_FOLDER}*/") if ANY_TASK.fullmatch(it.name))]
        content = sorted(
            it for place in places for it in place.iterdir() if not it.name.startswith((".", "__"))
        )
        systems = [it for it in content if it.is_dir() and not ANY_TASK.fullmatch(it.name)]
        inspect_system_count(len(systems), year, findings)
        if not any(is_pdf(it) for it in content if it.suffix == ".pdf"):
            findings.errors.append("The report is missing: a PDF beside the systems' folders.")
        for system in systems:
            with about(system.name, findings) as own:
                _inspect_system(system, year, own)
        return findings.reworded(lambda line: line.replace(f"{folder}/", ""))


def inspect_system_count(n_systems: int, year: Year, findings: Findings) -> None:
    if not 1 <= n_systems <= year.max_systems:
        findings.errors.append(f"There must be 1 to {year.max_systems} systems, not {n_systems}.")
    elif n_systems > USUAL_MAX_SYSTEMS:
        findings.notes.append(
            f"There are {n_systems} systems. The challenge's general rule is {USUAL_MAX_SYSTEMS} a task."
        )


def is_pdf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"%PDF-" in file.read(1024)


def clip_count_problems(n_clips: int, year: Year) -> list[str]:
    is_wrong = year.n_clips not in (None, n_clips)
    return [f"There are {n_clips} clips, but the evaluation set has {year.n_clips}."] * is_wrong


@contextmanager
def about(subject: str, findings: Findings) -> Iterator[Findings]:
    """Adds what the block finds, or raises, with the subject before each line."""
    own = Findings()
    with own.collecting():
        yield own
    named = own.reworded(lambda line: f"{subject}: {line}")
    findings.errors += named.errors
    findings.notes += named.notes


def _inspect_system(folder: Path, year: Year, findings: Findings) -> None:
    label = folder.name
    if not LABEL.fullmatch(label):
        raise UserError(f"The folder's name must be {LABEL_RULE}.")
    with about("metadata", findings) as own:
        metadata = read_yaml(folder / f"{label}.meta.yaml")
        inspect_metadata(metadata, year, own)
        if isinstance(stated := metadata.get("submission"), dict) and stated.get("label") != label:
            own.errors.append("submission.label must be the folder's name.")
    if year.takes_scores:
        _inspect_scores(folder, year, findings)
    else:
        _inspect_detections(folder, year)


def _inspect_detections(folder: Path, year: Year) -> None:
    names = detection_files(folder.name)
    if absent := [name for name in names if not (folder / name).is_file()]:
        raise UserError(f"These are missing: {listed(absent)}.")
    paths = (folder / name for name in names)
    for table in read_tables(paths, DETECTION_COLUMNS, is_text=lambda name: name not in TIME_COLUMNS):
        is_event, *_ = event_times(table)
        table.labels(pd.Series(table.text("event_label"))[is_event], year.classes)
        table.check()


def _inspect_scores(folder: Path, year: Year, findings: Findings) -> None:
    first: set[str] = set()
    for run in range(1, year.n_runs + 1):
        for name, lines in zip(
            score_folders(folder.name, run), (findings.errors, findings.notes), strict=True
        ):
            if not (folder / name).is_dir():
                lines.append(f"{name} is missing.")
                continue
            with about(name, findings) as own:
                clips = {clip for part in read_scores(folder / name, year.classes) for clip in part.clips}
                first = first or clips
                own.errors += clip_count_problems(len(clips), year)
                if clips != first:
                    own.errors.append(
                        f"Its clips differ from the first run's in {listed(sorted(clips ^ first))}."
                    )


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield path
        return
    with TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                check_space(Path(folder), sum(member.file_size for member in archive.infolist()))
                archive.extractall(folder)
        except (FileNotFoundError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"Cannot read {path} as a zip file: {error}") from None
        yield Path(folder)
