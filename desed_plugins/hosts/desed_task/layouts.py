"""The groups of a stock DESED_task batch, and the configs that the adapter can train rightly."""

import sys
from collections.abc import Mapping
from typing import Any

from desed_plugins.errors import UserError

Layout = tuple[tuple[str, ...], ...]
"""For each group the splits that it draws its clips from, if the run reads them."""
DESED_ALONE: Layout = (("strong", "synth"), ("weak",), ("unlabeled",))
WITH_MAESTRO: Layout = (("real_maestro_train",), ("synth",), *DESED_ALONE)


def layout_of(config: Mapping[str, Any]) -> Layout:
    has_maestro = "real_maestro_train_folder" in (config.get("data") or {})
    return WITH_MAESTRO if has_maestro else DESED_ALONE


def check_config(config: Mapping[str, Any]) -> None:
    training, pretrained = (config.get(name) or {} for name in ("training", "pretrained"))
    if not isinstance(training.get("batch_size", []), list | tuple):
        raise UserError(
            f"training.batch_size is {training['batch_size']}. It needs a list with a size for each group, "
            "such as [12, 12, 24] for strong, weak and unlabelled clips."
        )
    if pretrained.get("e2e"):
        raise UserError(
            "pretrained.e2e is not supported: the plugins cannot reach a pretrained model inside the step. "
            "Store its embeddings with extract_embeddings.py, and set e2e to False."
        )


def check_schedule(training: Mapping[str, Any]) -> None:
    """Settings on which the scripts fail only after the last epoch."""
    if training.get("validation_interval", 1) > training.get("n_epochs", sys.maxsize):
        raise UserError("training.validation_interval exceeds n_epochs, so there would be no best model.")
    if "epoch_decay" in training and training["epoch_decay"] == training.get("n_epochs"):
        raise UserError(
            "training.epoch_decay equals n_epochs, so the last step would divide by 0. Change one."
        )
