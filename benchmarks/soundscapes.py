"""Soundscapes of 10 s from a soundbank, a host's stock config pointed at them, and an untrained checkpoint.

python benchmarks/soundscapes.py SOUNDBANK STOCK_CONFIG OUT
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import yaml

from desed_plugins.builtin.config import Config
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.data.soundbank import read_soundbank
from desed_plugins.data.soundscapes import write_soundscapes
from desed_plugins.settings import read_yaml

N_CLIPS = {"synth": 600, "weak": 670, "unlabeled": 1200, "synth_val": 96, "test": 400}
SCHEDULE = {"n_epochs": 40, "n_epochs_warmup": 10, "validation_interval": 5, "enable_progress_bar": False}

if __name__ == "__main__":
    soundbank, stock, out = map(Path, sys.argv[1:])
    settings = read_yaml(stock)
    bank = read_soundbank(soundbank, settings["data"]["fs"])
    settings["data"] |= write_soundscapes(bank, out, N_CLIPS, 10, np.random.default_rng(0))
    settings["classes"] = sorted(bank.train.events)
    settings["net"]["nclass"] = len(settings["classes"])
    settings["training"] |= SCHEDULE
    (out / "config.yaml").write_text(yaml.safe_dump(settings))

    torch.manual_seed(0)
    untrained = MeanTeacher(Config.parse(settings, str(stock)), SimpleNamespace(train=None, sampler=None))
    torch.save(
        {"state_dict": untrained.state_dict(), "hyper_parameters": settings, "epoch": 0},
        out / "untrained.ckpt",
    )
