"""`desed-plugins score` as a function."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.cells import fold
from desed_plugins.data.score_files import classes_in, read_scores, refuse_to_overwrite, write_scores
from desed_plugins.data.scores import Scores
from desed_plugins.data.tables import read_events
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.official_psds import official_psds
from desed_plugins.messages import say
from desed_plugins.post_processing.editing import Evidence, post_process
from desed_plugins.scoring import inputs
from desed_plugins.scoring.conventions import Convention
from desed_plugins.scoring.events import GroundTruth
from desed_plugins.scoring.figures import CONFIDENCE, Detections, Engine, System, measure
from desed_plugins.scoring.options import Metrics
from desed_plugins.scoring.psds import psds_at_points
from desed_plugins.scoring.report import Report

ENGINES: dict[str, Engine] = {"desed_plugins": psds_at_points, "psds_eval": official_psds}
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


class Options(Metrics):
    """The command's flags, which docs/scoring.md describes."""

    engine: Literal["desed_plugins", "psds_eval"] = "desed_plugins"
    classes: tuple[str, ...] = ()
    skip_missing: bool = False
    against: Path | None = None
    plot: Path | None = None

    plugins: tuple[str, ...] = ()
    assignments: tuple[str, ...] = ()
    validation: Path | None = None
    validation_ground_truth: Path | None = None
    validation_durations: Path | None = None
    training_labels: Path | None = None
    allow_tuning_on_test: bool = False
    save_scores: Path | None = None

    @property
    def validation_set(self) -> list[Path]:
        return [it for it in (self.validation, self.validation_ground_truth, self.validation_durations) if it]

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if len(self.validation_set) not in (0, 3):
            raise ValueError(
                "--validation, --validation-ground-truth and --validation-durations go together."
            )
        if len(set(map(fold, self.classes))) < len(self.classes):
            raise ValueError("--classes names a class twice.")
        if self.plot and self.plot.suffix.lower() not in PLOT_SUFFIXES:
            raise ValueError(f"--plot needs a name that ends in {', '.join(PLOT_SUFFIXES)}.")
        if self.plot and self.plot.exists():
            raise ValueError(f"{self.plot} exists. Give --plot a new name.")
        return self


def score(predictions: Path | str, ground_truth: Path | str, durations: Path | str, **options: Any) -> Report:
    """Score a detection table, a folder with one for each threshold, or a folder of per-clip score files.

    `options` are the fields of `Options`. Bad input raises `UserError`.
    """
    settings = Options.parse(options, where="score")
    return _Scoring(Path(predictions), Path(ground_truth), settings).run(Path(durations))


class _Scoring:
    def __init__(self, predictions: Path, ground_truth: Path, options: Options) -> None:
        self._options, self._labels = options, ground_truth
        self._notes: list[str] = []
        self._own = inputs.Predictions.at(predictions)
        self._other = inputs.Predictions.at(options.against) if options.against else None
        self._convention = self._choose_convention()
        self._plugins = PluginSet(PluginRequest.from_flags(options.plugins, options.assignments).resolve())
        self._check_request()

    def run(self, durations: Path) -> Report:
        options, own = self._options, self._own
        classes = options.classes or (classes_in(own.files[0]) if own.are_scores else None)
        truth = inputs.read_truth(self._labels, durations, classes, self._convention, self._note)
        system: System
        lacking, processing = [], {}
        if own.are_scores:
            system = scores = read_scores(own.path, truth.classes)
            if options.skip_missing and (lacking := inputs.lacking_clips(scores, truth, str(own.path))):
                truth = self._without(lacking, truth)
            inputs.require_all_clips(scores, truth, str(own.path), "--skip-missing scores the others.")
            inputs.note_short_scores(scores, truth, own.path, self._note)
            processing = self._post_process(scores, truth)
        else:
            system = self._read(own, truth)
        other = self._other and self._read(self._other, truth)
        self._note_absent_classes(truth)

        how = (truth, self._convention, options, ENGINES[options.engine])
        report = Report(
            self._convention.value, options.engine, truth.classes, len(truth.clips), measure(system, *how)
        )
        report.against = measure(other, *how) if other else {}
        report.lacking_clips, report.post_processing, report.notes = lacking, processing, self._notes
        if options.bootstrap:
            report.bootstrap = {
                "resamples": options.bootstrap,
                "seed": options.seed,
                "confidence": CONFIDENCE,
            }
        self._note_classes_never_found(report)
        self._write(report, system)
        return report

    def _write(self, report: Report, system: System) -> None:
        options = self._options
        try:
            if options.save_scores and not isinstance(system, Detections):
                write_scores(system, options.save_scores)
            if options.plot:
                from desed_plugins.scoring.plot import plot_psd_roc

                plot_psd_roc(report, options.plot)
        except OSError as error:
            raise UserError(f"Cannot write {error.filename}: {error.strerror}.") from None

    def _choose_convention(self) -> Convention:
        tables = [it.path for it in (self._own, self._other) if it and not it.are_scores]
        official = self._options.engine == "psds_eval"
        default = Convention.PSDS_EVAL_05 if tables or official else Convention.THRESHOLD_FREE
        convention = self._options.convention or default
        if convention is Convention.THRESHOLD_FREE and tables:
            raise UserError(
                f"The threshold-free convention needs score files, but {tables[0]} holds detections."
            )
        if convention is Convention.THRESHOLD_FREE and official:
            raise UserError("psds_eval has no threshold-free convention. Leave out --engine or --convention.")
        return convention

    def _check_request(self) -> None:
        options, plugins = self._options, self._plugins
        for it in (self._own, self._other):
            beside = it and self._labels.parent.resolve() == it.path.resolve()
            if it and beside and it.path / self._labels.name in it.files:
                raise UserError(
                    f"{self._labels} lies among the predictions, and would be scored as one. Move it."
                )
        if idle := [name for name in plugins.plugins if name not in plugins.implementing("edit_scores")]:
            raise UserError(f"These plugins act in training, not on stored scores: {listed(idle)}.")
        if not self._own.are_scores and (plugins.plugins or options.save_scores or options.skip_missing):
            raise UserError(
                f"{self._own.path} holds detections. --plugins, --save-scores and --skip-missing need scores."
            )
        if options.save_scores:
            refuse_to_overwrite(options.save_scores)

    def _read(self, predictions: inputs.Predictions, truth: GroundTruth) -> System:
        if not predictions.are_scores:
            return inputs.read_tables(predictions, truth, self._convention, self._options, self._note)
        scores = read_scores(predictions.path, truth.classes)
        inputs.require_all_clips(scores, truth, str(predictions.path))
        inputs.note_short_scores(scores, truth, predictions.path, self._note)
        return scores

    def _without(self, lacking: list[str], truth: GroundTruth) -> GroundTruth:
        self._note(
            f"{len(lacking)} of the {len(truth.clips)} labelled clips have no scores and are left out, so "
            f"the figures are not those of the whole set: {listed(lacking)}."
        )
        rest = truth.without_clips(lacking)
        if not rest.events.duration_s.any():
            raise UserError("The clips that have scores have no event to score against.")
        return rest

    def _post_process(self, scores: list[Scores], truth: GroundTruth) -> dict[str, Any]:
        options, unused = self._options, {"--validation", "--training-labels"}

        def validation() -> tuple[list[Scores], GroundTruth]:
            unused.remove("--validation")
            folder, labels, durations = options.validation_set
            held_out = inputs.read_truth(
                labels, durations, truth.classes, Convention.THRESHOLD_FREE, self._note
            )
            return read_scores(folder, truth.classes), held_out

        def training_events() -> pd.DataFrame:
            assert options.training_labels
            unused.discard("--training-labels")
            return read_events(options.training_labels, truth.classes)

        evidence = Evidence(
            validation if options.validation else None,
            training_events if options.training_labels else None,
            options.allow_tuning_on_test,
        )
        done = post_process(self._plugins, scores, truth, evidence)
        if options.validation and "--validation" in unused:
            self._note("--validation was not used, since no plugin is tuned. Set, say, csebbs.tune=true.")
        if options.training_labels and "--training-labels" in unused:
            self._note("--training-labels was not used. Set, say, median_filter.event_share=0.33.")
        if idle := [name for name, changed in done.changed.items() if not changed]:
            self._note(f"These plugins changed no score: {listed(idle)}.")
        if done.tuned_on_test_clips:
            self._note(
                f"Tuned on {done.tuned_on_test_clips} of the clips that are scored: the figures are too high."
            )
        return asdict(done) if done.options else {}

    def _note_absent_classes(self, truth: GroundTruth) -> None:
        if absent := [truth.classes[label] for label in np.flatnonzero(truth.events_per_class == 0)]:
            self._note(f"These classes have no event in the labels, and are left out: {listed(absent)}.")

    def _note_classes_never_found(self, report: Report) -> None:
        f1 = report.figures.get("intersection_f1")
        if f1 and (missed := [name for name, value in f1.per_class.items() if value == 0]):
            self._note(
                f"These classes are never found, and count as 0 in macro F1: {listed(missed)}. "
                "psds_eval leaves such classes out, as does sed_eval's segment F1 those without a detection."
            )

    def _note(self, message: str) -> None:
        self._notes.append(message)
        say(message)
