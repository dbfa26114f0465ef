"""Soundscapes, a run without plugins and one with, and a picture."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from desed_plugins.builtin.script import Flags
from desed_plugins.core.record import RunRecord
from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.generated_sounds import generate_soundbank
from desed_plugins.data.soundbank import Soundbank, read_soundbank
from desed_plugins.data.soundscapes import write_soundscapes
from desed_plugins.errors import UserError
from desed_plugins.exits import resumption
from desed_plugins.experiments.demo_picture import draw_plugins
from desed_plugins.experiments.training import Result, train
from desed_plugins.files import check_unused, new_folder, numbered
from desed_plugins.messages import say
from desed_plugins.settings import read_yaml, write_yaml

SAMPLE_RATE = 16000
CLIP_S = 5
N_CLIPS = {"synth": 180, "weak": 120, "unlabeled": 180, "synth_val": 48, "test": 200}
PLUGINS = PluginRequest(("rct", "bds"))
RUNS = {"baseline": PluginRequest(()), "rct,bds": PLUGINS}


@dataclass(frozen=True)
class Demo:
    config: Path
    picture: Path
    records: dict[str, RunRecord]


def run_demo(
    out: Path | None, soundbank: Path | None, backgrounds: Sequence[str] | None, n_epochs: int | None
) -> Demo:
    if out:
        check_unused(out)
    rng = np.random.default_rng(0)
    bank = _soundbank(soundbank, backgrounds, rng)
    folder = out or new_folder(numbered(Path("demo")))
    say(f"Mixing {sum(N_CLIPS.values())} soundscapes of {', '.join(bank.train.events)} in {folder / 'data'}")
    settings = demo_settings(bank, write_soundscapes(bank, folder / "data", N_CLIPS, CLIP_S, rng))
    if n_epochs:
        settings["training"]["n_epochs"] = n_epochs
    config = folder / "config.yaml"
    write_yaml(settings, config)

    results = {name: _train(settings, config, request, name) for name, request in RUNS.items()}
    picture = folder / "plugins.png"
    draw_plugins(results["rct,bds"].module, PLUGINS, picture)
    return Demo(config, picture, {name: result.record for name, result in results.items()})


def _train(settings: dict[str, Any], config: Path, request: PluginRequest, name: str) -> Result:
    log_dir, plugins = config.with_name(name.replace(",", "_")), ",".join(request.names or ["none"])
    command = ["desed-plugins", "train", config, "--plugins", plugins, "--log_dir", log_dir]
    resumption.command, resumption.flags = f"`{shlex.join(map(str, command))}`", None
    return train(settings, replace(request, always=("fast",)), Flags(log_dir, gpus=0), str(config))


def demo_settings(bank: Soundbank[np.ndarray], data: dict[str, Any]) -> dict[str, Any]:
    settings = read_yaml(Path(__file__).with_name("demo.yaml"))
    settings["data"] |= data
    settings["classes"] = sorted(bank.train.events)
    settings["net"]["nclass"] = len(settings["classes"])
    return settings


def _soundbank(
    folder: Path | None, backgrounds: Sequence[str] | None, rng: np.random.Generator
) -> Soundbank[np.ndarray]:
    generated = generate_soundbank(rng, SAMPLE_RATE)
    if folder is None:
        if backgrounds:
            raise UserError("--backgrounds names folders of a --soundbank.")
        return generated
    bank = read_soundbank(folder, SAMPLE_RATE, backgrounds)
    say("Event boundaries are derived from the recordings' energy.")
    if not bank.train.backgrounds:
        say("No folder is a background (see --backgrounds), so generated noise is used.")
        bank.train.backgrounds.update(generated.train.backgrounds)
        bank.test.backgrounds.update(generated.test.backgrounds)
    return bank
