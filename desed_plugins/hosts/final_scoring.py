"""The plugins that edit scores, on a host: checked before training, and applied after the host's own test."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.record import RunRecord
from desed_plugins.data.findings import Findings
from desed_plugins.data.host_configs import names_split
from desed_plugins.data.score_files import write_scores
from desed_plugins.data.scores import Scores
from desed_plugins.data.split_names import VALIDATION
from desed_plugins.data.splits import Split, inspect_splits
from desed_plugins.data.tables import EVENT_COLUMNS
from desed_plugins.errors import UserError
from desed_plugins.files import new_folder
from desed_plugins.ops.streams import borrowed_streams
from desed_plugins.post_processing.editing import shared_clips
from desed_plugins.post_processing.final_scores import ByModel, process_models, rehearse
from desed_plugins.scoring.events import GroundTruth

DEFAULT_N_THRESHOLDS = 50
STRONG_TRAINING = ("synth", "strong")
FOLDER_NAMES = {VALIDATION: "validation", "test": "test", "eval": "eval"}

Predict = Callable[[Split], Iterable[tuple[Sequence[str], Mapping[str, Sequence[Tensor]]]]]
"""For each batch that holds the split's clips: their paths, and each model's frame and clip scores."""


class FinalScoring:
    def __init__(
        self, plugins: PluginSet, data: Mapping[str, Any], classes: Sequence[str], target: str = "test"
    ) -> None:
        """`target` is the split whose scores are edited."""
        self._plugins, self._data, self._classes, self._target = plugins, data, classes, target
        self._splits: dict[str, Split] = {}
        self._training_events: pd.DataFrame | None = None
        if not plugins.implements("edit_scores"):
            return
        needs = rehearse(plugins, classes)
        self._splits = self._read([target, *([VALIDATION] if needs.validation else [])])
        if needs.validation:
            self._refuse_test_clips(self._splits[VALIDATION].labels, "validation set")
        if needs.training_events:
            name = next((name for name in STRONG_TRAINING if names_split(data, name)), STRONG_TRAINING[0])
            # Beside the target, so that the few clips which both have are left out, as in training.
            self._training_events = self._read([name, target])[name].labels
            self._refuse_test_clips(self._training_events, "training labels")

    def complete(
        self, record: RunRecord, folder: Path, predict: Predict, frame_s: float, n_thresholds: int
    ) -> None:
        """Add to the host's own scores in `record`, and write the score files to `folder`."""
        if self._splits:
            fresh = new_folder(folder / (f"scores_{n}" if n else "scores") for n in count())
            self._post_process(record, fresh, predict, frame_s, n_thresholds)
        skips = self._data.get("skip_missing") and record.scores
        n_missing = len((self._splits.get("test") or self._read(["test"])["test"]).missing) if skips else 0
        record.scores = [score | {"missing_clips": n_missing} for score in record.scores]

    def _post_process(
        self, record: RunRecord, folder: Path, predict: Predict, frame_s: float, n_thresholds: int
    ) -> None:
        @cache
        def raw(name: str) -> tuple[ByModel, GroundTruth]:
            scores = self._gather(self._splits[name], predict, frame_s)
            for model, parts in scores.items():
                write_scores(parts, folder / model / f"{FOLDER_NAMES[name]}_raw")
            return scores, self._truth(self._splits[name], scores)

        scores, truth = raw(self._target)
        # Whether test clips may be tuned on was settled before training.
        final = process_models(
            self._plugins, scores, truth, lambda: raw(VALIDATION), self._training_events, True
        )
        for model, parts in final.processed.items():
            write_scores(parts, folder / model / FOLDER_NAMES[self._target])
        record.post_processing = final.post_processing
        editors = self._plugins.implementing("edit_scores")
        record.plugins = record.plugins | {name: self._plugins.options[name] for name in editors}
        record.activity = {name: final.n_changed(name) for name in editors} | record.activity
        if len(truth.events):
            whole = len(truth.clips) == len(self._splits[self._target].files)
            facts = {"whole_test_set": whole, "post_processed": True}
            record.scores += [score | facts for score in final.scores(truth, n_thresholds)]

    def _gather(self, split: Split, predict: Predict, frame_s: float) -> ByModel:
        home = Path(self._data.get(f"{split.name}_folder") or "")
        clips = {home / clip: clip for clip in split.files}
        alike: dict[tuple[str, int], list[tuple[str, np.ndarray, np.ndarray]]] = defaultdict(list)
        with torch.no_grad(), borrowed_streams():
            for paths, by_model in predict(split):
                for model, outputs in by_model.items():
                    for path, frames, tags in zip(
                        paths, *(it.float().cpu().numpy() for it in outputs[:2]), strict=True
                    ):
                        # A loader may hold other sets' clips too.
                        if clip := clips.get(Path(path)):
                            alike[model, frames.shape[-1]].append((clip, frames, tags))
        if not alike:
            raise UserError(f"The plugins cannot edit scores: the script's loader gave no clip from {home}.")
        scores = defaultdict(list)
        for (model, n_frames), rows in alike.items():
            names, frames, tags = zip(*rows, strict=True)
            times_s = np.arange(n_frames + 1) * frame_s
            scores[model].append(Scores(np.array(frames), names, self._classes, times_s, np.array(tags)))
        return scores

    def _truth(self, split: Split, scores: ByModel) -> GroundTruth:
        """Of the clips that the script's loader gave, which in a debugging mode are only some."""
        labels = pd.DataFrame(columns=EVENT_COLUMNS) if split.labels is None else split.labels
        heard = {clip for parts in scores.values() for part in parts for clip in part.clips}
        return GroundTruth.of(labels, split.durations_s, self._classes).without_clips(
            split.files.keys() - heard
        )

    def _read(self, names: Sequence[str]) -> dict[str, Split]:
        """Without the notes, which the run's own check has given."""
        findings = Findings()
        splits = inspect_splits(self._data, names, self._classes, findings)
        Findings(findings.errors).report()
        return splits

    def _refuse_test_clips(self, events: pd.DataFrame, source: str) -> None:
        tested = self._splits[self._target].labels
        if (
            tested is not None
            and not self._data.get("allow_leak")
            and (shared := shared_clips(events, tested))
        ):
            raise UserError(
                f"The plugins would be tuned on {len(shared)} test clips, which are in the {source} too, so "
                "the figures would be too high. Tune on others, or add `allow_leak: true` beside the folders."
            )
