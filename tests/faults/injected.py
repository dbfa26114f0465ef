"""Faults, each to be given to `watched` as its `prepare`."""

import os
import resource
import signal
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from desed_plugins.builtin.evaluation import Evaluation
from desed_plugins.experiments import demo
from tests.conftest import TINY, TINY_CLIPS
from tests.support.runs import merged


def signal_group(number):
    """As a terminal or a scheduler does."""
    os.killpg(0, number)


def fill_disk():
    """The record and the logs still fit, but no checkpoint does."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def at_step(step, act, *arguments):
    """Before the student's pass in that step of this process, from 1."""
    steps = count(1)

    def on_forward(network, _inputs):
        if type(network).__name__ == "CRNN" and torch.is_grad_enabled() and next(steps) == step:
            act(*arguments)

    register_module_forward_pre_hook(on_forward)


def in_write(pattern, nth, number=signal.SIGKILL):
    """A signal just before the nth file of that name is in place. A kill finds it half written."""
    writes, put_in_place = count(1), Path.replace

    def replace(scratch, path):
        if fnmatch(path.name, pattern) and next(writes) == nth:
            if number == signal.SIGKILL:
                os.truncate(scratch, scratch.stat().st_size // 2)
            signal_group(number)
        return put_in_place(scratch, path)

    Path.replace = replace


def small_demo():
    settings = demo.demo_settings
    demo.N_CLIPS, demo.CLIP_S = {name: TINY_CLIPS[name] for name in demo.N_CLIPS}, 2
    demo.demo_settings = lambda *arguments: merged(settings(*arguments), TINY)


def validating_to(*metrics):
    """The embedded trainer's next validations."""
    remaining = iter(metrics)
    Evaluation.validate = lambda *_: {"val/obj_metric": next(remaining)}
