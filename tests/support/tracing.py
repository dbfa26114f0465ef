"""Records each training step of any Lightning host.

python -m tests.support.tracing OUT shims SCRIPT [flags]    the script with shims alone
python -m tests.support.tracing OUT run SCRIPT [flags]      as `desed-plugins run`
"""

import random
import runpy
import sys
from contextlib import chdir, contextmanager
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytorch_lightning as pl
import torch

from desed_plugins.cli.main import main
from desed_plugins.hosts.adapter import find_adapter
from desed_plugins.hosts.compat.shims import shimmed
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.launcher import importable
from desed_plugins.settings import read_yaml


@contextmanager
def traced():
    steps = []

    def on_train_batch_start(module, batch, batch_index):
        streams = (random.getstate(), np.random.get_state(), torch.get_rng_state())
        steps.append(deepcopy({"batch": batch[:3], "streams": streams, "state": module.state_dict()}))

    def backward(module, loss):
        loss.backward()
        gradients = {name: it.grad for name, it in module.sed_student.named_parameters()}
        teacher = {name: it.detach() for name, it in module.sed_teacher.named_parameters()}
        rate = module.opt.param_groups[0]["lr"]
        steps[-1].update(
            deepcopy({"loss": loss.detach(), "gradients": gradients, "teacher": teacher, "rate": rate})
        )

    with mock.patch.multiple(
        pl.LightningModule, on_train_batch_start=on_train_batch_start, backward=backward
    ):
        yield steps


if __name__ == "__main__":
    out, mode, script, *flags = sys.argv[1:]
    with traced() as steps:
        try:
            if mode == "run":
                sys.argv = ["desed-plugins", "run", script, *flags]
                main()
            else:
                sys.argv = [script, *flags]
                with chdir(Path(script).parent), importable(find_adapter(Path(script))), shimmed(Ledger()):
                    # The edit that a user of the plain host would make to its class list.
                    classes = read_yaml(Path(flags[flags.index("--conf_file") + 1]))["classes"]
                    import_module("local.classes_dict").classes_labels = dict.fromkeys(classes)
                    runpy.run_path(script, run_name="__main__")
        finally:
            torch.save(steps, out)
