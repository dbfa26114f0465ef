"""Reading checkpoints weights-only, and writing them whole."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.serialization import get_safe_globals, safe_globals

from desed_plugins.errors import UserError
from desed_plugins.files import atomic_path

LAST = "last.ckpt"

_SCALAR = np.float64(0).__reduce__()[0]
HARMLESS_TYPES: list[Any] = [
    # Learning rates and metrics may be NumPy numbers.
    *(_SCALAR, (_SCALAR, "numpy.core.multiarray.scalar"), np.dtype, np.dtypes.Float64DType),
    # Lightning 1.2, which the 2021 recipe had, keys its callbacks' states by class. Empty ones stand in.
    (type("ModelCheckpoint", (), {}), "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint"),
    (type("EarlyStopping", (), {}), "pytorch_lightning.callbacks.early_stopping.EarlyStopping"),
]


def read_checkpoint(path: Path) -> Any:
    try:
        file = path.open("rb")
    except OSError as error:
        raise UserError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    # At its end, `safe_globals` would also withdraw those that a shim has allowed.
    with file, safe_globals([it for it in HARMLESS_TYPES if it not in get_safe_globals()]):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError):
            raise UserError(f"{path} is damaged, or holds more than weights and plain values.") from None


def load_checkpoint(
    path: Path, key: str = "state_dict", kind: str = "a Lightning checkpoint"
) -> dict[str, Any]:
    """A checkpoint of that `kind`, which has `key`."""
    if not isinstance(checkpoint := read_checkpoint(path), dict) or key not in checkpoint:
        raise UserError(f"{path} is not {kind}: it has no {key}.")
    return checkpoint


def save_checkpoint(content: Any, path: Path, *args: Any, **options: Any) -> None:
    """`torch.save`, such that `path` is never incomplete."""
    with atomic_path(path, durable=True) as scratch, scratch.open("wb") as file:
        torch.save(content, file, *args, **options)
