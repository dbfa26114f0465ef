"""The figures that a host logged in its test stage, each with its convention."""

from typing import Any

from desed_plugins.hosts.compat.scorers import installed_convention
from desed_plugins.scoring.psds import CONVENTION

# What follows `test/<model>/` in the logged name, for PSDS1 and PSDS2.
OURS = ("psds1", "psds2")
PSDS_EVAL = (
    ("psds_score_scenario1", "psds_score_scenario2"),
    ("psds1_psds_eval", "psds2_psds_eval"),
    ("psds1/psds_eval", "psds2/psds_eval"),
)
SED_SCORES_EVAL = (
    ("psds1_sed_scores_eval", "psds2_sed_scores_eval"),
    ("psds1/sed_scores_eval", "psds2/sed_scores_eval"),
)
MAESTRO_MPAUC = "segment_mpauc/sed_scores_eval"


def logged_scores(trainer: Any) -> list[dict[str, Any]]:
    metrics = trainer.callback_metrics
    whole_set = isinstance(trainer.limit_test_batches, float) and trainer.limit_test_batches == 1
    return [
        {
            "model": model,
            "convention": _convention(names),
            "psds1": float(metrics[f"test/{model}/{names[0]}"]),
            "psds2": float(metrics[f"test/{model}/{names[1]}"]),
            "whole_test_set": whole_set,
        }
        | ({"mpauc": float(metrics[key])} if (key := f"test/{model}/{MAESTRO_MPAUC}") in metrics else {})
        for model in ("student", "teacher")
        for names in (OURS, *PSDS_EVAL, *SED_SCORES_EVAL)
        if all(f"test/{model}/{name}" in metrics for name in names)
    ]


def _convention(names: tuple[str, str]) -> str:
    if names in PSDS_EVAL:
        return installed_convention()
    return CONVENTION if names == OURS else "threshold-free"
