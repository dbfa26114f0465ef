"""`last.ckpt` of an FDY-SED run: all that its loop needs to go on as if it had not stopped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from desed_plugins.errors import UserError
from desed_plugins.hosts.checkpoint_files import load_checkpoint
from desed_plugins.ops.streams import restore_streams, stream_states

CHECKPOINT_NAME = "last.ckpt"
CHECKPOINT_FORMAT = 1
STATEFUL = ("net", "ema_net", "optimizer")


def loop_state(train_cfg: Mapping[str, Any]) -> dict[str, Any]:
    return {name: train_cfg[name].state_dict() for name in STATEFUL} | {
        "fdy_sed_format": CHECKPOINT_FORMAT,
        "seed": train_cfg["seed"],
        "step_num": train_cfg["scheduler"].step_num,
        "streams": stream_states(),
    }


def restore_loop(train_cfg: Mapping[str, Any], checkpoint: Mapping[str, Any]) -> None:
    try:
        for name in STATEFUL:
            train_cfg[name].load_state_dict(checkpoint[name])
    except RuntimeError as error:
        raise UserError(f"The checkpoint does not fit the config's `CRNN:`. {error}") from None
    train_cfg["scheduler"].step_num = checkpoint["step_num"]
    restore_streams(checkpoint["streams"])


def load(path: Path) -> dict[str, Any]:
    checkpoint = load_checkpoint(path, "fdy_sed_format", f"the {CHECKPOINT_NAME} of an FDY-SED run")
    if checkpoint["fdy_sed_format"] > CHECKPOINT_FORMAT:
        raise UserError(
            f"{path} has format {checkpoint['fdy_sed_format']}. Upgrade desed-plugins to open it."
        )
    return checkpoint


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    """A `state_dict` that further training does not change."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
