"""A LightningModule of DESED_task's shape, presented to plugins as a `Host`."""

import math
from typing import Any

import torch
from torch import Tensor

from desed_plugins.core.batch import Batch, Geometry, lay_out
from desed_plugins.core.host import Host
from desed_plugins.core.step import Progress, warmup_fraction
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.layouts import check_config, layout_of

ATTRIBUTES = ("sed_student", "sed_teacher", "mel_spec", "detect", "encoder", "scheduler")
CONFIG_KEYS = {
    "training": ("batch_size", "seed"),
    "data": ("fs", "audio_max_len", "net_subsample"),
    "feats": ("hop_length", "n_mels"),
}


def check_shape(module: Any) -> None:
    """Refuse a module that this adapter would train wrongly."""
    config = module.hparams
    keys = [(section, key) for section, keys in CONFIG_KEYS.items() for key in keys]
    missing = [name for name in ATTRIBUTES if not hasattr(module, name)]
    missing += [f"hparams.{section}.{key}" for section, key in keys if key not in config.get(section, {})]
    if missing:
        raise UserError(
            f"No adapter understands {type(module).__name__}. Looked for a LightningModule of DESED_task's "
            f"shape, with {', '.join(ATTRIBUTES)} and the config in hparams. It lacks {', '.join(missing)}."
        )
    check_config(config)


class LightningHost(Host):
    def __init__(self, module: Any, n_epochs: int, rank: int = 0) -> None:
        self.module = module
        self.layout = layout_of(module.hparams)
        training, data, feats = (module.hparams[section] for section in CONFIG_KEYS)
        super().__init__(
            geometry=Geometry.of(data["fs"], {**data, **feats}),
            groups=lay_out(zip((it.supervision for it in self.layout), training["batch_size"], strict=True)),
            n_epochs=n_epochs,
            mel=module.mel_spec,
            student=module.sed_student,
            teacher=module.sed_teacher,
            # A script that only tests has no scheduler.
            optimiser=module.scheduler and module.scheduler["scheduler"].optimizer,
            seed=torch.initial_seed() if training["seed"] is None else int(training["seed"]),
            rank=rank,
        )

    @property
    def uses_embeddings(self) -> bool:
        return bool(self.module.hparams.get("net", {}).get("use_embeddings"))

    def progress(self, batch_index: int) -> Progress:
        scheduler, epoch = self.module.scheduler["scheduler"], self.module.current_epoch
        warmed_up = warmup_fraction(scheduler.step_num, scheduler.rampup_len)
        # From there on the 2024 scheduler's factor falls again, but the consistency weight stays.
        decaying = epoch >= self.module.hparams["training"].get("epoch_decay", math.inf)
        return Progress(epoch, batch_index, warmed_up, 1.0 if decaying else scheduler._get_scaling_factor())

    def predict(self, batch: Batch, rows: slice) -> Tensor:
        further = {"embeddings": batch.embeddings, "classes_mask": batch.class_mask}
        given = {name: values[rows] for name, values in further.items() if values is not None}
        return self.module.detect(self.features(batch, rows), self.student, **given)[0]


def input_range(module: Any) -> list[int] | None:
    """Measured, because it changed in DESED_task's code and no config says which it is."""
    if module.hparams.get("scaler", {}).get("normtype") != "minmax" or not hasattr(module, "scaler"):
        return None
    scaled = module.scaler(torch.eye(2)[None])
    return [round(scaled.min().item()), round(scaled.max().item())]
