"""A team's edit of DESED_task's script, in small. Little has its stock name or place. CI has no real fork."""

import argparse
import os
import random
from copy import deepcopy
from pathlib import Path

import pytorch_lightning as pl
import torch
import yaml
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch.nn.functional import binary_cross_entropy, mse_loss
from torch.utils.data import ConcatDataset, DataLoader, Dataset

from desed_plugins.builtin import crnn
from desed_plugins.builtin.config import Config
from desed_plugins.builtin.datasets import Clips, GroupSampler, LabelEncoder
from desed_plugins.builtin.features import AmplitudeMel, ClipScaler, decibels
from desed_plugins.data.splits import read_splits


class CRNN(crnn.CRNN):
    def __init__(self, net, n_in_channel=1):
        super().__init__(crnn.Network.parse(net, "net"))

    def forward(self, features, coarse):
        frames, clips = super().forward(features)
        return frames * torch.sigmoid(coarse.mean((1, 2)))[:, None, None], clips


class Recordings(Dataset):
    """Beside the audio it gives a second, coarser spectrogram. The labels come third."""

    def __init__(self, config, split, training):
        self.folder, self.clips = str(next(iter(split.audio.values())).parent), Clips(config, split, training)

    def __len__(self):
        return len(self.clips)

    def __getitem__(self, index):
        audio, labels, *further = self.clips[index]
        coarse = torch.stft(audio, 62, 500, window=torch.hann_window(62), return_complex=True).abs()
        return [audio, coarse, labels, *further]


def roll_each(features, labels, pooling):
    shifts = [random.randint(-9, 9) for _ in features]
    return (
        torch.stack([row.roll(shift * pooling, -1) for row, shift in zip(features, shifts, strict=True)]),
        torch.stack([row.roll(shift, -1) for row, shift in zip(labels, shifts, strict=True)]),
    )


def blank(features, labels, pooling):
    start = random.randint(0, 10)
    features[..., start * pooling : (start + 4) * pooling] = labels[..., start : start + 4] = 0
    return features, labels


def blend(features, labels):
    partners = list(range(len(features)))
    random.shuffle(partners)
    return 0.8 * features + 0.2 * features[partners], 0.8 * labels + 0.2 * labels[partners]


class Hiss(torch.nn.Module):
    def forward(self, audio):
        return audio + 1e-3 * torch.randn_like(audio)


class Task(pl.LightningModule):
    def __init__(self, settings, config):
        super().__init__()
        self.hparams.update(settings)
        names = ["strong", "synth", "weak", "unlabeled", "test"]
        splits = read_splits(settings["data"], names, config.classes)
        *self.groups, self.tested = (Recordings(config, splits[it], training=it != "test") for it in names)
        self.codes = LabelEncoder(config)
        self.pupil = CRNN(settings["net"])
        self.mentor = deepcopy(self.pupil).requires_grad_(False)
        self.front, self.scaler, self.hiss = AmplitudeMel(config.feats), ClipScaler(config.scaler), Hiss()
        self.adam = torch.optim.Adam(self.pupil.parameters())

    def inputs(self, mel, coarse):
        return self.scaler(decibels(mel)), coarse.log1p()

    def training_step(self, batch, index):
        audio, coarse, labels, _ = batch
        n_real, n_synthetic, n_weak, _ = self.hparams["training"]["batch_size"]
        strong, weak = slice(n_real + n_synthetic), slice(n_real + n_synthetic, n_real + n_synthetic + n_weak)
        tags, hop = labels[weak].amax(-1), self.hparams["feats"]["hop_length"]
        audio, labels = roll_each(audio, labels, 2 * hop)
        if random.random() < 0.5:
            audio[strong], labels[strong] = blank(audio[strong], labels[strong], 2 * hop)
        audio[weak], tags = blend(audio[weak], tags)
        noisy, clean = self.front(self.hiss(audio)), self.front(audio)
        frames, clips = self.pupil(*self.inputs(noisy, coarse))
        with torch.no_grad():
            targets, _ = self.mentor(*self.inputs(clean, coarse))
        loss = binary_cross_entropy(frames[strong], labels[strong]) + binary_cross_entropy(clips[weak], tags)
        return loss + mse_loss(frames, targets)

    def test_step(self, batch, index):
        for network in (self.pupil, self.mentor):
            network(*self.inputs(self.front(batch[0]), batch[1]))

    def configure_optimizers(self):
        return self.adam

    def train_dataloader(self):
        sampler = GroupSampler(list(map(len, self.groups)), self.hparams["training"]["batch_size"])
        return DataLoader(ConcatDataset(self.groups), batch_sampler=sampler)

    def test_dataloader(self):
        return DataLoader(self.tested, batch_size=1)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["hyper_parameters"] = dict(self.hparams)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--conf_file")
    parser.add_argument("--log_dir")
    flags = parser.parse_args()
    settings = yaml.safe_load(Path(flags.conf_file).read_text())
    pl.seed_everything(settings["training"]["seed"])
    task = Task(settings, Config.parse(settings | {"training": {}}, flags.conf_file))
    logger = CSVLogger(*os.path.split(flags.log_dir))
    trainer = pl.Trainer(
        max_epochs=settings["training"]["n_epochs"],
        logger=logger,
        callbacks=[ModelCheckpoint(logger.log_dir)],
    )
    trainer.fit(task)
    trainer.test(task)
