"""A user's script, written for Lightning 1 and pandas 1 as the real hosts are. CI has no real host."""

import argparse
import os
from pathlib import Path

import pandas as pd
import pytorch_lightning as pl
import yaml
from pytorch_lightning.loggers import CSVLogger

from desed_plugins.builtin.config import Config
from desed_plugins.builtin.datasets import load_datasets
from desed_plugins.builtin.mean_teacher import MeanTeacher


class Task(MeanTeacher):
    lr_scheduler_step = pl.LightningModule.lr_scheduler_step
    history = pd.DataFrame()

    def validation_epoch_end(self, outputs):
        self.history = self.history.append({"epoch": self.current_epoch}, ignore_index=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--conf_file", default="my.yaml")
    parser.add_argument("--log_dir", default="exp/old")
    parser.add_argument("--gpus", default="1")
    parser.add_argument("--resume_from_checkpoint")
    parser.add_argument("--idle", action="store_true")
    flags = parser.parse_args()
    if not flags.idle:
        config = Config.parse(yaml.safe_load(Path(flags.conf_file).read_text()), flags.conf_file)
        task = Task(config, load_datasets(config, strong_real=False, test_only=False))
        trainer = pl.Trainer(
            max_epochs=config.training.n_epochs,
            gpus=flags.gpus,
            strategy="dp",
            flush_logs_every_n_steps=1,
            resume_from_checkpoint=flags.resume_from_checkpoint,
            logger=CSVLogger(*os.path.split(flags.log_dir)),
            num_sanity_val_steps=0,
        )
        trainer.fit(task)
        trainer.test(task)
        print("validated epochs:", task.history.epoch.tolist())
