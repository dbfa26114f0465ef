"""A `train_sed.py` at the moment when it has parsed its flags, and has not yet done any work."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from desed_plugins.data.audio import list_audio
from desed_plugins.data.classes import classes_of
from desed_plugins.data.splits import SCORED, read_splits
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.inputs import check_clip_names, check_training, serve_tables
from desed_plugins.hosts.fixes import DONE, Fix, Patches
from desed_plugins.settings import read_yaml

INPUT_FLAGS = ("conf_file", "resume_from_checkpoint", "test_from_checkpoint", "eval_from_checkpoint")


@dataclass(frozen=True)
class Invocation:
    flags: argparse.Namespace
    typed: set[str]
    """The flags that the user gave."""
    config: dict[str, Any]
    classes: list[str] | None
    """None for a script that keeps its classes somewhere of its own."""

    @classmethod
    def of(cls, flags: argparse.Namespace, typed: set[str], typed_in: Path) -> "Invocation":
        """Also points the flags' paths at what the user meant, and gives the script the config's classes."""
        for name in typed.intersection(INPUT_FLAGS):
            if (path := typed_in / getattr(flags, name)).exists():
                setattr(flags, name, str(path))
            elif not Path(getattr(flags, name)).exists():
                raise UserError(f"--{name}: {path} does not exist.")
        if "log_dir" in typed:
            flags.log_dir = str(typed_in / flags.log_dir)
        config = read_yaml(Path(flags.conf_file))
        return cls(flags, typed, config, _install_classes(config))

    @property
    def tested_checkpoint(self) -> Path | None:
        path = self.flag("eval_from_checkpoint") or self.flag("test_from_checkpoint")
        return Path(path) if path else None

    @property
    def split_names(self) -> list[str]:
        if self.flag("eval_from_checkpoint"):
            return ["eval"]
        if self.flag("test_from_checkpoint"):
            return ["test"]
        return ["synth", *(["strong"] if self.flag("strong_real") else []), "weak", "unlabeled", *SCORED]

    def flag(self, name: str) -> Any:
        return getattr(self.flags, name, None)

    def section(self, name: str) -> dict[str, Any]:
        return self.config.get(name) or {}


def cpu_without_gpu(run: Invocation) -> Patches:
    """There is no GPU, so the script runs on the CPU."""
    if run.flag("gpus") in (None, "0") or torch.accelerator.is_available():
        return
    if "gpus" in run.typed:
        raise UserError(f"--gpus {run.flags.gpus}: there is no GPU. Use --gpus 0.")
    run.flags.gpus = "0"
    yield DONE


def seed_zero_seeds(run: Invocation) -> Patches:
    """training.seed 0 is a seed, not the lack of one."""
    if run.section("training").get("seed") == 0:
        pl.seed_everything(0, workers=True)
        yield DONE


def checked_tables(run: Invocation) -> Patches:
    """Labels and audio are checked before any training, and tables are read however they were saved."""
    data = run.section("data")
    if run.classes is None:
        return
    splits = read_splits(data, [name for name in run.split_names if f"{name}_folder" in data], run.classes)
    check_clip_names(splits)
    if not run.tested_checkpoint:
        check_training(run.section("training"), splits)
    yield serve_tables(data, splits)


def evaluation_audio_resampled(run: Invocation) -> Patches:
    """The evaluation set is resampled first; without it the script would succeed and write nothing."""
    data = run.section("data")
    if not run.flag("eval_from_checkpoint") or "eval_folder" not in data:
        return
    if (resampling := sys.modules.get("local.resample_folder")) and "eval_folder_44k" in data:
        resampling.resample_folder(data["eval_folder_44k"], data["eval_folder"], target_fs=data["fs"])
    if not any(path.suffix == ".wav" for path in list_audio(Path(data["eval_folder"]))):
        raise UserError(f"data.eval_folder holds no .wav file: {data['eval_folder']}")
    yield DONE


def _install_classes(config: dict[str, Any]) -> list[str] | None:
    stock = getattr(sys.modules.get("local.classes_dict"), "classes_labels", None)
    if stock is None:
        return classes_of(config) if "classes" in config else None
    classes = classes_of(config, default=list(stock))
    # In place, because the script has already imported it.
    stock.clear()
    stock.update((name, index) for index, name in enumerate(classes))
    return classes


INVOCATION_REPAIRS: tuple[Fix, ...] = (
    cpu_without_gpu,
    seed_zero_seeds,
    checked_tables,
    evaluation_audio_resampled,
)
