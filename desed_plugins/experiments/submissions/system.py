"""One system of an entry: its runs, and the metadata and files that they give."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.clip_names import stem
from desed_plugins.data.findings import Findings
from desed_plugins.data.probing import AudioFile
from desed_plugins.data.score_files import read_scores
from desed_plugins.data.tables import write_table
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.prediction import Options, predict
from desed_plugins.experiments.submissions import figures
from desed_plugins.experiments.submissions.entry import Entry
from desed_plugins.experiments.submissions.metadata import with_likely_keys
from desed_plugins.experiments.submissions.years import (
    DETECTION_COLUMNS,
    detection_files,
    rules_of,
    score_folders,
)
from desed_plugins.inference.complexity import n_macs, n_parameters
from desed_plugins.inference.labelling import Labeller
from desed_plugins.inference.outputs import RAW_SCORES, SCORES
from desed_plugins.messages import say
from desed_plugins.scoring.decoding import runs_of
from desed_plugins.scoring.events import Events
from desed_plugins.settings import overlaid


class SubmittedSystem:
    def __init__(self, entry: Entry, number: int, options: Options) -> None:
        """Systems count from 1."""
        self.label, self._entry, self._year = entry.label_of(number), entry, rules_of(entry.year)
        self._system = system = entry.systems[number - 1]
        self._options = options.model_copy(update={"model": system.model})
        self.labellers = [
            Labeller([run], system, system.model, PluginRequest(), options.device) for run in system.runs
        ]
        self._scores = [figures.devtest_score(it.runs[0], system.model, self._year) for it in self.labellers]
        self._records = [figures.stage_records(it.runs) for it in self.labellers]

    def inspect_runs(self, findings: Findings) -> None:
        """What the package itself would not show."""
        year, paths, runs = self._year, self._system.runs, [it.runs[0] for it in self.labellers]
        if len(runs) != year.n_runs:
            findings.errors.append(
                f"runs: there are {len(runs)}, and {self._entry.year} takes {year.n_runs}."
            )
        seeds = [run.record.get("seed") for run in runs if run.record.get("seed") is not None]
        if len({run.checkpoint.resolve() for run in runs}) < len(runs) or len(set(seeds)) < len(seeds):
            findings.errors.append("runs: two have the same checkpoint or seed, so they are not independent.")
        if any(_design(it) != _design(self.labellers[0]) for it in self.labellers):
            findings.errors.append("runs: they differ in their networks, plugins or post-processing.")
        for path, labeller, run, score in zip(paths, self.labellers, runs, self._scores, strict=True):
            if (status := run.record.get("status", "without a record")) != "finished":
                findings.errors.append(f"runs: {path} is not finished, but {status}.")
            if lacking := [name for name in year.classes if name not in labeller.classes]:
                findings.errors.append(f"runs: {path} does not detect {listed(lacking)}.")
            if n_missing := score.get("missing_clips"):
                findings.notes.append(f"The dev-test score of {path} lacks {n_missing} clips.")
            if score.get("tuned_on_test_clips"):
                findings.notes.append(
                    f"The dev-test score of {path} is tuned on its clips, so it is too high."
                )
        if any(model.uses_embeddings for model in self.labellers[0].models):
            findings.notes.append("Parameters, MACs and energy leave out the model that made the embeddings.")

    def metadata(self, baseline_energy: dict[str, Any] | None = None) -> dict[str, Any]:
        system, first = self._system, self.labellers[0]
        trained = _design(first)
        # The organisers take any author who has the key as corresponding.
        authors = [
            it.model_dump(exclude=set() if it.corresponding else {"corresponding"})
            for it in self._entry.authors
        ]
        filled = {
            "submission": {
                "label": self.label,
                "name": system.name,
                "abbreviation": system.abbreviation,
                "authors": authors,
            },
            "system": {
                "description": {
                    "input_channels": "mono",
                    "input_sampling_rate": first.geometry.sample_rate / 1000,
                    "acoustic_features": "log-mel amplitude",
                    "training_plugins": list(trained["plugins"]),
                    "post_processing": trained["post_processing"],
                    "ensemble_method_subsystem_count": len(first.models),
                },
                "complexity": {
                    "total_parameters": trained["parameters"],
                    "macs": sum(map(n_macs, first.models)),
                    "energy_consumption": figures.energy(self._records),
                    "baseline_energy_consumption": baseline_energy,
                },
                "source_code": system.source_code,
            },
        } | figures.devtest_results(self._scores, self._year)
        return overlaid(filled, with_likely_keys(system.metadata, self._year))

    def write_outputs(self, files: dict[str, AudioFile], folder: Path, scratch: Path) -> None:
        """From here on, the metadata has the energy that this took."""
        for number, (labeller, records) in enumerate(
            zip(self.labellers, self._records, strict=True), start=1
        ):
            title, labelled = f"{self.label}, run {number}", scratch / f"{self.label}_{number}"
            records["evaluation"] = [label_evaluation_set(title, labeller, files, labelled, self._options)]
            if self._year.takes_scores:
                for kind, name in zip((SCORES, RAW_SCORES), score_folders(self.label, number), strict=True):
                    (labelled / kind).rename(folder / name)
            elif number == 1:
                self._write_detections(labelled / SCORES, list(files), folder)
            for table in self._system.runs[number - 1].glob("codecarbon/*.csv"):
                shutil.copy(table, folder / f"{self.label}_run{number}_{table.name}")

    def _write_detections(self, scores: Path, clips: list[str], folder: Path) -> None:
        parts, by_stem = read_scores(scores, self._year.classes), {stem(clip): clip for clip in clips}
        names = [by_stem[clip] for part in parts for clip in part.clips]
        starts = np.cumsum([0, *(len(part.clips) for part in parts)])
        for name, threshold in detection_files(self.label).items():
            each = [runs_of(part.frames > threshold, part.times_s) for part in parts]
            events = Events.joined(
                [replace(it, clip=it.clip + start) for it, start in zip(each, starts, strict=False)]
            )
            write_table(events.to_table(names, self._year.classes)[DETECTION_COLUMNS], folder / name)


def label_evaluation_set(
    title: str, labeller: Labeller, files: dict[str, AudioFile], out: Path, options: Options
) -> figures.Record:
    """The record has the energy that this took."""
    say(f"{title}. {labeller.summary}")
    done = predict(labeller, files, out, options)
    if done.failed:
        raise UserError("\n".join(done.failed.values()))
    return vars(done.record)


def _design(labeller: Labeller) -> dict[str, Any]:
    """What the runs of one system share."""
    return {
        "parameters": sum(map(n_parameters, labeller.models)),
        "plugins": labeller.models[0].stored.stamp.get("plugins", {}),
        "post_processing": list(labeller.post_processing.editors),
    }
