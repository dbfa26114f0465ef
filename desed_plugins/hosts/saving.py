"""Checkpoints that are whole or absent, whatever happens while they are written."""

import os
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins import TorchCheckpointIO

from desed_plugins.hosts.checkpoint_files import save_checkpoint
from desed_plugins.hosts.fixes import Patches, wrap


def whole_checkpoints() -> Patches:
    """A kill or a full disk while a checkpoint is written leaves the one before whole."""

    def by_torch(original: Any, obj: Any, f: Any, *args: Any, **options: Any) -> None:
        if isinstance(f, str | os.PathLike) and (Path(f).is_file() or not Path(f).exists()):
            save_checkpoint(obj, Path(f).resolve(), *args, **options)
        else:
            original(obj, f, *args, **options)

    def by_lightning(original: Any, io: Any, checkpoint: Any, path: Any, *args: Any, **options: Any) -> None:
        # Lightning writes to the system's temporary folder, and from another file system copies in place.
        if "://" in str(path):
            original(io, checkpoint, path, *args, **options)
        else:
            save_checkpoint(checkpoint, Path(path))

    yield wrap(torch, "save", by_torch)
    yield wrap(TorchCheckpointIO, "save_checkpoint", by_lightning)
