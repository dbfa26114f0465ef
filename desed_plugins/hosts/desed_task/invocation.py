"""A `train_sed.py` at the moment when it has parsed its flags, and has not yet done any work."""

import argparse
import io
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch

from desed_plugins.data.audio import list_audio
from desed_plugins.data.classes import classes_of
from desed_plugins.data.splits import SCORED, read_splits
from desed_plugins.data.tables import read_durations
from desed_plugins.errors import UserError
from desed_plugins.hosts.fixes import DONE, Fix, Patches, wrap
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
    if not run.tested_checkpoint:
        _check_training(run.section("training"), {name: len(split.audio) for name, split in splits.items()})
    tables: dict[Path, Any] = {}
    for name, split in splits.items():
        if split.labels is not None:
            tables[Path(data[f"{name}_tsv"])] = split.labels.copy
        if durations := data.get(f"{name}_dur"):
            # Read when asked for, since the script may yet have to write it.
            tables[Path(durations)] = partial(read_durations, Path(durations))

    def read_csv(original: Any, source: Any, *args: Any, **options: Any) -> pd.DataFrame:
        if isinstance(source, str | Path) and Path(source) in tables and options.get("sep") == "\t":
            table = tables[Path(source)]()
            # The host drops each row with an empty cell, even in a column that it does not use.
            gaps = [name for name in table if name != "confidence" and (table[name] == "").any()]
            source = io.StringIO(table.drop(columns=gaps).to_csv(sep="\t", index=False))
        return original(source, *args, **options)

    yield wrap(pd, "read_csv", read_csv)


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


def _check_training(training: dict[str, Any], n_clips: dict[str, int]) -> None:
    """Settings on which the scripts fail obscurely, or only after the last epoch."""
    if 0 in training.get("batch_size", ()):
        raise UserError(
            "DESED_task needs strong, weak and unlabelled clips in each batch, but training.batch_size has "
            "a 0. `desed-plugins train` can do without a group."
        )
    if training.get("validation_interval", 1) > training.get("n_epochs", sys.maxsize):
        raise UserError("training.validation_interval exceeds n_epochs, so there would be no best model.")
    if {"synth", "weak", "unlabeled"} <= n_clips.keys() and len(training.get("batch_size", ())) == 3:
        n_weak = round(n_clips["weak"] * training.get("weak_split", 1))
        available = [n_clips["synth"] + n_clips.get("strong", 0), n_weak, n_clips["unlabeled"]]
        if any(have < need for have, need in zip(available, training["batch_size"], strict=True)):
            raise UserError(
                f"training.batch_size is {training['batch_size']}, but there are only {available} strong, "
                "weak and unlabelled training clips."
            )


INVOCATION_REPAIRS: tuple[Fix, ...] = (
    cpu_without_gpu,
    seed_zero_seeds,
    checked_tables,
    evaluation_audio_resampled,
)
