"""The epochs of one FDY-SED run: with plugins, saved after each, and resumed after a kill."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.errors import UserError
from desed_plugins.hosts import stamp
from desed_plugins.hosts.checkpoint_files import LAST, save_checkpoint
from desed_plugins.hosts.fdy_sed import checkpoint
from desed_plugins.hosts.fdy_sed.host import LoopHost
from desed_plugins.hosts.fdy_sed.step import PluggedEpoch
from desed_plugins.hosts.non_finite import kept_finite
from desed_plugins.hosts.session import Session
from desed_plugins.messages import say
from desed_plugins.signals import uninterrupted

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
        session: Session,
        folder: Path,
        tests_last: bool,
    ) -> None:
        self._host, self._plugins, self._pipeline, self._session = host, plugins, pipeline, session
        self._folder, self._record, self._tests_last = folder, session.records[folder], tests_last
        self._results: dict[str, list[list[float]]] = {"train": [], "validation": []}
        self._best: dict[str, Any] = {}
        self._n_restored = 0
        self._n_steps = 0

    @contextmanager
    def running(self, resumed: Path | None) -> Iterator[None]:
        host = self._host
        self._pipeline.setup(host)
        self._record.left_alone = host.left_alone
        if resumed:
            self._resume(resumed, checkpoint.load(resumed))
        self._save(MODELS)
        with (
            kept_finite(host.student, self._pipeline, self._position) as self._watch,
            host.train_cfg["optimizer"].register_step_post_hook(self._count_step),
        ):
            yield

    def _resume(self, path: Path, stored: Mapping[str, Any]) -> None:
        trained = stamp.checked_stamp(stored[stamp.STAMP_KEY], self._record.classes, None)
        stamp.resume_plugins(self._pipeline, trained)
        self._results, self._best = stored["results"], stored["best"]
        self._n_restored = len(self._results["train"])
        if self._n_restored > self._host.n_epochs:
            raise UserError(
                f"{path} has {self._n_restored} epochs, but training.n_epochs is {self._host.n_epochs}."
            )
        checkpoint.restore_loop(self._host.train_cfg, stored)
        stamp.record_resumed(self._record, path, trained)
        self._record.activity = self._pipeline.activity
        say(f"Resuming after epoch {self._n_restored} from {path}")

    def train(self, original: Any, train_cfg: dict[str, Any]) -> tuple[Any, ...]:
        if self._is_replaying:
            # The log has these epochs' lines already.
            logging.disable(logging.INFO)
            return tuple(self._results["train"][train_cfg["epoch"]])
        self._n_steps = self._record.steps
        plugged = self._pipeline.plugins
        losses = PluggedEpoch(self._host, self._pipeline, original).run() if plugged else original(train_cfg)
        self._watch.check_weights()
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
        renewed = []
        for model, network in MODELS.items():
            improved = getattr(bests, f"{model}_best_state_dict") is not before[model]
            # While no epoch has scored above 0 the script has no best model, and would fail to test one.
            if not self._is_replaying and (improved or not getattr(bests, f"{model}_best_val_metric")):
                self._best[model] = checkpoint.snapshot(train_cfg[network])
                renewed.append(model)
            tested = train_cfg[network].state_dict() if self._tests_last else self._best[model]
            setattr(bests, f"{model}_best_state_dict", tested)
        if self._is_replaying:
            logging.disable(logging.NOTSET)
        else:
            self._save(renewed)
        return result

    def _save(self, renewed: Collection[str]) -> None:
        """last.ckpt holds the best weights too. So it comes first, and a resumed run writes them again."""
        train_cfg, last = self._host.train_cfg, self._folder / LAST
        with uninterrupted():
            self._session.read_meter()
            ours = {"results": self._results, "best": self._best, stamp.STAMP_KEY: self._stamp()}
            save_checkpoint(checkpoint.loop_state(train_cfg) | ours, last)
            for model, path in zip(MODELS, train_cfg["best_paths"], strict=True):
                if model in renewed and model in self._best:
                    save_checkpoint(self._best[model], Path(path))
            self._session.checkpointed(self._folder, last)

    def _position(self) -> tuple[int, int]:
        return self._host.train_cfg["epoch"], self._n_steps

    def _count_step(self, *_: Any) -> None:
        self._n_steps += 1

    def _stamp(self) -> dict[str, Any]:
        usage = stamp.for_prediction(self._host, self._plugins, {}) | {"companions": self._host.companions}
        return stamp.make_stamp(self._record, self._pipeline, None) | usage

    @property
    def _is_replaying(self) -> bool:
        return self._host.train_cfg["epoch"] < self._n_restored
