"""The epochs of one FDY-SED run: with plugins, saved after each, and resumed after a kill."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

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
from desed_plugins.hosts.step.plugged import PluggedStep
from desed_plugins.messages import say
from desed_plugins.ops.tracing import mapped
from desed_plugins.signals import uninterrupted

MODELS = ("stud", "tch")
"""The prefixes of BestModels' attributes, in the order of `best_paths`."""


class Training:
    """The script's loop always starts at epoch 0.

    For the epochs that a checkpoint holds, `train` and `validation` return at once what they returned then,
    so the script rebuilds its own history and best scores.
    """

    def __init__(
        self, host: LoopHost, plugins: PluginSet, pipeline: Pipeline, session: Session, folder: Path
    ) -> None:
        self._host, self._plugins, self._pipeline, self._session = host, plugins, pipeline, session
        self._folder, self._record = folder, session.records[folder]
        self._plugged = PluggedStep(host, pipeline, self._record)
        self._results: dict[str, list[Any]] = {"train": [], "validation": []}
        self._best: dict[str, Any] = {}
        self._n_restored, self._n_validations, self._n_steps, self._epoch = 0, 0, 0, -1

    @contextmanager
    def running(self, resumed: Path | None) -> Iterator[None]:
        host = self._host
        self._pipeline.setup(host)
        self._record.left_alone = host.left_alone
        self._session.found |= host.description | {"loader": host.loader_key}
        if resumed:
            self._resume(resumed, checkpoint.load(resumed))
        self.save(self._best)
        with (
            kept_finite(host.student, self._pipeline, lambda: (self._epoch, self._n_steps)) as self._watch,
            register_optimizer_step_post_hook(self._count_step),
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
        checkpoint.restore_loop(self._host, stored)
        stamp.record_resumed(self._record, path, trained)
        self._record.activity = self._pipeline.activity
        say(f"Resuming after epoch {self._n_restored} from {path}")

    def train(self, loop: Callable[[], Any]) -> Any:
        self._epoch += 1
        if self._is_replaying:
            # The log has these epochs' lines already.
            logging.disable(logging.INFO)
            return _replayed(self._results["train"][self._epoch])
        logging.disable(logging.NOTSET)
        self._n_steps = self._record.steps
        losses = PluggedEpoch(self._host, self._pipeline, self._plugged, loop, self._epoch).run()
        self._watch.check_weights()
        self._results["train"].append(_storable(losses))
        self._record.steps += len(self._host.training_loader())
        self._record.activity = self._pipeline.activity
        return losses

    def validation(self, validate: Callable[[], Any]) -> Any:
        """A script may validate more or less often than once an epoch."""
        self._n_validations += 1
        if self._is_replaying:
            return _replayed(self._results["validation"][self._n_validations - 1])
        self._results["validation"].append(_storable(metrics := validate()))
        return metrics

    def end_epoch(self, update: Callable[[], Any], bests: Any, tests_last: bool) -> Any:
        """Around `BestModels.update`, which decides what is best but keeps only the live weights."""
        before = {model: getattr(bests, f"{model}_best_state_dict") for model in MODELS}
        result = update()
        renewed = []
        for model, network in zip(MODELS, self._host.networks.values(), strict=False):
            improved = getattr(bests, f"{model}_best_state_dict") is not before[model]
            # While no epoch has scored above 0 the script has no best model, and would fail to test one.
            if not self._is_replaying and (improved or not getattr(bests, f"{model}_best_val_metric")):
                self._best[model] = checkpoint.snapshot(network)
                renewed.append(model)
            setattr(
                bests, f"{model}_best_state_dict", network.state_dict() if tests_last else self._best[model]
            )
        if self._is_replaying:
            logging.disable(logging.NOTSET)
        else:
            self.save(renewed)
        return result

    def save(self, renewed: Collection[str] = ()) -> None:
        """last.ckpt holds the best weights too. So it comes first, and a resumed run writes them again."""
        last = self._folder / LAST
        with uninterrupted():
            self._session.read_meter()
            ours = {"results": self._results, "best": self._best, stamp.STAMP_KEY: self._stamp()}
            save_checkpoint(checkpoint.loop_state(self._host) | ours, last)
            for model, path in zip(MODELS, self._host.state.get("best_paths", ()), strict=False):
                if model in renewed:
                    save_checkpoint(self._best[model], Path(path))
            self._session.checkpointed(self._folder, last)

    def _count_step(self, *_: Any) -> None:
        self._n_steps += 1

    def _stamp(self) -> dict[str, Any]:
        usage = stamp.for_prediction(self._host, self._plugins)
        # Without them, `predict` asks which clips to scale with.
        with suppress(UserError, TypeError):
            usage["companions"] = self._host.companions
        return stamp.make_stamp(self._record, self._pipeline, None) | usage

    @property
    def _is_replaying(self) -> bool:
        return self._epoch < self._n_restored


def _storable(figures: Any) -> Any:
    """As a weights-only checkpoint can hold them. Anything but numbers and text is not replayed."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, Tensor | np.ndarray | np.generic):
            return leaf.tolist()
        return leaf if isinstance(leaf, int | float | str) else None

    return mapped(plain, figures)


def _replayed(figures: Any) -> Any:
    return tuple(figures) if isinstance(figures, list) else figures
