"""Runs a host's script, and notes the clocks and the memory at each step of its optimiser.

python -m benchmarks.watched OUT N_STEPS PLUGINS SCRIPT [flags]

It stops after N_STEPS, unless that is 0. PLUGINS is `shims` for the script with shims alone.
"""

import json
import os
import resource
import runpy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.timing import clocks
from desed_plugins.cli.main import main
from desed_plugins.hosts.adapter import find_adapter
from desed_plugins.hosts.compat.shims import shimmed
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.launcher import importable


@contextmanager
def with_shims_alone(script: Path) -> Iterator[None]:
    with chdir(script.parent), importable(find_adapter(script)), shimmed(Ledger()), ExitStack() as stack:
        Ledger().apply(stack, [offline_energy_tracking])
        yield


def peak_megabytes() -> float:
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def watch(out: Path, n_steps: int) -> None:
    """The first note is taken when the first module runs."""
    notes = []

    def note(*_: Any) -> None:
        first.remove()
        notes.append([*clocks(), peak_megabytes()])
        out.write_text(json.dumps(notes))
        if len(notes) > n_steps > 0:
            os._exit(0)

    first = register_module_forward_pre_hook(note)
    register_optimizer_step_post_hook(note)


if __name__ == "__main__":
    out, n_steps, plugins, script, *flags = sys.argv[1:]
    watch(Path(out), int(n_steps))
    if plugins == "shims":
        sys.argv = [script, *flags]
        with with_shims_alone(Path(script)):
            runpy.run_path(script, run_name="__main__")
    else:
        sys.argv = ["desed-plugins", "run", script, "--plugins", plugins, *flags]
        main()
