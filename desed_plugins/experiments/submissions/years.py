"""What each year's challenge asks for."""

from dataclasses import dataclass

from desed_plugins.data.classes import DESED_CLASSES, MAESTRO_CLASSES
from desed_plugins.errors import UserError
from desed_plugins.scoring.conventions import Convention
from desed_plugins.scoring.decoding import even_thresholds

MAX_SYSTEMS = 8
DETECTION_COLUMNS = ["event_label", "onset", "offset", "filename"]
FOLLOWS_2024 = "The folder names and YAML keys follow those of 2024; no source confirms them for this year."
ENERGY_KEYS = "No source confirms the keys of energy and MACs, or that the sampling rate is in kHz."


@dataclass(frozen=True)
class Year:
    classes: tuple[str, ...]
    n_runs: int
    convention: Convention
    figures: tuple[str, ...]
    """Under `results.devtest` in the metadata."""
    unconfirmed: tuple[str, ...]
    n_clips: int | None = None

    @property
    def takes_scores(self) -> bool:
        """Or else detections."""
        return self.convention is Convention.THRESHOLD_FREE


BOTH_PSDS = ("desed.PSDS1", "desed.PSDS2")
YEARS = {
    2022: Year(DESED_CLASSES, 1, Convention.PSDS_EVAL_05, BOTH_PSDS, (FOLLOWS_2024, ENERGY_KEYS)),
    2023: Year(DESED_CLASSES, 3, Convention.THRESHOLD_FREE, BOTH_PSDS, (FOLLOWS_2024, ENERGY_KEYS)),
    2024: Year(
        DESED_CLASSES + MAESTRO_CLASSES,
        3,
        Convention.THRESHOLD_FREE,
        ("desed.PSDS1", "maestro.mPAUC"),
        (ENERGY_KEYS,),
        n_clips=2200,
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
