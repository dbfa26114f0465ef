"""Runs a command in a process of its own, forked from one that has done the slow imports, and watches it."""

import multiprocessing
import os
import resource
import runpy
import signal
import sys
import tempfile
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import psutil
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

from desed_plugins import signals

SERVER = multiprocessing.get_context("forkserver")
OURS = ("cli.main", "experiments.demo", "experiments.scoring", "hosts.fdy_sed.script")
SLOW_IMPORTS = [
    __name__,
    "scipy.signal",
    "torch._dynamo",
    "rapidfuzz",
    "codecarbon.core.resource_tracker",
    "pytest",
]
SERVER.set_forkserver_preload([*SLOW_IMPORTS, *(f"desed_plugins.{name}" for name in OURS)])
OFFLINE = Path(__file__).with_name("offline")
CLEAN_EXITS = (2, 128 + signal.SIGINT, 128 + signal.SIGTERM)


@dataclass
class Run:
    output: str
    steps: list[dict]
    """The student's `inputs` and further `arguments`, its `gradients`, and its `weights` after the update."""


def watched(*arguments, cwd, expect=0, meanwhile=None, **options):
    """`desed-plugins ARGUMENTS`, or `python ARGUMENTS` if the first is a Python file. It runs on the CPU.

    It must use no network and leave no process behind. `meanwhile` runs here, and gets its pid.
    """
    with tempfile.TemporaryDirectory() as folder:
        log, trace, attempts = (Path(folder, name) for name in ("log", "trace", "attempts"))
        job = (list(map(str, arguments)), cwd, log, trace, attempts)
        process = SERVER.Process(target=_run, args=job, kwargs=options)
        process.start()
        try:
            if meanwhile:
                meanwhile(process.pid)
            process.join(600)
            left = _left_behind(process.pid) if expect in CLEAN_EXITS else []
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output = log.read_text()
        assert process.exitcode == expect, output[-5000:]
        assert expect not in CLEAN_EXITS or "Traceback" not in output, output[-5000:]
        assert left == []
        assert not attempts.exists(), attempts.read_text()
        return Run(output, torch.load(trace) if trace.exists() else [])


def _left_behind(group):
    """Python's resource tracker ends by itself, a moment after the command."""
    left = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) == group and (command := " ".join(process.cmdline())):
                left.append(command)
    return [command for command in left if "resource_tracker" not in command]


def _run(arguments, cwd, log, trace, attempts, kill_at_step=None, prepare=(), anew=False, keep_steps=True):
    """The function or functions in `prepare` run first. With `anew`, the command gets a fresh Python."""
    os.setpgid(0, 0)
    # The server may be the one that a recipe started.
    signals.listen()
    multiprocessing.set_start_method(None, force=True)
    path = os.pathsep.join(filter(None, [str(OFFLINE), os.environ.get("PYTHONPATH")]))
    os.environ.update(CUDA_VISIBLE_DEVICES="", NETWORK_ATTEMPTS=str(attempts), PYTHONPATH=path)
    import_module("tests.support.offline.sitecustomize")
    os.chdir(cwd)
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    if anew:
        module = [] if arguments[0].endswith(".py") else ["-m", "desed_plugins"]
        os.execv(sys.executable, [sys.executable, *module, *arguments])
    for function in [prepare] if callable(prepare) else prepare:
        function()
    steps = []

    def on_forward(network, inputs, arguments, _outputs):
        if type(network).__name__.endswith("CRNN") and torch.is_grad_enabled():
            if len(steps) == kill_at_step:
                os.kill(os.getpid(), signal.SIGKILL)
            steps.append(deepcopy({"inputs": inputs[0], "arguments": arguments}))

    def on_update(optimiser, *_):
        weights = optimiser.param_groups[0]["params"]
        steps[-1].update(
            deepcopy({"gradients": [it.grad for it in weights], "weights": [it.data for it in weights]})
        )

    if keep_steps:
        register_module_forward_hook(on_forward, with_kwargs=True)
        register_optimizer_step_post_hook(on_update)
    try:
        if arguments[0].endswith(".py"):
            sys.argv = arguments
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            sys.argv = ["desed-plugins", *arguments]
            runpy.run_module("desed_plugins", run_name="__main__", alter_sys=True)
    finally:
        # A test may have limited the size of files.
        resource.setrlimit(resource.RLIMIT_FSIZE, 2 * resource.getrlimit(resource.RLIMIT_FSIZE)[1:])
        torch.save(steps, trace)
