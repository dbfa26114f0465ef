"""Shims for `torch.load`, which stays weights-only."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

from desed_plugins.hosts.checkpoint_files import HARMLESS_TYPES
from desed_plugins.hosts.fixes import Patches, wrap


def allowed_checkpoint_types() -> Patches:
    """Checkpoints hold NumPy learning rates, and a fitted scaler is pickled whole."""
    allowed = list(HARMLESS_TYPES)
    if find_spec("desed_task") and find_spec("desed_task.utils.scaler"):
        allowed += [import_module("desed_task.utils.scaler").TorchScaler, set]
    yield torch.serialization.safe_globals(allowed)


def gpu_checkpoints_on_cpu() -> Patches:
    """The scripts load checkpoints onto the device that saved them, which may be absent."""

    def load(original: Any, f: Any, map_location: Any = None, *args: Any, **options: Any) -> Any:
        return original(f, map_location or "cpu", *args, **options)

    if not torch.cuda.is_available():
        yield wrap(torch, "load", load)
