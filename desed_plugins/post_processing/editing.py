"""Runs the plugins that edit scores, after tuning them where they ask for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from desed_plugins.core.plugin import Plugin
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.tuning import Choice, Objective
from desed_plugins.data.clip_names import plain
from desed_plugins.data.scores import Scores
from desed_plugins.errors import UserError
from desed_plugins.scoring.events import GroundTruth
from desed_plugins.scoring.inputs import require_all_clips
from desed_plugins.scoring.psds import SCENARIOS, threshold_free_psds

Editor = Callable[..., Any]
"""A plugin's `edit_scores`."""


@dataclass(frozen=True)
class Evidence:
    """What plugins may be tuned on. Each part is called only if a plugin needs it."""

    validation: Callable[[], tuple[Sequence[Scores], GroundTruth]] | None = None
    training_events: Callable[[], pd.DataFrame] | None = None
    allow_test_clips: bool = False
    """Whether they may hold clips that are reported on. The result then says how many."""


@dataclass
class Processing:
    """What the plugins did, as plain values."""

    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each plugin's options as it ran with them. Given again, they repeat the result without tuning."""
    tuned: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those of them that were chosen from data."""
    changed: dict[str, bool] = field(default_factory=dict)
    tuned_on_test_clips: int = 0


def post_process(
    plugins: PluginSet, scores: list[Scores], truth: GroundTruth, evidence: Evidence
) -> Processing:
    """Replace the items of `scores` with edited copies, one by one so that memory does not double."""
    tuning, done = _Tuning(truth, evidence), Processing()
    for name in plugins.implementing("edit_scores"):
        asked, plugin = plugins.options[name], tuning.tune(name, plugins.plugins[name])
        edit = editor(plugins, name, plugin)
        done.changed[name] = _apply(name, edit, scores)
        done.options[name] = options = plugin.model_dump(mode="json")
        if chosen := {key: value for key, value in options.items() if value != asked[key]}:
            done.tuned[name] = chosen
        tuning.follow(name, edit)
    done.tuned_on_test_clips = len(tuning.test_clips_seen)
    return done


def editor(plugins: PluginSet, name: str, tuned: Plugin) -> Editor:
    """The hook of the plugin `name`, once `tuned` has taken its place."""
    return dict(PluginSet(plugins.plugins | {name: tuned}).callers("edit_scores"))[name]


def _apply(name: str, edit: Editor, scores: list[Scores]) -> bool:
    changed = False
    for index, before in enumerate(scores):
        scores[index] = after = before.copy()
        edit(scores=after)
        after.check(name)
        changed = changed or not after.equals(before)
    return changed


class _Tuning:
    """The validation scores follow the test scores through the plugins, but only as far as one needs them."""

    def __init__(self, truth: GroundTruth, evidence: Evidence) -> None:
        self.classes: Sequence[str] = truth.classes
        self.test_clips_seen: set[str] = set()
        self._test, self._evidence = truth, evidence
        self._validation: tuple[list[Scores], GroundTruth] | None = None
        self._pending: list[tuple[str, Editor]] = []

    def tune(self, name: str, plugin: Plugin) -> Plugin:
        self._asker = name
        return plugin.tuned(self)

    def follow(self, name: str, edit: Editor) -> None:
        self._pending.append((name, edit))

    def best_per_class(
        self, choices: Sequence[Choice], edit: Callable[[Scores, Choice], None], objective: Objective
    ) -> list[Choice]:
        scores, truth = self._validation_so_far()
        results = []
        for choice in choices:
            tried = [part.copy() for part in scores]
            for part in tried:
                edit(part, choice)
            (result,) = threshold_free_psds(tried, truth, [SCENARIOS[objective]])
            per_class = result.per_class
            results.append([per_class.get(name, 0) for name in self.classes])
        # Rounded, so that choices which differ only by the order of a sum count as equal.
        return [choices[best] for best in np.round(results, 12).argmax(axis=0)]

    def event_lengths_s(self) -> list[np.ndarray]:
        if self._evidence.training_events is None:
            raise UserError(f"{self._asker} needs the training events. Give them with --training-labels.")
        events = self._evidence.training_events()
        self._guard("training labels", events)
        lengths_s = (events.offset - events.onset).to_numpy(float)
        return [lengths_s[(events.event_label == name).to_numpy()] for name in self.classes]

    def _validation_so_far(self) -> tuple[list[Scores], GroundTruth]:
        if self._validation is None:
            if self._evidence.validation is None:
                raise UserError(
                    f"Tuning {self._asker} needs a validation set. Give --validation, "
                    "--validation-ground-truth and --validation-durations."
                )
            scores, truth = self._evidence.validation()
            require_all_clips(scores, truth, "The validation set")
            self._guard("validation set", truth.events.to_table(truth.clips, truth.classes))
            self._validation = [replace(part, split="validation") for part in scores], truth
        while self._pending:
            _apply(*self._pending.pop(0), self._validation[0])
        return self._validation

    def _guard(self, source: str, events: pd.DataFrame) -> None:
        test = self._test.events.to_table(self._test.clips, self._test.classes)
        shared = shared_clips(events, test)
        if shared and not self._evidence.allow_test_clips:
            raise UserError(
                f"{self._asker} would be tuned on {len(shared)} of the clips that it is scored on: they are "
                f"in the {source} too, so the figures would be too high. Tune on other clips, or accept "
                "that with --allow-tuning-on-test."
            )
        self.test_clips_seen |= shared


def shared_clips(first: pd.DataFrame, second: pd.DataFrame) -> set[str]:
    """Generated sets number their clips alike, so a name counts only if the events mostly bear it out."""

    def keyed(events: pd.DataFrame) -> set[tuple[str, str, float]]:
        events = events.dropna(subset="event_label")
        return set(zip(map(plain, events.filename), events.event_label, events.onset.round(2), strict=True))

    one, other = keyed(first), keyed(second)
    namesakes = {event[0] for event in one} & {event[0] for event in other}
    alike = {event[0] for event in one & other}
    return namesakes if 2 * len(alike) > len(namesakes) else set()
