"""A LightningModule of DESED_task's shape, presented to plugins as a `Host`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning.utilities.seed import isolate_rng
from torch import Tensor, nn

from desed_plugins.core.batch import Geometry, Supervision, lay_out
from desed_plugins.core.step import Progress
from desed_plugins.errors import UserError

ATTRIBUTES = ("sed_student", "sed_teacher", "mel_spec", "detect", "encoder", "scheduler")
CONFIG_KEYS = {
    "training": ("batch_size", "seed"),
    "data": ("fs", "audio_max_len", "net_subsample"),
    "feats": ("hop_length", "n_mels"),
}
DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)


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


def check_config(config: Mapping[str, Any]) -> None:
    training, net = (config.get(section) or {} for section in ("training", "net"))
    if net.get("use_embeddings") or len(training.get("batch_size", Supervision)) != len(Supervision):
        raise UserError(
            "No adapter understands this config. Looked for batches of strong, weak and unlabelled clips "
            "without pretrained embeddings, as train_sed.py has them."
        )


class LightningHost:
    def __init__(self, module: Any, n_epochs: int, rank: int = 0) -> None:
        self.module = module
        self.n_epochs = n_epochs
        self.rank = rank
        self.student: nn.Module = module.sed_student
        self.teacher: nn.Module = module.sed_teacher
        training, data, feats = (module.hparams[section] for section in CONFIG_KEYS)
        self.seed = torch.initial_seed() if training["seed"] is None else int(training["seed"])
        self.groups = lay_out(zip(Supervision, training["batch_size"], strict=True))
        self.geometry = Geometry(
            sample_rate=data["fs"],
            n_samples=round(data["audio_max_len"] * data["fs"]),
            hop_length=feats["hop_length"],
            pooling=data["net_subsample"],
            n_mels=feats["n_mels"],
        )

    def progress(self, batch_index: int) -> Progress:
        scheduler = self.module.scheduler["scheduler"]
        warmed_up = min(1.0, scheduler.step_num / scheduler.rampup_len) if scheduler.rampup_len else 1.0
        return Progress(self.module.current_epoch, batch_index, warmed_up, scheduler._get_scaling_factor())

    def mel(self, audio: Tensor) -> Tensor:
        return self.module.mel_spec(audio)

    def frame_scores(self, features: Tensor, dropout_seed: int | None = None) -> Tensor:
        with torch.no_grad(), isolate_rng(features.is_cuda), _modes(self.student, dropout_seed is not None):
            if dropout_seed is not None:
                seed_device = torch.cuda if features.is_cuda else torch.default_generator
                seed_device.manual_seed(dropout_seed)
            scores = self.module.detect(features, self.student)[0]
        # Older torch would hand the host the gradient-free copies of the weights that autocast just made.
        torch.clear_autocast_cache()
        return scores


@contextmanager
def _modes(network: nn.Module, dropout: bool) -> Iterator[None]:
    """Eval mode, set and restored part by part: some may be frozen, and hosts override `train`."""
    before = {part: part.training for part in network.modules()}
    for part in before:
        part.training = dropout and isinstance(part, DROPOUTS)
    try:
        yield
    finally:
        for part, training in before.items():
            part.training = training
