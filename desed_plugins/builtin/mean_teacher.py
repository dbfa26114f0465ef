"""Mean-teacher training (Tarvainen and Valpola, 2017) as the DCASE baseline does it."""

import random
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from desed_plugins.builtin.config import Config
from desed_plugins.builtin.crnn import CRNN
from desed_plugins.builtin.datasets import Clips, Datasets, Item, LabelEncoder, ScoredSet
from desed_plugins.builtin.evaluation import Evaluation
from desed_plugins.builtin.features import AmplitudeMel, ClipScaler, decibels
from desed_plugins.builtin.schedule import ExponentialWarmup
from desed_plugins.builtin.shares import Share
from desed_plugins.data.splits import Split

MIXUP_PROBABILITY = 0.5
MIXUP_BETA = 0.2


class MeanTeacher(pl.LightningModule):
    """Attribute names, the batch and the checkpoint's keys are DESED_task's, so one adapter drives both."""

    def __init__(self, config: Config, data: Datasets, share: Share | None = None) -> None:
        super().__init__()
        self.hparams.update(config.model_dump(mode="json"))
        self.share = share or Share()
        self.hparams["training"]["batch_size"] = self.share.batch_sizes(config.training.batch_size)
        self.config, self.data, self.train_data = config, data, data.train
        self.left_out_of_training = data.left_out_of_training
        self.encoder = LabelEncoder(config)
        self.sed_student = CRNN(config.net)
        self.sed_teacher = deepcopy(self.sed_student).requires_grad_(False)
        self.mel_spec = AmplitudeMel(config.feats)
        self.scaler = ClipScaler(config.scaler)
        self.supervised_loss = nn.BCELoss()
        self.selfsup_loss = nn.MSELoss() if config.training.self_sup_loss == "mse" else nn.BCELoss()

        self.opt = torch.optim.Adam(self.sed_student.parameters(), config.opt.lr)
        steps_per_epoch = len(data.sampler or ()) // config.training.accumulate_batches
        self.warmup = ExponentialWarmup(
            self.opt, config.opt.lr, config.training.n_epochs_warmup * steps_per_epoch
        )
        self.scheduler = {"scheduler": self.warmup, "interval": "step"}
        self._collected: list[list[Tensor]] = []

    def detect(self, mel: Tensor, model: nn.Module) -> tuple[Tensor, Tensor]:
        # Some clip lengths give one input frame too many, which would become an output frame without a label.
        n_frames = (self.encoder.n_frames + 1) * self.config.data.net_subsample - 1
        return model(self.scaler(decibels(mel[..., :n_frames])))

    def training_step(self, batch: Item, batch_index: int) -> Tensor:
        audio, labels, _ = batch
        training = self.hparams["training"]
        n_strong, n_weak, _ = training["batch_size"]
        strong, weak = slice(n_strong), slice(n_strong, n_strong + n_weak)
        mel = self.mel_spec(audio)
        frame_labels, tags = labels[strong], labels[weak].amax(dim=-1)
        if training["mixup"] and random.random() < MIXUP_PROBABILITY:
            mel[weak], tags = _mixup(mel[weak], tags, training["mixup"])
            mel[strong], frame_labels = _mixup(mel[strong], frame_labels, training["mixup"])

        frames, clips = self.detect(mel, self.sed_student)
        with torch.no_grad():
            teacher_frames, teacher_clips = self.detect(mel, self.sed_teacher)

        losses = {}
        if n_strong:
            losses["loss_strong"] = self.supervised_loss(frames[strong], frame_labels)
        if n_weak:
            losses["loss_weak"] = self.supervised_loss(clips[weak], tags)
        consistency = self.selfsup_loss(frames, teacher_frames) + self.selfsup_loss(clips, teacher_clips)
        losses["tot_self_loss"] = consistency * (training["const_max"] * self.warmup._get_scaling_factor())
        self.log_dict({f"train/student/{name}": loss for name, loss in losses.items()})
        return torch.stack(list(losses.values())).sum()

    def on_before_zero_grad(self, optimizer: Any) -> None:
        # A plain average at first, so that the teacher is not tied to its random start.
        decay = min(1 - 1 / (self.warmup.step_num + 1), self.config.training.ema_factor)
        with torch.no_grad():
            for teacher, student in zip(
                self.sed_teacher.parameters(), self.sed_student.parameters(), strict=True
            ):
                teacher.mul_(decay).add_(student, alpha=1 - decay)

    def validation_step(self, batch: Item, batch_index: int) -> None:
        audio, labels, *_ = batch
        self._collect(*self.detect(self.mel_spec(audio), self.sed_student), labels)

    def on_validation_epoch_end(self) -> None:
        self._collected = self.share.gathered(self._collected)
        self.log_dict(self._evaluation(self.data.validation).validate(*self._take_collected()))

    def test_step(self, batch: Item, batch_index: int) -> None:
        mel = self.mel_spec(batch[0])
        self._collect(self.detect(mel, self.sed_student)[0], self.detect(mel, self.sed_teacher)[0])

    def on_test_epoch_end(self) -> None:
        folder = Path(str(self.trainer.log_dir), "metrics_test")
        for model, frames in zip(("student", "teacher"), self._take_collected(), strict=True):
            self.log_dict(self._evaluation(self.data.test).test(model, frames, folder))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["hyper_parameters"] = self.config.model_dump(mode="json")
        checkpoint.update(
            sed_student=self.sed_student.state_dict(), sed_teacher=self.sed_teacher.state_dict()
        )

    def configure_optimizers(self) -> Any:
        return [self.opt], [self.scheduler]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        scheduler.step()

    def train_dataloader(self) -> DataLoader[Item]:
        assert self.data.sampler
        batches = self.share.batches(
            self.data.sampler, self.config.training.seed or 0, self._n_finished_epochs
        )
        return self._loader(self.train_data, batch_sampler=batches)

    def val_dataloader(self) -> DataLoader[Item]:
        assert self.data.validation
        return self._loader(
            self.share.clips(self.data.validation.clips), batch_size=self.config.training.batch_size_val
        )

    def test_dataloader(self) -> DataLoader[Item]:
        assert self.data.test
        return self._loader(self.data.test.clips, batch_size=self.config.training.batch_size_val)

    def scored_clips(self, split: Split) -> Clips:
        """For the adapter, which tunes post-processing on the validation set even if the run only tests."""
        return Clips(self.config, split, training=False)

    def _n_finished_epochs(self) -> int:
        """Unlike `current_epoch`, this is right after a resume by the time that workers fetch ahead."""
        progress: Any = self.trainer.fit_loop.epoch_progress.current
        return progress.processed

    def _loader(self, clips: Any, **batching: Any) -> DataLoader[Item]:
        on_gpu = self.device.type == "cuda"
        return DataLoader(clips, num_workers=self.config.training.num_workers, pin_memory=on_gpu, **batching)

    def _evaluation(self, scored: ScoredSet | None) -> Evaluation:
        assert scored
        return Evaluation(scored.truth, self.config.training, self.encoder.frame_s)

    def _collect(self, *tensors: Tensor) -> None:
        self._collected.append([tensor.float().cpu() for tensor in tensors])

    def _take_collected(self) -> list[Tensor]:
        collected, self._collected = self._collected, []
        return [torch.cat(batches) for batches in zip(*collected, strict=True)]


def _mixup(mel: Tensor, labels: Tensor, label_type: str) -> tuple[Tensor, Tensor]:
    share, partner = np.random.beta(MIXUP_BETA, MIXUP_BETA), torch.randperm(len(mel))

    def blend(values: Tensor) -> Tensor:
        return share * values + (1 - share) * values[partner]

    return blend(mel), (blend(labels) if label_type == "soft" else labels + labels[partner]).clamp(max=1)
