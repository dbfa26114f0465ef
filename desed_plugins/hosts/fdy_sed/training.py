"""The epochs of one FDY-SED run: with plugins, saved after each, and resumed after a kill."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.record import RunRecord
from desed_plugins.errors import UserError
from desed_plugins.hosts import stamp
from desed_plugins.hosts.fdy_sed import checkpoint
from desed_plugins.hosts.fdy_sed.host import LoopHost
from desed_plugins.hosts.fdy_sed.step import PluggedEpoch
from desed_plugins.messages import say

# The prefixes of BestModels' attributes, and the networks that they stand for, in the order of `best_paths`.
MODELS = {"stud": "net", "tch": "ema_net"}


class Training:
    """The script's loop always starts at epoch 0.

    For the epochs that a checkpoint holds, `train` and `validation` return at once what they returned then,
    so the script rebuilds its own history and best scores.
    """

    def __init__(
        self,
        host: LoopHost,
        plugins: PluginSet,
        pipeline: Pipeline,
        record: RunRecord,
        folder: Path,
        tests_last: bool,
    ) -> None:
        self._host, self._plugins, self._pipeline, self._record = host, plugins, pipeline, record
        self._folder, self._tests_last = folder, tests_last
        self._results: dict[str, list[list[float]]] = {"train": [], "validation": []}
        self._best: dict[str, Any] = {}
        self._n_restored = 0
        pipeline.setup(host)

    def resume(self, path: Path, stored: Mapping[str, Any]) -> None:
        trained = stamp.checked_stamp(stored[stamp.STAMP_KEY], self._record.classes, None)
        stamp.resume_plugins(self._pipeline, trained)
        self._results, self._best = stored["results"], stored["best"]
        self._n_restored = len(self._results["train"])
        if self._n_restored > self._host.n_epochs:
            raise UserError(
                f"{path} has {self._n_restored} epochs, but training.n_epochs is {self._host.n_epochs}."
            )
        checkpoint.restore_loop(self._host.train_cfg, stored)
        self._record.checkpoint, self._record.steps = str(path), trained["steps"]
        self._record.activity = self._pipeline.activity
        say(f"Resuming after epoch {self._n_restored} from {path}")

    def train(self, original: Any, train_cfg: dict[str, Any]) -> tuple[Any, ...]:
        if self._is_replaying:
            # The log has these epochs' lines already.
            logging.disable(logging.INFO)
            return tuple(self._results["train"][train_cfg["epoch"]])
        plugged = self._pipeline.plugins
        losses = PluggedEpoch(self._host, self._pipeline, original).run() if plugged else original(train_cfg)
        self._results["train"].append(list(map(float, losses)))
        self._record.steps += len(train_cfg["trainloader"])
        self._record.activity = self._pipeline.activity
        return losses

    def validation(self, original: Any, train_cfg: dict[str, Any]) -> tuple[Any, ...]:
        if self._is_replaying:
            return tuple(self._results["validation"][train_cfg["epoch"]])
        metrics = original(train_cfg)
        self._results["validation"].append(list(map(float, metrics)))
        return metrics

    def end_epoch(self, update: Any, bests: Any, train_cfg: dict[str, Any], *args: Any) -> Any:
        """Around `BestModels.update`, which decides what is best but keeps only the live weights."""
        before = {model: getattr(bests, f"{model}_best_state_dict") for model in MODELS}
        result = update(bests, train_cfg, *args)
        for (model, network), path in zip(MODELS.items(), train_cfg["best_paths"], strict=True):
            improved = getattr(bests, f"{model}_best_state_dict") is not before[model]
            # While no epoch has scored above 0 the script has no best model, and would fail to test one.
            if not self._is_replaying and (improved or not getattr(bests, f"{model}_best_val_metric")):
                self._best[model] = checkpoint.snapshot(train_cfg[network])
                checkpoint.save(self._best[model], Path(path))
            tested = train_cfg[network].state_dict() if self._tests_last else self._best[model]
            setattr(bests, f"{model}_best_state_dict", tested)
        if self._is_replaying:
            logging.disable(logging.NOTSET)
        # A run that is resumed into a new folder gets its own checkpoint even if no epoch is left.
        if train_cfg["epoch"] + 1 >= self._n_restored:
            ours = {"results": self._results, "best": self._best}
            ours[stamp.STAMP_KEY] = self._stamp()
            checkpoint.save(
                checkpoint.loop_state(train_cfg) | ours, self._folder / checkpoint.CHECKPOINT_NAME
            )
        return result

    def _stamp(self) -> dict[str, Any]:
        usage = stamp.for_prediction(self._host, self._plugins, {}) | {"companions": self._host.companions}
        return stamp.make_stamp(self._record, self._pipeline, None) | usage

    @property
    def _is_replaying(self) -> bool:
        return self._host.train_cfg["epoch"] < self._n_restored
