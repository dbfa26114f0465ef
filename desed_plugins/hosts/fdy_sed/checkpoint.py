"""`last.ckpt` of an FDY-SED run: all that its loop needs to go on as if it had not stopped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from desed_plugins.errors import UserError, check_format
from desed_plugins.hosts.checkpoint_files import LAST, load_checkpoint
from desed_plugins.ops.streams import restore_streams, stream_states

CHECKPOINT_FORMAT = 1
NETWORKS = {"student": "net", "teacher": "ema_net"}
"""Their keys in `train_cfg`, and so in the checkpoint."""
BEST_WEIGHTS = {"student": "best_student.pt", "teacher": "best_teacher.pt"}
STATEFUL = (*NETWORKS.values(), "optimizer")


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
    checkpoint = load_checkpoint(path, "fdy_sed_format", f"the {LAST} of an FDY-SED run")
    check_format(path, checkpoint["fdy_sed_format"], CHECKPOINT_FORMAT)
    return checkpoint


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    """A `state_dict` that further training does not change."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
