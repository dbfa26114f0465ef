"""Repairs that let a `fit` end at any moment, and go on later as if it had not."""

import shutil
import signal
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint

from desed_plugins.files import atomic_path
from desed_plugins.hosts.checkpoint_files import LAST
from desed_plugins.hosts.fixes import Fix, Patches, replace, wrap
from desed_plugins.hosts.stamp import LAST_IS_BEST
from desed_plugins.hosts.trainer_calls import TrainerCall
from desed_plugins.messages import say
from desed_plugins.ops.processes import gathered
from desed_plugins.ops.streams import restore_streams, stream_states
from desed_plugins.signals import uninterrupted

STREAMS_KEY = "desed_plugins_streams"

OnSaved = Callable[[Path], None]


def last_checkpoint_every_epoch(call: TrainerCall, on_saved: OnSaved) -> Patches:
    """last.ckpt is written at the start and after every epoch, not only when the metric improves."""
    trainer, best = call.trainer, call.trainer.checkpoint_callback
    if isinstance(best, ModelCheckpoint) and not trainer.fast_dev_run:
        last = _LastCheckpoint(trainer, best, on_saved)
        yield replace(best, "save_last", False)
        yield replace(trainer, "callbacks", [*trainer.callbacks, last])
        yield wrap(trainer.strategy.checkpoint_io, "save_checkpoint", last.write)
        yield wrap(trainer.strategy.checkpoint_io, "remove_checkpoint", last.remove_later)
        yield _before_first_epoch(trainer, last.save)


class _LastCheckpoint(Checkpoint):
    """Writing last.ckpt finishes an epoch. Only then is a new best model written, and the old one removed."""

    def __init__(self, trainer: Trainer, best: ModelCheckpoint, on_saved: OnSaved) -> None:
        self._trainer, self._best, self._on_saved = trainer, best, on_saved
        self._path: Path | None = None
        self._new_best: str | None = None
        self._outdated: list[str] = []

    def on_train_epoch_end(self, *_: Any) -> None:
        self.save()

    def save(self) -> None:
        with uninterrupted():
            self._path = self._path or self._own_path()
            _flush_logs(self._trainer)
            self._trainer.save_checkpoint(self._path, weights_only=False)
            while self._outdated:
                self._remove(self._outdated.pop())
            self._on_saved(self._path)

    def write(self, original: Any, checkpoint: dict[str, Any], path: Any, **options: Any) -> None:
        if path == self._best.best_model_path and self._best.save_top_k == 1 and self._trainer.is_last_batch:
            self._new_best = path
        elif path == self._path and self._new_best:
            checkpoint["callbacks"][self._best.state_key][LAST_IS_BEST] = True
            for each in (path, self._new_best):
                original(checkpoint, each, **options)
            self._new_best = None
        else:
            original(checkpoint, path, **options)

    def remove_later(self, original: Any, path: str) -> None:
        self._remove = original
        self._outdated.append(path)

    def _own_path(self) -> Path:
        """A script may give all its runs one folder."""
        resumed = self._trainer.ckpt_path and Path(self._trainer.ckpt_path).resolve()
        paths = (Path(str(self._best.dirpath), f"last-v{n}.ckpt" if n else LAST) for n in count())
        return next(path for path in paths if not path.exists() or path.resolve() == resumed)


def best_survives_resume(call: TrainerCall) -> Patches:
    """A resumed run takes the best model so far with it to its new folder."""
    trainer, best = call.trainer, call.trainer.checkpoint_callback

    def load_state(original: Any, state: dict[str, Any]) -> None:
        if not state["best_model_path"]:
            return
        written, resumed = Path(state["best_model_path"]), Path(trainer.ckpt_path).resolve()
        # The folder may have moved since, so look beside the checkpoint first.
        places = [resumed] if state.get(LAST_IS_BEST) else [resumed.with_name(written.name), written]
        if not (found := next(filter(Path.is_file, places), None)):
            say(f"The earlier best model, {written}, is gone. The best from here on will be tested.")
            return
        own = Path(best.dirpath, written.name)
        if trainer.is_global_zero and not own.exists():
            with atomic_path(own, durable=True) as scratch:
                shutil.copyfile(found, scratch)
        paths = {"best_model_path": str(own), "kth_best_model_path": str(own), "last_model_path": ""}
        scores = {str(own): state["best_model_score"]} if best.monitor else {}
        original(state | paths | {"dirpath": best.dirpath, "best_k_models": scores})

    if isinstance(best, ModelCheckpoint) and best.save_top_k == 1:
        yield wrap(best, "load_state_dict", load_state)


def random_streams_resume(call: TrainerCall) -> Patches:
    """A resumed run draws the batches, masks and mixes that an unbroken one would."""
    trainer = call.trainer
    stored: list[dict[str, Any]] = []

    def on_save(original: Any, checkpoint: dict[str, Any]) -> None:
        original(checkpoint)
        checkpoint[STREAMS_KEY] = gathered(stream_states())

    def on_load(original: Any, checkpoint: dict[str, Any]) -> None:
        original(checkpoint)
        stored[:] = checkpoint.get(STREAMS_KEY, ())

    def restore() -> None:
        if trainer.global_rank < len(stored):
            restore_streams(stored[trainer.global_rank])

    yield wrap(call.module, "on_save_checkpoint", on_save)
    yield wrap(call.module, "on_load_checkpoint", on_load)
    yield _before_first_epoch(trainer, restore)


def early_stop_survives_resume(call: TrainerCall) -> Patches:
    """A run that had stopped early trains no further when resumed, unless its patience was raised."""

    def load_state(stopper: EarlyStopping) -> Callable[..., None]:
        def load(original: Any, state: dict[str, Any]) -> None:
            original(state | {"patience": stopper.patience})
            if stopper.stopped_epoch and stopper.wait_count >= stopper.patience:
                say("This run had stopped early. To train on, raise training.early_stop_patience.")
                call.trainer.should_stop = True

        return load

    for stopper in call.trainer.early_stopping_callbacks:
        yield wrap(stopper, "load_state_dict", load_state(stopper))


def sigterm_left_alone(call: TrainerCall) -> Patches:
    """Lightning's own handler exits with 0, and in several processes can hang."""

    def register(original: Any) -> None:
        ours = signal.getsignal(signal.SIGTERM)
        original()
        if callable(ours) and signal.getsignal(signal.SIGTERM) is not ours:
            signal.signal(signal.SIGTERM, ours)

    yield wrap(call.trainer._signal_connector, "register_signal_handlers", register)


def _before_first_epoch(trainer: Trainer, act: Callable[[], None]) -> Any:
    """All is restored by then, and the loader has drawn nothing. Lightning has no hook there."""

    def run(original: Any) -> None:
        act()
        original()

    return wrap(trainer.fit_loop, "run", run)


def _flush_logs(trainer: Trainer) -> None:
    for logger in trainer.loggers:
        logger.save()
        if flush := getattr(getattr(logger, "experiment", None), "flush", None):
            flush()


# To be applied after `last_checkpoint_every_epoch`, so that its first checkpoint has the restored streams.
RESUME_REPAIRS: tuple[Fix, ...] = (best_survives_resume, random_streams_resume, early_stop_survives_resume)
