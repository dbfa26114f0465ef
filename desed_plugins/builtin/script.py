"""What `train_sed.py` is to DESED_task: build everything, fit, then test the best model."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from desed_plugins.builtin.config import Config
from desed_plugins.builtin.datasets import load_datasets
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.builtin.progress import RunProgress
from desed_plugins.builtin.shares import Share
from desed_plugins.errors import UserError

MONITORED = "val/obj_metric"
# So that no process of one seed draws what a process of the next seed does.
RANK_STRIDE = 1_000_003
MIXED_PRECISIONS = {"16": "16-mixed", "bf16": "bf16-mixed"}


@dataclass(frozen=True)
class Flags:
    log_dir: Path
    gpus: int | None = None
    """None takes a GPU if there is one."""
    strong_real: bool = False
    resume_from_checkpoint: Path | None = None
    test_from_checkpoint: Path | None = None
    nodes: int = 1
    cpu_processes: int = 1

    @property
    def n_devices(self) -> int:
        """On each node."""
        return self.gpus or self.cpu_processes

    @property
    def n_processes(self) -> int:
        return self.nodes * self.n_devices

    @property
    def on_gpu(self) -> bool:
        return self.gpus != 0 and self.cpu_processes == 1 and torch.cuda.is_available()

    @property
    def hardware(self) -> dict[str, Any]:
        """As the Trainer takes it."""
        return {
            "accelerator": "cuda" if self.on_gpu else "cpu",
            "devices": self.n_devices,
            "num_nodes": self.nodes,
            "strategy": "ddp" if self.n_processes > 1 else "auto",
        }

    @cached_property
    def share(self) -> Share:
        """This process's. Only a Trainer knows the ways of torchrun, srun and Lightning's own launcher."""
        self._check()
        if self.n_processes == 1:
            return Share()
        with _quiet_lightning():
            trainer = pl.Trainer(barebones=True, **self.hardware)
        return Share(trainer.global_rank, trainer.world_size)

    def _check(self) -> None:
        if (self.gpus or 0) > (n_gpus := torch.cuda.device_count()):
            raise UserError(f"--gpus {self.gpus}: there {f'are {n_gpus}' if n_gpus else 'is no GPU'}.")
        if self.gpus and self.cpu_processes > 1:
            raise UserError("Give --gpus or --cpu-processes, not both.")
        if self.test_from_checkpoint and self.n_processes > 1:
            raise UserError("A checkpoint is tested on one device. Ask for no more.")


def train_and_test(config: Config, flags: Flags) -> MeanTeacher:
    """Returns the module, with the weights that were tested. Of several processes, only the first tests."""
    share = flags.share
    data = load_datasets(config, flags.strong_real, test_only=flags.test_from_checkpoint is not None)
    with _quiet_lightning():
        _seed(config, rank=0)
        module = MeanTeacher(config, data, share)
        trainer, best = _fitting_trainer(config, flags, validates=data.validation is not None)
        if share.rank:
            # The same first weights, which the teacher keeps, but dropout and mixup of its own.
            _seed(config, share.rank)
        if flags.test_from_checkpoint is None:
            trainer.fit(module, ckpt_path=flags.resume_from_checkpoint, weights_only=True)
        if share.n_processes > 1:
            torch.distributed.destroy_process_group()
            if share.rank:
                return module
            trainer = _trainer(config, trainer.logger, accelerator=flags.hardware["accelerator"], devices=1)
        if tested := flags.test_from_checkpoint or best.best_model_path:
            _load_weights(module, Path(tested))
        if data.test:
            trainer.test(module, verbose=False)
    return module


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    for chatty in ("pytorch_lightning", "pytorch_lightning.utilities.rank_zero"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings(
            "ignore", ".*directory .* exists and is not empty|.*LeafSpec|.*dirpath has changed"
        )
        yield


def _seed(config: Config, rank: int) -> None:
    if config.training.seed is not None:
        pl.seed_everything((config.training.seed + rank * RANK_STRIDE) % 2**32, workers=True, verbose=False)


def _fitting_trainer(config: Config, flags: Flags, validates: bool) -> tuple[pl.Trainer, ModelCheckpoint]:
    training, log_dir = config.training, flags.log_dir.resolve()
    logger = CSVLogger(log_dir.parent, log_dir.name)
    best = ModelCheckpoint(
        logger.log_dir, monitor=MONITORED if validates else None, mode="max", save_last=True
    )
    stopping = (
        [EarlyStopping(MONITORED, patience=training.early_stop_patience, mode="max")] if validates else []
    )
    progress = [RunProgress(log_dir.name)] if training.enable_progress_bar else []
    trainer = _trainer(
        config,
        logger,
        **flags.hardware,
        use_distributed_sampler=False,
        max_epochs=training.n_epochs,
        accumulate_grad_batches=training.accumulate_batches,
        gradient_clip_val=training.gradient_clip,
        check_val_every_n_epoch=training.validation_interval if validates else 1,
        limit_val_batches=None if validates else 0,
        callbacks=[*stopping, best, *progress],
        num_sanity_val_steps=0,
        log_every_n_steps=10,
    )
    return trainer, best


def _trainer(config: Config, logger: Any, **options: Any) -> pl.Trainer:
    precision: Any = MIXED_PRECISIONS.get(str(config.training.precision), config.training.precision)
    return pl.Trainer(
        precision=precision,
        deterministic=config.training.deterministic,
        logger=logger,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )


def _load_weights(module: MeanTeacher, checkpoint: Path) -> None:
    try:
        module.load_state_dict(torch.load(checkpoint, map_location="cpu", weights_only=True)["state_dict"])
    except RuntimeError as error:
        raise UserError(f"{checkpoint} does not fit the config's `net:` and `feats:`. {error}") from None
