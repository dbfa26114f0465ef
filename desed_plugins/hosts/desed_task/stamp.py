"""What the package adds to a checkpoint: plain values beside `state_dict`, which a plain host ignores."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from desed_plugins.core.record import RunRecord
from desed_plugins.errors import UserError
from desed_plugins.messages import say

STAMP_KEY = "desed_plugins"
STAMP_FORMAT = 1


def make_stamp(record: RunRecord, module: Any) -> dict[str, Any]:
    return {
        "format": STAMP_FORMAT,
        "plugins": record.plugins,
        "activity": record.activity,
        "steps": record.steps,
        "classes": record.classes,
        "input_range": _input_range(module),
    }


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise UserError(f"{path} is damaged, or holds more than weights and plain values.") from None
    if not isinstance(checkpoint, dict) or "state_dict" not in checkpoint:
        raise UserError(f"{path} is not a Lightning checkpoint: it has no state_dict.")
    return checkpoint


def read_stamp(checkpoint: Mapping[str, Any], module: Any) -> Mapping[str, Any]:
    """The checkpoint's stamp, once it is known that `module` reads its weights as they were trained."""
    input_range = _input_range(module)
    if (stamp := checkpoint.get(STAMP_KEY)) is None:
        if input_range:
            say(
                f"The checkpoint does not say how its inputs were scaled. This host scales to {input_range}; "
                "DESED_task scaled to [0, 1] until April 2024 and to [-1, 1] since."
            )
        return {"plugins": {}, "activity": {}, "steps": 0}
    if stamp["format"] > STAMP_FORMAT:
        raise UserError(f"The checkpoint has format {stamp['format']}. Upgrade desed-plugins to open it.")
    if stamp["classes"] != (classes := list(module.encoder.labels)):
        raise UserError(f"The checkpoint's classes are {stamp['classes']}, but this run's are {classes}.")
    if stamp["input_range"] != input_range:
        raise UserError(
            f"The checkpoint was trained on inputs scaled to {stamp['input_range'] or 'no fixed range'}, but "
            f"this host scales to {input_range or 'no fixed range'}. Use the commit that trained it, or "
            "scaler.minmax_range in the embedded trainer."
        )
    return stamp


def check_same_plugins(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    differences = [f"{name} was on and is now off" for name in stored if name not in asked]
    differences += [f"{name} was off and is now on" for name in asked if name not in stored]
    differences += [
        f"{name}.{key} was {value} and is now {asked[name].get(key)}"
        for name in stored.keys() & asked.keys()
        for key, value in stored[name].items()
        if asked[name].get(key) != value
    ]
    if differences:
        raise UserError(f"Cannot resume with other plugins than the checkpoint's: {'; '.join(differences)}.")


def _input_range(module: Any) -> list[int] | None:
    """Measured, because it changed in DESED_task's code and no config says which it is."""
    if module.hparams.get("scaler", {}).get("normtype") != "minmax" or not hasattr(module, "scaler"):
        return None
    scaled = module.scaler(torch.eye(2)[None])
    return [round(scaled.min().item()), round(scaled.max().item())]
