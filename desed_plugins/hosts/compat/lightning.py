"""Shims for what Lightning 1 and the torchmetrics of its day accepted."""

import logging
import warnings
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import pytorch_lightning as pl
import torch
import torchmetrics
from pytorch_lightning.core.mixins import HyperparametersMixin
from torchmetrics import Metric
from torchmetrics.classification import MultilabelF1Score, f_beta

from desed_plugins.hosts.fixes import Patches, replace, wrap

WITHOUT_EFFECT = (
    *("flush_logs_every_n_steps", "progress_bar_refresh_rate", "weights_summary", "log_gpu_memory"),
    *("amp_backend", "amp_level", "auto_select_gpus", "replace_sampler_ddp"),
)
"""Arguments of Lightning 1 that chose how to print, or which library computes the same on one device."""


def trainer_arguments() -> Patches:
    """The Trainer's arguments of Lightning 1."""
    resume_from: WeakKeyDictionary[pl.Trainer, str | None] = WeakKeyDictionary()

    def init(original: Any, trainer: pl.Trainer, **arguments: Any) -> None:
        for name in WITHOUT_EFFECT:
            arguments.pop(name, None)
        resume_from[trainer] = arguments.pop("resume_from_checkpoint", None)
        if "gpus" in arguments:
            arguments |= _devices(arguments.pop("gpus"), text_is_index="distributed_backend" in arguments)
        strategy = arguments.pop("distributed_backend", None) or arguments.get("strategy")
        if arguments.get("accelerator") in ("gpu", "cuda") and not torch.cuda.is_available():
            arguments |= _devices(None, text_is_index=False)
        # On one device these do nothing, but for opening a port.
        is_idle = strategy == "dp" or (str(strategy).startswith("ddp") and _is_one(arguments.get("devices")))
        arguments["strategy"] = "auto" if strategy is None or is_idle else strategy
        original(trainer, **arguments)

    def fit(original: Any, trainer: pl.Trainer, *args: Any, **kwargs: Any) -> Any:
        return original(trainer, *args, **{"ckpt_path": resume_from.get(trainer)} | kwargs)

    yield wrap(pl.Trainer, "__init__", init)
    yield wrap(pl.Trainer, "fit", fit)


def lightning_without_tips() -> Patches:
    """Lightning advertises its cloud services each time that a Trainer is made."""
    logger = logging.getLogger("pytorch_lightning.utilities.rank_zero")
    yield replace(logger, "filters", [*logger.filters, lambda record: "Tip: " not in record.getMessage()])
    # And it warns of its own use of torch, about which a user can do nothing.
    warnings.filterwarnings("ignore", ".*LeafSpec")


def assignable_hparams() -> Patches:
    """`self.hparams = config`."""
    hparams = vars(HyperparametersMixin)["hparams"]
    if hparams.fset is None:
        yield replace(HyperparametersMixin, "hparams", hparams.setter(HyperparametersMixin._set_hparams))


def multilabel_f1() -> Patches:
    """`pl.metrics` and the F1 without a `task`, which on clip-level tags was the multilabel one."""
    current = f_beta.F1Score

    def f1(*args: Any, **options: Any) -> Any:
        if "task" in options or (args and isinstance(args[0], str)):
            return current(*args, **options)
        return _old_f1(*args, **options)

    yield replace(pl, "metrics", SimpleNamespace(classification=SimpleNamespace(F1=f1)))
    for module in (torchmetrics, torchmetrics.classification, f_beta):
        yield replace(module, "F1", f1)
        yield replace(module, "F1Score", f1)


def compute_on_step() -> Patches:
    """torchmetrics' `compute_on_step`, which only chose whether a call also returns the batch's value."""

    def init(original: Any, metric: Metric, **options: Any) -> None:
        options.pop("compute_on_step", None)
        original(metric, **options)

    yield wrap(Metric, "__init__", init)


def _old_f1(num_classes: int, threshold: float = 0.5, average: Any = "micro", **_: Any) -> MultilabelF1Score:
    return MultilabelF1Score(num_classes, threshold, average)


def _is_one(devices: Any) -> bool:
    return devices in (1, "1") or (isinstance(devices, list) and len(devices) == 1)


def _devices(gpus: Any, text_is_index: bool) -> dict[str, Any]:
    """Lightning 1.2 (the 2021 recipe) read "0" as the first GPU; 1.5 (2022) as no GPU."""
    if isinstance(gpus, str):
        numbers = [int(part) for part in gpus.split(",") if part.strip()]
        gpus = numbers if text_is_index or "," in gpus else sum(numbers)
    if not gpus or (gpus == [0] and not torch.cuda.is_available()):
        return {"accelerator": "cpu", "devices": 1}
    return {"accelerator": "gpu", "devices": gpus}
