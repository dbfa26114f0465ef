"""The host's own validation and test stages, given the networks' scores."""

import io
from contextlib import ExitStack, redirect_stdout
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.clips import BATCH, CLASSES, scores_for, write_tables
from benchmarks.setting import Setting, clone_of, script_of_2023
from benchmarks.timing import compare
from benchmarks.watched import with_shims_alone
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.stand_ins.swapping import fast_scoring
from desed_plugins.settings import read_yaml


def stages(setting: Setting) -> None:
    """The 2023 script's validation and test, apart from loading, the mel and the networks."""
    n_clips = {"synth_val": 96, "test": 48} if setting.quick else {"synth_val": 2500, "test": 1168}
    config = read_yaml(script_of_2023().parent / "confs/default.yaml")
    config |= {"data": write_tables(setting.scratch, n_clips), "log_dir": str(setting.scratch / "exp")}
    with with_shims_alone(script_of_2023()):
        for split, name in {"synth_val": "Validation", "test": "Test"}.items():
            stage = partial(_stage, config, split, _batches(config["data"], split))
            # Once beforehand, for the imports.
            stage(standing_in=True)
            contenders = {"ours": partial(stage, True), "shims alone": partial(stage, False)}
            compare(f"{name} of {n_clips[split]} clips, with equal scores", contenders, 1, must_agree=True)


def _batches(data: dict[str, Any], split: str) -> list[tuple[Any, ...]]:
    """In the audio's place stand the student's and the teacher's scores."""
    labels = pd.read_csv(data[f"{split}_tsv"], sep="\t")
    student, teacher = (scores_for(labels, seed) for seed in range(2))
    scores = torch.from_numpy(np.stack([student.frames, teacher.frames], axis=1))
    paths = [f"{data[f'{split}_folder']}/{clip}" for clip in student.clips]
    batches = (slice(start, start + BATCH) for start in range(0, len(paths), BATCH))
    return [(scores[rows], scores[rows, 0].round(), None, paths[rows], None) for rows in batches]


def _stage(config: dict[str, Any], split: str, batches: list[Any], standing_in: bool) -> list[float]:
    """Returns the figures that it logs."""
    encoder = import_module("desed_task.utils.encoder").ManyHotEncoder(CLASSES, 10, 2048, 256, 4)
    module = import_module("local.sed_trainer").SEDTask4(config, encoder, torch.nn.Identity())
    logged = {}

    def detect(scores: torch.Tensor, model: Any) -> tuple[torch.Tensor, torch.Tensor]:
        frames = scores[:, int(model is module.sed_teacher)]
        return frames, frames.amax(dim=-1)

    module.mel_spec, module.detect = torch.nn.Identity(), detect
    module.log = lambda name, value, **_: logged.update({name: float(value)})
    with ExitStack() as stack, redirect_stdout(io.StringIO()):
        Ledger().apply(stack, [fast_scoring] * standing_in, clone_of("DESED_task"))
        if split == "test":
            module.on_test_start()
        for index, batch in enumerate(batches):
            (module.test_step if split == "test" else module.validation_step)(batch, index)
        module.on_test_epoch_end() if split == "test" else module.validation_epoch_end([])
    return [value for name, value in logged.items() if "energy" not in name]
