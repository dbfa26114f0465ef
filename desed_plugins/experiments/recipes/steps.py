"""Training a model and testing it. Each step skips what is done, and takes up what was killed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from desed_plugins.builtin.config import Config
from desed_plugins.core.selection import OptionsByName
from desed_plugins.data.durations import durations_table
from desed_plugins.data.score_files import read_scores
from desed_plugins.data.split_names import SCORED
from desed_plugins.data.splits import Split, read_splits
from desed_plugins.data.tables import write_table
from desed_plugins.experiments.recipes.folders import LOG_DIR, StepFolder
from desed_plugins.experiments.recipes.naming import file_name
from desed_plugins.experiments.recipes.plan import Evaluation, Model
from desed_plugins.experiments.recipes.recipe import METRICS
from desed_plugins.files import atomic_path, read_versioned
from desed_plugins.hosts.checkpoint_files import LAST
from desed_plugins.messages import say
from desed_plugins.scoring import inputs
from desed_plugins.scoring.conventions import Convention
from desed_plugins.scoring.decoding import decode_all, even_thresholds
from desed_plugins.scoring.events import Events, GroundTruth
from desed_plugins.scoring.options import Metrics
from desed_plugins.scoring.psds import SCENARIOS, psds_at_points
from desed_plugins.settings import overlaid, write_yaml

SCORES, SCORES_FORMAT = "psds.json", 1
# A host stores its raw scores only for a plugin that edits them.
KEEP_SCORES: OptionsByName = {"temperature": {"value": 1}}


@dataclass(frozen=True)
class Training:
    runs: Path
    model: Model

    @property
    def folder(self) -> StepFolder:
        return StepFolder(self.runs / self.model.name)

    @property
    def is_done(self) -> bool:
        return self.folder.is_trained

    def run(self) -> None:
        runner, last = self.model.setup.runner, self.folder.newest(LAST)
        # FDY-SED finds its own checkpoint.
        resumed = {"resume_from_checkpoint": last} if last and not runner.is_fdy_sed else {}
        _start(self.model, self.model.first_test.keys if runner.script else {}, {}, self.folder.path, resumed)


@dataclass(frozen=True)
class Test:
    training: Training
    evaluation: Evaluation
    others: Sequence["Test"] = ()
    """Those of an ensemble's other members, whose raw scores are averaged in."""

    @property
    def editors(self) -> OptionsByName:
        return self.training.model.setup.editors or (KEEP_SCORES if self.evaluation.recipe.average else {})

    @property
    def folder(self) -> StepFolder:
        recipe, result = self.evaluation.recipe, self.evaluation.result
        how = [recipe.tested_model, recipe.tested_epoch, result.convention, self.editors]
        members = [other.training.model.name for other in self.others]
        name = file_name(result.test_set, [self.evaluation.test.identity, how, members])
        return StepFolder(self.training.folder.path / "tests" / name)

    @property
    def is_done(self) -> bool:
        return (self.folder.path / SCORES).exists()

    @property
    def scores(self) -> dict[str, float]:
        return read_versioned(self.folder.path / SCORES, SCORES_FORMAT)["scores"]

    def run(self) -> None:
        tested = {
            "test_from_checkpoint": self.training.folder.checkpoint(self.evaluation.recipe.tested_epoch)
        }
        editors = self.editors | self._average()
        config = _start(self.training.model, self.evaluation.test.keys, editors, self.folder.path, tested)
        stored = {"format": SCORES_FORMAT, "scores": self._measure(config)}
        with atomic_path(self.folder.path / SCORES) as scratch:
            scratch.write_text(json.dumps(stored), encoding="utf-8")

    def _average(self) -> OptionsByName:
        def stored(name: str) -> list[str]:
            folders = (it.folder.scores(self.evaluation.recipe.tested_model, name) for it in self.others)
            return [str(folder) for folder in folders if folder.is_dir()]

        options = {"runs": stored("test_raw"), "validation_runs": stored("validation_raw")}
        return {"average": options} if self.others else {}

    def _measure(self, config: Config) -> dict[str, float]:
        """From the host's own detections, since its figures may be in another convention than the paper's."""
        model, convention = self.evaluation.recipe.tested_model, Convention(self.evaluation.result.convention)
        split, metrics = _read_split(config, "test"), Metrics(n_thresholds=config.training.n_test_thresholds)
        truth = GroundTruth.of(split.labels, split.durations_s, config.classes)
        points: Sequence[Events]
        if self.editors:
            scores = read_scores(self.folder.scores(model, "test"), config.classes)
            points = decode_all(scores, truth, even_thresholds(metrics.n_thresholds))
        else:
            tables = inputs.Predictions.at(self.folder.detections(model))
            points = inputs.read_tables(tables, truth, convention, metrics, say).operating_points
        results = psds_at_points(points, truth, [SCENARIOS[name] for name in METRICS], convention)
        return {name: result.value for name, result in zip(METRICS, results, strict=True)}


def _start(
    model: Model, test: Mapping[str, Any], editors: OptionsByName, folder: Path, checkpoints: dict[str, Path]
) -> Config:
    setup = model.setup
    settings = overlaid(
        setup.config.model_dump(mode="json"), {"data": test, "training": {"seed": model.seed}}
    )
    settings["data"]["allow_leak"] |= setup.allow_leak
    if setup.runner.script:
        settings["data"] |= _durations(Config.parse(settings, model.name), folder)
    config = Config.parse(settings, model.name)
    plugins = setup.plugins | setup.accelerators | editors
    write_yaml(setup.runner.own_config(config) | {"plugins": plugins}, folder / "config.yaml")
    setup.runner.start(folder / "config.yaml", folder / LOG_DIR, checkpoints)
    return config


def _durations(config: Config, folder: Path) -> dict[str, str]:
    """The hosts need tables of durations, which the user's data may lack."""
    keys = {}
    for name in SCORED:
        if not Path(getattr(config.data, f"{name}_dur") or folder).is_file():
            write_table(durations_table(_read_split(config, name).durations_s), folder / f"{name}.tsv")
            keys[f"{name}_dur"] = str(folder / f"{name}.tsv")
    return keys


def _read_split(config: Config, name: str) -> Split:
    return read_splits(config.data.model_dump(), [name], config.classes)[name]
