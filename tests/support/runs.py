"""Running the product as a user does, and reading what it leaves."""

import json
import os
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch
import yaml

from desed_plugins.builtin.script import Flags
from desed_plugins.core.selection import PluginRequest
from desed_plugins.experiments.training import train

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "examples" / "reverse_and_smooth"
# With this, an untrained network finds backgrounds too.
EAGER_BDS = ("bds.start_fraction=0", "bds.threshold=1", "bds.min_duration_s=0.1")
EAGER_BDS_FLAGS = [word for assignment in EAGER_BDS for word in ("--set", assignment)]
NO_RANDOMNESS = {"training": {"mixup": None}, "net": {"dropout": 0.0, "specaugm_t_p": 0, "specaugm_f_p": 0}}


def merged(config, changes):
    result = deepcopy(config)
    for section, values in changes.items():
        result[section] = {**result.get(section, {}), **values} if isinstance(values, dict) else values
    return result


def saved(config, folder):
    path = folder / "my.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def with_own_data(config, folder):
    """The config with a copy of its data, which a test may then spoil."""
    source = Path(config["data"]["synth_folder"]).parent
    shutil.copytree(source, folder / "data")
    return yaml.safe_load(yaml.safe_dump(config).replace(str(source), str(folder / "data")))


def python(*arguments, cwd, expect=0, env=None, timeout=600):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == expect, done.stdout[-2000:] + done.stderr[-4000:]
    if expect == 2:
        assert "Traceback" not in done.stderr
    return done


def cli(*arguments, **options):
    return python("-m", "desed_plugins", *arguments, **options)


def train_embedded(config, log_dir, plugins="", assignments=(), gpus=0, fast=True, **flags):
    request = replace(PluginRequest.from_flags([plugins], assignments), always=("fast",) if fast else ())
    return train(config, request, Flags(log_dir, gpus, **flags))


def record_in(folder):
    return json.loads((folder / "desed_plugins.json").read_text())


def checkpoint_in(folder, name="last.ckpt"):
    return torch.load(folder / name, map_location="cpu", weights_only=True)


def assert_rct_and_bds_acted(record, n_steps, n_bds_steps, others=()):
    """A batch of crowded clips can leave bds nothing to switch."""
    activity = dict(record["activity"])
    assert 0 < activity.pop("bds") <= n_bds_steps
    assert activity == dict.fromkeys(["hard_mixup", "random_warp", "self_consistency", *others], n_steps)


def assert_same_weights(one, other):
    assert one.keys() == other.keys()
    assert [key for key in one if not torch.equal(one[key], other[key])] == []
