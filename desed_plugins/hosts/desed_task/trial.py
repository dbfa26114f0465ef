"""Cutting a script's Trainer down to a trial run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger

from desed_plugins.hosts.fixes import wrap

ONE_STEP = {"max_epochs": 1, "min_epochs": None, "limit_train_batches": 1, "check_val_every_n_epoch": 1}


@contextmanager
def trainers_in_trial(scratch: Path) -> Iterator[None]:
    """One batch in one epoch, whose logs and checkpoints go to `scratch`."""

    def init_logger(original: Any, logger: Any, save_dir: Any = None, *args: Any, **kwargs: Any) -> None:
        original(logger, str(scratch), *args, **kwargs)

    def init_trainer(original: Any, trainer: Trainer, **arguments: Any) -> None:
        if not isinstance(arguments.get("logger", True), bool | CSVLogger | TensorBoardLogger):
            # A trial is no experiment, and must not show up among the user's in a tracking service.
            arguments["logger"] = CSVLogger(scratch, "trial")
        for callback in arguments.get("callbacks") or ():
            if isinstance(callback, ModelCheckpoint) and callback.dirpath:
                callback.dirpath = str(scratch / "checkpoints")
        original(trainer, **arguments | ONE_STEP | {"default_root_dir": str(scratch)})

    with (
        wrap(CSVLogger, "__init__", init_logger),
        wrap(TensorBoardLogger, "__init__", init_logger),
        wrap(Trainer, "__init__", init_trainer),
    ):
        yield
