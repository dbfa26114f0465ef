"""Giving a checkpoint's student the clips as its host would."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from desed_plugins.data.classes import MAESTRO_CLASSES
from desed_plugins.data.host_configs import stock_classes
from desed_plugins.errors import listed
from desed_plugins.experiments.preview.material import Material
from desed_plugins.inference.embeddings import StoredEmbeddings
from desed_plugins.inference.model import Model
from desed_plugins.settings import section


def for_model(material: Material, model: Model) -> Material:
    """With the checkpoint's geometry and features, and its classes in their order."""
    stored = model.stored
    material = replace(
        material, geometry=stored.geometry, feats=stored.feats, at_full_scale=stored.is_fdy_sed
    )
    if unknown := [name for name in material.classes if name and name not in model.classes]:
        note = f"The checkpoint does not know {listed(unknown)}, and may take them for background."
        return replace(material, notes=[*material.notes, note])
    return replace(material, classes=model.classes)


def stored_embeddings(
    material: Material, model: Model, config: Mapping[str, Any], given: Path | None
) -> Tensor:
    """From the file that is `given`, or else from where train_pretrained.py reads each split's."""
    pretrained, parts = section(config, "pretrained"), []
    home = pretrained.get("extracted_embeddings_dir")
    for split in material.splits:
        usual = Path(home, str(pretrained.get("model")), f"{split.name}_train.hdf5") if home else None
        files = list(split.files.values())
        parts.append(StoredEmbeddings(given or usual, model, files).of(files))
    return torch.cat(parts)


def mask_maestro(model: Model, config: Mapping[str, Any]) -> None:
    """The 2024 recipe silences the student's MAESTRO classes on DESED's clips."""
    if set(MAESTRO_CLASSES) <= set(stock_classes(config)):
        mask = torch.tensor([name not in MAESTRO_CLASSES for name in model.classes])
        model.host.student.register_forward_hook(lambda _, __, it: (it[0] * mask[:, None], it[1] * mask))
