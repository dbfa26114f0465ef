"""The real scripts at the papers' sizes, with and without `fast`, each in a process of its own.

A step is all that lies between two updates: loading, the mel, the student's two passes, the teacher's, the
losses, Adam and the teacher's average. The first step is left out.
"""

import json
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.clips import write_clips
from benchmarks.setting import Missing, Setting, clone_of, script_of_2023
from benchmarks.timing import python, show, timed
from desed_plugins.builtin.crnn import CRNN
from desed_plugins.builtin.network import Network
from desed_plugins.data.host_configs import with_data
from desed_plugins.ops.precision import cpu_has_bf16
from desed_plugins.settings import read_yaml, write_yaml

PAPERS_BATCH, STEPS_AN_EPOCH, N_VALIDATED, N_EPOCHS = [12, 12, 24], 118, 2500, 200
BF16 = ("--set", "fast.bf16=true")


@dataclass(frozen=True)
class Run:
    whole: np.ndarray
    """The clocks of the process."""
    notes: np.ndarray
    """The clocks and the peak megabytes before the first step, and after each."""

    @property
    def step(self) -> np.ndarray:
        return np.median(np.diff(self.notes[1:, :2], axis=0), axis=0)

    @property
    def step_megabytes(self) -> float:
        return self.notes[-1, 2] - self.notes[0, 2]


def crnn(setting: Setting) -> None:
    """The 2023 script: its step, the whole of it, and the memory of an RCT step."""
    sizes, n_steps = ([3, 3, 6], 3) if setting.quick else (PAPERS_BATCH, 4)
    n_scored = n_steps * sum(sizes) * N_VALIDATED // (STEPS_AN_EPOCH * sum(PAPERS_BATCH))
    config = _config_of_2023(setting, sizes, n_steps, n_scored)
    run = partial(_run, setting, script_of_2023())
    runs = {"fast": run(config, "fast"), "shims alone": run(config, "shims")}
    whole = {name: it.whole for name, it in runs.items()}
    runs["fast, bf16"] = run(config, "fast", *BF16, n_steps=3)
    _show_steps(setting, runs, sum(sizes), Network())
    show(f"The whole script: start-up, {n_steps} steps, {n_scored} clips validated and as many tested", whole)

    config["training"]["batch_size"] = [size // 3 for size in sizes]
    ours, hosts = run(config, "rct,fast", n_steps=n_steps), runs["shims alone"]
    print(f"Peak memory of a step of {sum(sizes)} clips, views included, above that before the first")
    print(f"  rct,fast {ours.step_megabytes:.0f} MB, shims alone {hosts.step_megabytes:.0f} MB", end=": ")
    print(f"{ours.step_megabytes / hosts.step_megabytes:.2f} of it", end=". ")
    print(f"With all else, {ours.notes[-1, 2]:.0f} MB and {hosts.notes[-1, 2]:.0f} MB.")


def fdy_crnn(setting: Setting) -> None:
    """FDY-SED's step. Without plugins, the launcher changes nothing in it."""
    sizes = PAPERS_BATCH if setting.device == "cuda" else [1, 1, 1] if setting.quick else [2, 2, 4]
    n_steps, clone = 3, clone_of("FDY-SED")
    config = with_data(read_yaml(clone / "configs/config.yaml"), _data(setting, sizes, n_steps, 4))
    config |= {"batch_size": sizes, "batch_size_val": 24, "num_workers": 0}
    run = partial(_run, setting, clone / "main.py", config, n_steps=n_steps)
    runs = {"fast": run("fast"), "no plugins": run("none"), "fast, bf16": run("fast", *BF16)}
    _show_steps(setting, runs, sum(sizes), Network(backbone="fdy_crnn", DY_layers=(0,) * 7))
    print(
        "  Peak memory of a step:",
        ", ".join(f"{name} {it.step_megabytes:.0f} MB" for name, it in runs.items()),
    )


def epoch(setting: Setting) -> None:
    """A whole epoch of the 2023 script on a GPU, with loading and validation, and RCT's schedule."""
    if setting.device != "cuda" and not setting.quick:
        raise Missing("--device cuda")
    sizes, n_steps, n_scored = (
        ([1, 1, 2], 2, 4) if setting.quick else (PAPERS_BATCH, STEPS_AN_EPOCH, N_VALIDATED)
    )
    config = _config_of_2023(setting, sizes, n_steps, n_scored)
    config["training"]["n_epochs"] = N_EPOCHS

    def one(plugins: str, *flags: str) -> np.ndarray:
        notes = _run(setting, script_of_2023(), config, plugins, *flags, n_steps=2 * n_steps + 1).notes
        return notes[-1, :2] - notes[-1 - n_steps, :2]

    variants = {"fast": (), "fast, bf16": BF16}
    if setting.device == "cuda":
        variants["fast, bf16, compile"] = (*BF16, "--set", "fast.compile=true")
    readings = {name: one("fast", *flags) for name, flags in variants.items()} | {"shims alone": one("shims")}
    show(f"The second epoch: {n_steps} steps of {sum(sizes)} clips, {n_scored} clips validated", readings)
    for name, flags in variants.items():
        minutes = N_EPOCHS * one("rct,fast", *flags)[0] / 60
        print(f"  {N_EPOCHS} times such an epoch of rct,{name}: {minutes:.1f} min")


def _data(setting: Setting, sizes: list[int], n_steps: int, n_scored: int) -> dict[str, Any]:
    strong, weak, unlabelled = (size * n_steps for size in sizes)
    # A tenth of the weak clips is held out.
    n_clips = {"synth": strong, "weak": math.ceil(weak / 0.9), "unlabeled": unlabelled}
    return write_clips(setting.scratch / "data", n_clips | {"synth_val": n_scored, "test": n_scored})


def _config_of_2023(setting: Setting, sizes: list[int], n_steps: int, n_scored: int) -> dict[str, Any]:
    config = read_yaml(script_of_2023().parent / "confs/default.yaml")
    config["data"] = _data(setting, sizes, n_steps, n_scored)
    config["training"] |= {"batch_size": sizes, "n_epochs": 1}
    if setting.device == "cpu":
        config["training"]["num_workers"] = 0
    return config


def _run(
    setting: Setting, script: Path, config: dict[str, Any], plugins: str, *flags: str, n_steps: int = 0
) -> Run:
    settings, notes = setting.scratch / "config.yaml", setting.scratch / "notes.json"
    write_yaml(config, settings)
    flags += ("--conf_file", settings, "--log_dir", setting.scratch / "exp")
    if "net" in config:
        flags += ("--gpus", int(setting.device == "cuda"))
    whole, _ = python(
        "-m", "benchmarks.watched", notes, n_steps, plugins, script, *flags, cwd=setting.scratch
    )
    return Run(whole, np.array(json.loads(notes.read_text())))


def _show_steps(setting: Setting, runs: dict[str, Run], n_clips: int, plain: Network) -> None:
    flops = n_clips * _flops_a_clip(plain)
    limit = {f"the limit: {flops / 1e9:.0f} GFLOP in fp32": flops * _seconds_a_flop(setting.device)}
    show(f"A step of {n_clips} clips of 10 s", {name: it.step for name, it in runs.items()} | limit)
    if setting.device == "cpu" and not cpu_has_bf16():
        print("  This CPU has no bf16 instructions, so bf16 is emulated.")


def _flops_a_clip(network: Network) -> int:
    """Of the products in a step, with direct convolutions and one kernel for each band."""
    model, features = CRNN(network), torch.rand(1, 128, 626)
    with FlopCounterMode(display=False) as counter:
        model(features)[0].sum().backward()
        model(features)
    return counter.get_total_flops()


def _seconds_a_flop(device: str) -> np.ndarray:
    """On both clocks, at best, in a large matrix product."""
    size = 8192 if device == "cuda" else 1536
    square = torch.rand(size, size, device=device)
    return np.min([timed(lambda: square @ square)[0] for _ in range(8)], axis=0) / (2 * size**3)
