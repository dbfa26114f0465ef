"""Cutting a script's Trainer down to a trial run."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger

from desed_plugins.hosts.fixes import Patch, wrap


def trainers_in_trial(scratch: Path) -> Patch:
    """One batch in one epoch, whose logs and checkpoints go to `scratch`."""

    def init(original: Any, trainer: Trainer, **arguments: Any) -> None:
        logger = arguments.get("logger")
        if logger and not Path(getattr(logger, "save_dir", None) or "").is_relative_to(scratch):
            # Scripts call TensorBoard's own methods.
            arguments["logger"] = (TensorBoardLogger if isinstance(logger, TensorBoardLogger) else CSVLogger)(
                scratch
            )
        for callback in arguments.get("callbacks") or ():
            if isinstance(callback, ModelCheckpoint) and callback.dirpath:
                callback.dirpath = scratch / "checkpoints"
        short = {"max_epochs": 1, "min_epochs": None, "limit_train_batches": 1, "check_val_every_n_epoch": 1}
        original(trainer, **arguments | short | {"default_root_dir": scratch})

    return wrap(Trainer, "__init__", init)
