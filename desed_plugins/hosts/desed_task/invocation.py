"""A DESED_task script at the moment when it has parsed its flags, and has not yet done any work."""

import argparse
import glob
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from desed_plugins.data.audio import list_audio
from desed_plugins.data.classes import classes_of
from desed_plugins.data.split_names import SCORED
from desed_plugins.data.splits import Split, left_out_of_training, read_splits
from desed_plugins.errors import UserError, listed
from desed_plugins.hosts.desed_task.layouts import WITH_MAESTRO, check_schedule, layout_of
from desed_plugins.hosts.fixes import DONE, DoesNotFit, Fix, Patches
from desed_plugins.hosts.inputs import (
    UNKNOWN_CLASSES,
    check_batch_sizes,
    check_clip_names,
    n_training_clips,
    serve_tables,
    typed_path,
    unlist_missing,
)
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.trial_data import for_trial
from desed_plugins.settings import is_yaml, overlaid, read_yaml

CONFIG_FLAG = re.compile("(conf|config|cfg)(_file|_path)?")
CHECKPOINT_FLAGS = ("resume_from_checkpoint", "test_from_checkpoint", "eval_from_checkpoint")
OUTPUT_FLAG = re.compile("(log|save|exp|out|output|ckpt|checkpoint)_?(dir|path|folder|root)")


@dataclass(frozen=True)
class Invocation:
    flags: argparse.Namespace
    typed: set[str]
    """The flags that the user gave."""
    config: dict[str, Any]
    classes: list[str] | None
    """None for a script that keeps its classes somewhere of its own."""
    code: str
    """Of the script and its own modules."""
    session: Session

    @classmethod
    def of(cls, flags: argparse.Namespace, typed: set[str], code: str, session: Session) -> "Invocation":
        """Also points the flags' paths at what the user meant, and gives the script the config's classes."""
        typed_in = session.typed_in
        config_flag = config_flag_in(flags) or ""
        for name in typed & {config_flag, *CHECKPOINT_FLAGS}:
            setattr(flags, name, str(typed_path(name, getattr(flags, name), typed_in)))
        for name in filter(OUTPUT_FLAG.fullmatch, vars(flags)):
            if scratch := session.options.trial_folder:
                setattr(flags, name, str(scratch / name))
            elif name in typed:
                setattr(flags, name, str(typed_in / getattr(flags, name)))
        config = overlaid(_defaults(flags), read_yaml(Path(getattr(flags, config_flag))))
        return cls(flags, typed, config, _install_classes(config), code, session)

    @property
    def tested_checkpoint(self) -> Path | None:
        path = self.flag("eval_from_checkpoint") or self.flag("test_from_checkpoint")
        return Path(path) if path else None

    @property
    def split_names(self) -> list[str]:
        if self.flag("eval_from_checkpoint"):
            return ["eval"]
        has_maestro = layout_of(self.config) is WITH_MAESTRO
        maestro_test = ["real_maestro_val"] if has_maestro else []
        if self.flag("test_from_checkpoint"):
            return ["test", *maestro_test]
        trained = {name: None for group in layout_of(self.config) for name in group}
        # A script without that flag takes the real clips always or never.
        if not (has_maestro or getattr(self.flags, "strong_real", "strong_tsv" in self.code)):
            del trained["strong"]
        return [*trained, *SCORED, *maestro_test]

    def read_splits(self) -> dict[str, Split]:
        """The splits that the run uses, once it is known that the script can use them."""
        data, training = self.data, self.section("training")
        names = [name for name in self.split_names if self._may_read(name)]
        splits = read_splits(data, names, self.classes or ())
        check_clip_names(splits)
        _check_classes_occur(splits)
        if not self.tested_checkpoint:
            check_schedule(training)
            layout = layout_of(self.config)
            if names == self.split_names and len(training.get("batch_size", ())) == len(layout):
                n_clips = {name: n_training_clips(split, training) for name, split in splits.items()}
                available = [sum(n_clips.get(name, 0) for name in group) for group in layout]
                check_batch_sizes(training["batch_size"], available)
        return splits

    def _may_read(self, split: str) -> bool:
        """A fork's config often keeps the paths of a split that its code no longer uses."""
        folder = self.data.get(f"{split}_folder", False)
        return folder is not False and (f"{split}_folder" in self.code or Path(str(folder)).is_dir())

    @property
    def data(self) -> dict[str, Any]:
        # That table lists MAESTRO's whole recordings, not the clips cut from them.
        return {key: value for key, value in self.section("data").items() if key != "real_maestro_val_dur"}

    def flag(self, name: str) -> Any:
        return getattr(self.flags, name, None)

    def section(self, name: str) -> dict[str, Any]:
        return self.config.get(name) or {}


def config_flag_in(flags: argparse.Namespace) -> str | None:
    """The name of the one that gives the config, which is `conf_file` in the stock scripts."""
    names = (name for name in vars(flags) if CONFIG_FLAG.fullmatch(name))
    return next((it for it in names if it == "conf_file" or is_yaml(Path(str(getattr(flags, it))))), None)


def cpu_without_gpu(run: Invocation) -> Patches:
    """There is no GPU, so the script runs on the CPU."""
    if run.flag("gpus") in (None, "0", 0) or torch.accelerator.is_available():
        return
    if "gpus" in run.typed:
        raise UserError(f"--gpus {run.flags.gpus}: there is no GPU. Use --gpus 0.")
    run.flags.gpus = 0 if isinstance(run.flags.gpus, int) else "0"
    yield DONE


def seed_zero_seeds(run: Invocation) -> Patches:
    """training.seed 0 is a seed, not the lack of one."""
    if run.section("training").get("seed") == 0:
        pl.seed_everything(0, workers=True)
        yield DONE


def checked_tables(run: Invocation) -> Patches:
    """Labels and audio are checked before any training, and tables are read however they were saved."""
    if run.classes is None:
        raise DoesNotFit(UNKNOWN_CLASSES)
    splits = run.read_splits()
    run.session.left_out_of_training = left_out_of_training(splits)
    if run.session.options.trial_folder:
        splits = for_trial(splits)
    yield serve_tables(run.data, splits)
    yield unlist_missing(glob, run.data, splits)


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


def _defaults(flags: argparse.Namespace) -> dict[str, Any]:
    """A script may lay its config over a file of defaults, which another of its flags names."""
    files = (Path(str(it)) for name, it in vars(flags).items() if "default" in name or "base" in name)
    return next((read_yaml(it) for it in files if is_yaml(it) and it.is_file()), {})


def _check_classes_occur(splits: Mapping[str, Split]) -> None:
    """sed_scores_eval, which the recipes use since 2023, fails on a class without events."""
    if not (listing := sys.modules.get("local.classes_dict")):
        return
    trainers = Path(str(listing.__file__)).parent.glob("sed_trainer*.py")
    if not any(b"sed_scores_eval" in source.read_bytes() for source in trainers):
        return
    scored = getattr(listing, "classes_labels_desed", None) or listing.classes_labels
    for name, split in splits.items():
        if name in SCORED and split.labels is not None:
            heard = set(split.labels.event_label)
            if absent := [label for label in scored if label not in heard]:
                raise UserError(
                    f"The {name} clips have no event of {listed(absent)}, and this recipe cannot score "
                    "without one. Add such clips, or use `desed-plugins train`."
                )


def _install_classes(config: dict[str, Any]) -> list[str] | None:
    listing = sys.modules.get("local.classes_dict")
    if listing and layout_of(config) is WITH_MAESTRO:
        # The 2024 recipe names single classes in its code, so its list cannot be exchanged.
        return [*listing.classes_labels_desed, *listing.classes_labels_maestro_real]
    stock = getattr(listing, "classes_labels", None)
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
