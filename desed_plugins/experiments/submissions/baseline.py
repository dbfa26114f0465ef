"""The official baseline's energy on the entrants' hardware, which the organisers take as their reference."""

from pathlib import Path
from typing import Any

from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.findings import Findings
from desed_plugins.data.probing import AudioFile
from desed_plugins.errors import UserError
from desed_plugins.experiments.prediction import Options
from desed_plugins.experiments.submissions import figures
from desed_plugins.experiments.submissions.entry import Baseline
from desed_plugins.experiments.submissions.system import label_evaluation_set
from desed_plugins.experiments.submissions.years import Year
from desed_plugins.hosts.checkpoint_files import LAST, read_checkpoint
from desed_plugins.inference.labelling import Labeller
from desed_plugins.inference.runs import Run


def baseline_energy(
    baseline: Baseline,
    year: Year,
    files: dict[str, AudioFile],
    options: Options,
    out: Path,
    findings: Findings,
) -> dict[str, Any]:
    """Labels the evaluation set into `out` if the year asks for that.

    The organisers only suggest these figures, so one that cannot be had is left empty, with a note.
    """
    run = Run.at(baseline.run)
    records = figures.stage_records([run])
    if year.baseline_epochs and (n_epochs := _n_epochs(baseline.run, run)) != year.baseline_epochs:
        records["training"] = [{}]
        findings.notes.append(
            f"Its training energy is left out. The organisers ask for that of {year.baseline_epochs} epochs, "
            f"and it trained for {n_epochs or 'an unknown number'}."
        )
    if "evaluation" in year.baseline_energy:
        try:
            labeller = Labeller([baseline.run], baseline, options.model, PluginRequest(), options.device)
            records["evaluation"] = [label_evaluation_set("The baseline", labeller, files, out, options)]
        except UserError as error:
            findings.notes.append(f"It cannot label the evaluation set. {error}")
    return figures.energy([{stage: records.get(stage, [{}]) for stage in year.baseline_energy}])


def _n_epochs(path: Path, run: Run) -> int | None:
    """The run's own folder comes first, since a resumed run's best model may lie with an earlier attempt."""
    last = next(filter(Path.exists, (path / LAST, run.checkpoint.with_name(LAST))), None)
    epoch = read_checkpoint(last).get("epoch") if last else None
    # Lightning counts from 0.
    return None if epoch is None else epoch + 1
