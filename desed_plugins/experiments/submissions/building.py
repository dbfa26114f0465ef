"""From an entry to the zip file. All that can be known to be missing is said before the long work."""

import shutil
import zipfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from desed_plugins.data.findings import Findings
from desed_plugins.data.probing import AudioFile
from desed_plugins.errors import UserError
from desed_plugins.experiments.prediction import Options
from desed_plugins.experiments.submissions.baseline import baseline_energy
from desed_plugins.experiments.submissions.entry import Entry
from desed_plugins.experiments.submissions.metadata import inspect_metadata, write_metadata
from desed_plugins.experiments.submissions.system import SubmittedSystem
from desed_plugins.experiments.submissions.validation import (
    LABEL,
    LABEL_RULE,
    about,
    clip_count_problems,
    inspect_package,
    inspect_system_count,
    is_pdf,
)
from desed_plugins.experiments.submissions.years import TASK_FOLDER, rules_of
from desed_plugins.files import atomic_path, check_absent, scratch_folder
from desed_plugins.inference.recordings import find_recordings
from desed_plugins.inference.runs import Run

# Higher levels take several times as long for a tenth less.
COMPRESSION_LEVEL = 3


def build(entry_path: Path, out: Path, options: Options, draft: bool) -> Findings:
    """Returns what the package lacks. Only a `draft` is built in spite of errors that are known before."""
    check_absent(out)
    entry, out = Entry.read(entry_path), out.absolute()
    year = rules_of(entry.year)
    # The entry's paths are relative to its own folder.
    with chdir(entry_path.parent):
        essentials = Findings()
        files, systems = _opened(entry, options, essentials)
        of_runs, foreseen = _foreseen(entry, files, systems)
        if essentials.errors or (not draft and (of_runs.errors or foreseen.errors)):
            lines = essentials.errors + of_runs.errors + foreseen.errors
            advice = "" if essentials.errors else "\nTo build it as it is, add --draft."
            raise UserError(f"{entry_path} is not complete.\n  " + "\n  ".join(lines) + advice)
        with scratch_folder(out.parent) as scratch:
            package, reference = scratch / "package" / TASK_FOLDER, None
            if entry.baseline:
                with about("baseline", of_runs) as own:
                    reference = baseline_energy(
                        entry.baseline, year, files, options, scratch / "baseline", own
                    )
            for system in systems.values():
                (package / system.label).mkdir(parents=True)
                system.write_outputs(files, package / system.label, scratch)
                write_metadata(
                    system.metadata(reference), package / system.label / f"{system.label}.meta.yaml"
                )
            if entry.report and is_pdf(entry.report):
                shutil.copy(entry.report, package / f"{entry.label}_{entry.task}.technical_report.pdf")
            found = inspect_package(package.parent, year)
            _zip(package.parent, out)
    return Findings(of_runs.errors + found.errors, of_runs.notes + found.notes)


def _opened(
    entry: Entry, options: Options, findings: Findings
) -> tuple[dict[str, AudioFile], dict[int, SubmittedSystem]]:
    """Not even a draft can be built without these."""
    files, systems = {}, {}
    if not entry.label or not LABEL.fullmatch(entry.label_of(1)):
        findings.errors.append(f"label is {entry.label or 'missing'}. It must be the start of {LABEL_RULE}.")
    with about("audio", findings):
        if not entry.audio:
            raise UserError("The folder of the evaluation set is missing.")
        files = find_recordings([entry.audio], skip_missing=False)
        if any("/" in name for name in files):
            raise UserError(f"{entry.audio} holds several sets with the same file names. Name one.")
    if entry.baseline:
        with about("baseline", findings):
            Run.at(entry.baseline.run)
    for number in range(1, len(entry.systems) + 1):
        with about(f"system {number}", findings):
            systems[number] = SubmittedSystem(entry, number, options)
            for labeller in systems[number].labellers:
                labeller.embeddings_of(list(files.values()))
    return files, systems


def _foreseen(
    entry: Entry, files: dict[str, AudioFile], systems: dict[int, SubmittedSystem]
) -> tuple[Findings, Findings]:
    """What is wrong with the runs, and what the check of the finished package would find."""
    year, of_runs, foreseen = rules_of(entry.year), Findings(), Findings()
    if not entry.report or not is_pdf(entry.report):
        foreseen.errors.append(f"report is {entry.report or 'missing'}. It must be a PDF file.")
    inspect_system_count(len(entry.systems), year, foreseen)
    # Labelling the evaluation set is yet to be measured.
    year = replace(year, energy=tuple(stage for stage in year.energy if stage != "evaluation"))
    if files:
        foreseen.errors += clip_count_problems(len(files), year)
    for number, system in systems.items():
        with about(f"system {number}", of_runs) as own:
            system.inspect_runs(own)
        with about(f"system {number}", foreseen) as own:
            inspect_metadata(system.metadata(), year, own)
    return of_runs, foreseen


def _zip(folder: Path, out: Path) -> None:
    with (
        atomic_path(out) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive,
    ):
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
