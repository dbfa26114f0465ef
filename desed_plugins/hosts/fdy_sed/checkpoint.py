"""`last.ckpt` of an FDY-SED run: all that its loop needs to go on as if it had not stopped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from desed_plugins.errors import UserError, check_format
from desed_plugins.hosts.checkpoint_files import LAST, load_checkpoint
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.ops.streams import restore_streams, stream_states

CHECKPOINT_FORMAT = 1
NETWORKS = {"student": "net", "teacher": "ema_net"}
"""Their keys in the checkpoint, as in FDY-SED's `train_cfg`."""
BEST_WEIGHTS = {"student": "best_student.pt", "teacher": "best_teacher.pt"}


def loop_state(host: ScriptHost) -> dict[str, Any]:
    return {name: part.state_dict() for name, part in _stateful(host).items()} | {
        "fdy_sed_format": CHECKPOINT_FORMAT,
        "seed": host.seed,
        "step_num": host.warmup and host.warmup.step_num,
        "streams": stream_states(),
    }


def restore_loop(host: ScriptHost, checkpoint: Mapping[str, Any]) -> None:
    try:
        for name, part in _stateful(host).items():
            part.load_state_dict(checkpoint[name])
    except RuntimeError as error:
        raise UserError(f"The checkpoint does not fit the config's `CRNN:`. {error}") from None
    if host.warmup:
        host.warmup.step_num = checkpoint["step_num"]
    restore_streams(checkpoint["streams"])


def best_weights_in(folder: Path, role: str) -> Path | None:
    """A script may add the test's figures to the file's name."""
    usual = folder / BEST_WEIGHTS[role]
    return usual if usual.is_file() else min(folder.glob(f"{usual.stem}*{usual.suffix}"), default=None)


def load(path: Path) -> dict[str, Any]:
    checkpoint = load_checkpoint(path, "fdy_sed_format", f"the {LAST} of an FDY-SED run")
    check_format(path, checkpoint["fdy_sed_format"], CHECKPOINT_FORMAT)
    return checkpoint


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    """A `state_dict` that further training does not change."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}


def _stateful(host: ScriptHost) -> dict[str, Any]:
    parts = {
        NETWORKS["student"]: host.student,
        NETWORKS["teacher"]: host.teacher,
        "optimizer": host.optimiser,
    }
    return {name: it for name, it in parts.items() if it is not None}
