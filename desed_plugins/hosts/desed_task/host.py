"""A LightningModule of DESED_task's shape, presented to plugins as a `Host`."""

import inspect
import math
import sys
from collections.abc import Iterator, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from desed_plugins.core.batch import Batch, Geometry
from desed_plugins.core.step import Progress
from desed_plugins.errors import OWN_LOOP, UserError
from desed_plugins.hosts import parts
from desed_plugins.hosts.desed_task.layouts import check_config
from desed_plugins.hosts.options import LaunchOptions
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.ops.streams import borrowed_streams

CONFIG_KEYS = {
    "training": ("batch_size", "seed"),
    "data": ("fs", "audio_max_len", "net_subsample"),
    "feats": ("hop_length", "n_mels"),
}


def check_shape(module: Any) -> None:
    """Refuse a module that this adapter would train wrongly."""
    config = module.hparams
    keys = [(section, key) for section, keys in CONFIG_KEYS.items() for key in keys]
    if missing := [f"{section}.{key}" for section, key in keys if key not in config.get(section, {})]:
        raise UserError(
            f"No adapter understands {type(module).__name__}. Looked for a LightningModule with DESED_task's "
            f"config in its hparams. It lacks {', '.join(missing)}. {OWN_LOOP}"
        )
    check_config(config)


class LightningHost(ScriptHost):
    def __init__(
        self,
        module: Any,
        n_epochs: int,
        rank: int = 0,
        root: Path | None = None,
        options: LaunchOptions | None = None,
        loader: DataLoader[Any] | None = None,
    ) -> None:
        """`loader` is the one that the script gave to `fit`, if its module makes none."""
        self.module, self.given_loader = module, loader
        training, data, feats = (module.hparams[section] for section in CONFIG_KEYS)
        super().__init__(
            vars(module),
            parts.members_of(module),
            module.hparams,
            root,
            options or LaunchOptions(),
            geometry=Geometry.of(data["fs"], {**data, **feats}),
            n_epochs=n_epochs,
            seed=torch.initial_seed() if training["seed"] is None else int(training["seed"]),
            rank=rank,
        )

    @property
    def classes(self) -> list[str]:
        return parts.find_classes(vars(self.module))

    def training_loader(self) -> DataLoader[Any]:
        with borrowed_streams():
            return self.module.train_dataloader() if self.given_loader is None else self.given_loader

    def step_namespaces(self) -> Iterator[MutableMapping[str, Any]]:
        for owner in type(self.module).__mro__:
            if "training_step" in vars(owner) and not owner.__module__.startswith("pytorch_lightning"):
                yield inspect.unwrap(vars(owner)["training_step"]).__globals__
                # The step may be a wrapper from elsewhere.
                yield getattr(sys.modules.get(owner.__module__), "__dict__", {})

    def stock_inputs(self, batch: Batch, rows: slice) -> Any:
        further = {"embeddings": batch.embeddings, "classes_mask": batch.class_mask}
        given = {name: values[rows] for name, values in further.items() if values is not None}
        return self.module.detect(self.features(batch, rows), lambda *args, **kwargs: (args, kwargs), **given)

    def progress(self, epoch: int, batch_index: int) -> Progress:
        progress = super().progress(epoch, batch_index)
        # From there on the 2024 scheduler's factor falls again, but the consistency weight stays.
        is_decaying = epoch >= self.config["training"].get("epoch_decay", math.inf)
        return replace(progress, ramp=1.0) if is_decaying else progress


def input_range(module: Any) -> list[int] | None:
    """Measured, because it changed in DESED_task's code and no config says which it is."""
    section = module.hparams.get("scaler") or {}
    if section.get("normtype") != "minmax" or not callable(getattr(module, "scaler", None)):
        return None
    scaled = module.scaler(torch.eye(2)[None])
    return [round(scaled.min().item()), round(scaled.max().item())]
