"""Post-processing and scoring for a run whose raw scores are still in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.tuning import Choice, Objective
from desed_plugins.data.scores import Scores
from desed_plugins.post_processing.editing import Editor, Evidence, editor, post_process
from desed_plugins.scoring.conventions import Convention
from desed_plugins.scoring.decoding import decode_all, even_thresholds
from desed_plugins.scoring.events import GroundTruth
from desed_plugins.scoring.inputs import require_all_clips
from desed_plugins.scoring.psds import SCENARIOS, psds_at_points, threshold_free_psds

ByModel = Mapping[str, Sequence[Scores]]
"""Such as `{"student": ..., "teacher": ...}`."""


@dataclass(frozen=True)
class Processed:
    processed: dict[str, list[Scores]]
    post_processing: dict[str, dict[str, Any]]
    """For each model, the fields of `Processing`."""

    def n_changed(self, plugin: str) -> int:
        """The models whose scores it changed."""
        return sum(done["changed"][plugin] for done in self.post_processing.values())

    def scores(self, truth: GroundTruth, n_thresholds: int = 50) -> list[dict[str, Any]]:
        """The run record's entries, one for each model and convention."""
        figures, scenarios = [], list(SCENARIOS.values())
        for model, scores in self.processed.items():
            points = decode_all(scores, truth, even_thresholds(n_thresholds))
            leak = {"tuned_on_test_clips": self.post_processing[model]["tuned_on_test_clips"]}
            for convention, results in (
                (Convention.PSDS_EVAL_05, psds_at_points(points, truth, scenarios)),
                (Convention.THRESHOLD_FREE, threshold_free_psds(scores, truth, scenarios)),
            ):
                values = {name: result.value for name, result in zip(SCENARIOS, results, strict=True)}
                figures.append({"model": model, "convention": convention.value} | values | leak)
        return figures


def process_models(
    plugins: PluginSet,
    test: ByModel,
    truth: GroundTruth,
    validation: Callable[[], tuple[ByModel, GroundTruth]] | None = None,
    training_events: pd.DataFrame | None = None,
    allow_tuning_on_test: bool = False,
) -> Processed:
    """Tune the plugins for each model, and apply them to its raw test scores.

    `validation` is called at most once, and only if a plugin is tuned. The arguments are not changed.
    """
    validated = validation and cache(validation)
    evidence = Evidence(
        None, None if training_events is None else lambda: training_events, allow_tuning_on_test
    )
    final = Processed({model: list(raw) for model, raw in test.items()}, {})
    for model, scores in final.processed.items():
        for part in scores:
            part.check(f"The {model}")
        require_all_clips(scores, truth, f"The {model}")
        if validated:
            evidence = replace(evidence, validation=partial(_validation_of, model, validated))
        final.post_processing[model] = asdict(post_process(plugins, scores, truth, evidence))
    return final


@dataclass
class Needs:
    """What the plugins will be tuned on."""

    validation: bool = False
    training_events: bool = False


def rehearse(plugins: PluginSet, classes: Sequence[str]) -> Needs:
    """Run the plugins on no clips, so that options which do not fit the classes fail before training."""
    tuning = _Rehearsal(classes)
    for name in plugins.implementing("edit_scores"):
        edit = editor(plugins, name, plugins.plugins[name].tuned(tuning))
        edit(scores=tuning.no_clips())
        tuning.earlier.append(edit)
    return tuning.needs


class _Rehearsal:
    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes
        self.earlier: list[Editor] = []
        self.needs = Needs()

    def no_clips(self) -> Scores:
        shape = (0, len(self.classes))
        return Scores(np.empty((*shape, 1)), [], self.classes, np.array([0.0, 1.0]), np.empty(shape))

    def best_per_class(
        self, choices: Sequence[Choice], edit: Callable[[Scores, Choice], None], objective: Objective
    ) -> list[Choice]:
        self.needs.validation = True
        for earlier in self.earlier:
            earlier(scores=replace(self.no_clips(), split="validation"))
        return [choices[0]] * len(self.classes)

    def event_lengths_s(self) -> list[np.ndarray]:
        self.needs.training_events = True
        return [np.ones(1)] * len(self.classes)


def _validation_of(
    model: str, validation: Callable[[], tuple[ByModel, GroundTruth]]
) -> tuple[Sequence[Scores], GroundTruth]:
    by_model, truth = validation()
    for part in by_model[model]:
        part.check(f"On the validation set, the {model}")
    return by_model[model], truth
