"""Pretrained embeddings, as DESED_task's extract_embeddings.py stores them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from desed_plugins.data.probing import AudioFile
from desed_plugins.errors import UserError, listed
from desed_plugins.inference.model import Model


class StoredEmbeddings:
    def __init__(self, path: Path | None, model: Model, files: Sequence[AudioFile]) -> None:
        if path is None:
            raise UserError(
                f"{model.stored.path} needs each clip's pretrained embeddings. Where are they? Store them "
                "with the recipe's extract_embeddings.py, and give that .hdf5 file with --embeddings."
            )
        net, geometry = model.stored.net, model.host.geometry
        self._values, names = _opened(path, f"{net.get('embedding_type', 'global')}_embeddings")
        self._rows = {name: row for row, name in enumerate(names)}
        if self._values.shape[1] != net["embedding_size"]:
            raise UserError(
                f"{path} has embeddings of size {self._values.shape[1]}, not {net['embedding_size']}."
            )
        if lacking := [it.path.name for it in files if it.path.stem not in self._rows]:
            raise UserError(f"{path} has no embedding for {listed(lacking)}.")
        if long := [
            it.path.name for it in files if it.duration_s >= geometry.duration_s + geometry.label_frame_s
        ]:
            raise UserError(
                f"A stored embedding covers {geometry.duration_s:g} s, and these are longer: {listed(long)}. "
                "Cut them into clips, and store the embeddings of those."
            )

    def of(self, files: Sequence[AudioFile]) -> Tensor:
        return torch.from_numpy(np.stack([self._values[self._rows[it.path.stem]] for it in files])).float()


def _opened(path: Path, kind: str) -> tuple[Any, list[str]]:
    try:
        import h5py

        file = h5py.File(path)
        return file[kind], list(file["filenames"].asstr()[:])
    except ImportError:
        raise UserError("Reading embeddings needs h5py: pip install h5py") from None
    except (OSError, KeyError):
        raise UserError(f"{path} is not an HDF5 file with filenames and {kind}.") from None
