"""What each year's challenge asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from desed_plugins.data.classes import DESED_CLASSES, MAESTRO_CLASSES
from desed_plugins.errors import UserError
from desed_plugins.scoring.conventions import Convention
from desed_plugins.scoring.decoding import even_thresholds

TASK_FOLDER = "task4"
# The challenge's submission pages give this for every task.
USUAL_MAX_SYSTEMS = 4
DETECTION_COLUMNS = ["event_label", "onset", "offset", "filename"]
FOLLOWS_2024 = "The folder names and YAML keys follow those of 2024; no source confirms them for this year."
RESULTS_AS_IN_2020 = "results.development_dataset is only likely: it is the key of 2020."
AS_IN_TASK_1 = f"The top folder {TASK_FOLDER}/ and the key macs are only likely: they follow Task 1 of 2024."
ENERGY_KEYS = "No source confirms the keys of energy, or that the sampling rate is in kHz."


@dataclass(frozen=True, kw_only=True)
class Year:
    classes: tuple[str, ...]
    n_runs: int
    max_systems: int
    convention: Convention
    figures: Mapping[str, str]
    """Each one's key in the metadata, and its key in a run record's score."""
    energy: tuple[str, ...]
    """The stages whose energy is asked of a system."""
    needs_energy: bool
    baseline_energy: tuple[str, ...]
    unconfirmed: tuple[str, ...]
    n_clips: int | None = None
    baseline_epochs: int | None = None
    example: Mapping[str, str] = field(default_factory=dict)
    """Values of the organisers' example that their validator refuses."""

    @property
    def takes_scores(self) -> bool:
        """Or else detections."""
        return self.convention is Convention.THRESHOLD_FREE


_2022 = Year(
    classes=DESED_CLASSES,
    n_runs=1,
    max_systems=USUAL_MAX_SYSTEMS,
    convention=Convention.PSDS_EVAL_05,
    figures={f"results.development_dataset.overall.PSDS{n}": f"psds{n}" for n in (1, 2)},
    energy=("training", "devtest", "evaluation"),
    needs_energy=False,
    baseline_energy=("devtest", "evaluation"),
    unconfirmed=(FOLLOWS_2024, RESULTS_AS_IN_2020, AS_IN_TASK_1, ENERGY_KEYS),
)
YEARS = {
    2022: _2022,
    # No source gives this year's number of systems, so only what 2024 refuses is refused.
    2023: replace(_2022, n_runs=3, max_systems=8, convention=Convention.THRESHOLD_FREE, needs_energy=True),
    2024: Year(
        classes=DESED_CLASSES + MAESTRO_CLASSES,
        n_runs=3,
        max_systems=8,
        convention=Convention.THRESHOLD_FREE,
        figures={"results.devtest.desed.PSDS1": "psds1", "results.devtest.maestro.mPAUC": "mpauc"},
        energy=("training", "devtest"),
        needs_energy=True,
        baseline_energy=("training", "devtest"),
        unconfirmed=(AS_IN_TASK_1, ENERGY_KEYS),
        n_clips=2200,
        baseline_epochs=10,
        example={
            "submission.label": "Cornell_CMU_task4_1",
            "system.source_code": "https://github.com/turpaultn/dcase20_task4/tree/public_branch/baseline",
        },
    ),
}


def rules_of(year: int) -> Year:
    if year not in YEARS:
        raise UserError(f"The year is {year}. Choose from: {', '.join(map(str, YEARS))}.")
    return YEARS[year]


def score_folders(label: str, run: int) -> tuple[str, str]:
    """Of the processed and of the unprocessed scores. Runs count from 1."""
    return f"{label}_run{run}.output", f"{label}_run{run}_unprocessed.output"


def detection_files(label: str) -> dict[str, float]:
    """Each one's threshold."""
    sweep = {f"{label}.output_PSDS/predictions_th_{it:.2f}.tsv": float(it) for it in even_thresholds(50)}
    return {f"{label}.output.csv": 0.5} | sweep
