"""The `score` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from desed_plugins.cli.options import Assignments, given
from desed_plugins.scoring.conventions import Convention

CUSTOM = "Adds a PSDS that is PSDS1 but for this setting:"


def _flag(help: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=help, show_default=False, **details)


def score(
    context: typer.Context,
    predictions: Annotated[
        Path, typer.Argument(help="A detection table, a folder of them, or of score files.")
    ],
    ground_truth: Annotated[Path, _flag("The strong labels.")],
    durations: Annotated[Path, _flag("The clips' durations.")],
    convention: Annotated[
        Convention | None, _flag("Default: psds_eval-0.5 for tables, threshold-free for score files.")
    ] = None,
    engine: Annotated[
        str | None, _flag("Let the official library compute PSDS.", metavar="psds_eval")
    ] = None,
    as_json: Annotated[bool, _flag("Print everything as JSON.", "--json")] = False,
    per_class: Annotated[bool, _flag("Also print each class's figures.", "--per-class")] = False,
    plot: Annotated[Path | None, _flag("Draw the PSD-ROC into this new PNG, PDF or SVG file.")] = None,
    against: Annotated[Path | None, _flag("Another system's predictions, to compare with.")] = None,
    bootstrap: Annotated[int | None, _flag("Give 95% intervals from this many resamples, say 1000.")] = None,
    seed: Annotated[int | None, _flag("Of the resamples. Default: 0.")] = None,
    classes: Annotated[str | None, _flag("Default: the labels' or the score files'.", metavar="A,B")] = None,
    skip_missing: Annotated[bool, _flag("Leave out clips without a score file.", "--skip-missing")] = False,
    n_thresholds: Annotated[
        int | None, _flag("For score files under psds_eval conventions. Default: 50.")
    ] = None,
    dtc: Annotated[float | None, _flag(f"{CUSTOM} detection tolerance.")] = None,
    gtc: Annotated[float | None, _flag(f"{CUSTOM} ground truth intersection.")] = None,
    cttc: Annotated[float | None, _flag(f"{CUSTOM} cross-trigger tolerance.")] = None,
    alpha_ct: Annotated[float | None, _flag(f"{CUSTOM} cost of cross-triggers.")] = None,
    alpha_st: Annotated[float | None, _flag(f"{CUSTOM} cost of uneven classes.")] = None,
    max_efpr: Annotated[float | None, _flag(f"{CUSTOM} false positives per hour.")] = None,
    threshold: Annotated[float | None, _flag("Of the F1 scores. Default: 0.5.")] = None,
    collar_s: Annotated[float | None, _flag("Of collar F1. Default: 0.2.")] = None,
    offset_share: Annotated[
        float | None, _flag("The offset's collar, by event length. Default: 0.2.")
    ] = None,
    segment_s: Annotated[float | None, _flag("Of segment F1. Default: 1.")] = None,
    intersection: Annotated[float | None, _flag("DTC and GTC of intersection F1. Default: 0.5.")] = None,
    plugins: Annotated[list[str] | None, _flag("Post-process score files.", metavar="A,B")] = None,
    assignments: Assignments = None,
    validation: Annotated[Path | None, _flag("Score files of other clips, to tune plugins on.")] = None,
    validation_ground_truth: Annotated[Path | None, _flag("Their strong labels.")] = None,
    validation_durations: Annotated[Path | None, _flag("Their durations.")] = None,
    training_labels: Annotated[Path | None, _flag("Strong labels to take event lengths from.")] = None,
    allow_tuning_on_test: Annotated[
        bool, _flag("Tune on the scored clips, and have the result say so.", "--allow-tuning-on-test")
    ] = False,
    save_scores: Annotated[
        Path | None, _flag("Write the post-processed scores into this new folder.")
    ] = None,
) -> None:
    """Compute PSDS and F1 of stored predictions."""
    from desed_plugins.experiments import scoring

    options = given(context.params, scoring.Options)
    report = scoring.score(predictions, ground_truth, durations, **options)
    if as_json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        from desed_plugins.cli.score_printing import print_report

        print_report(report, per_class)
