"""Our pieces beside their alternatives, timed in turn in one process.

python benchmarks/methods.py [--device cuda] [--published FOLDER]
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
import torchaudio

from desed_plugins.builtin.config import Config
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.core.batch import Batch
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.selection import PluginRequest
from desed_plugins.core.stacking import Predictions
from desed_plugins.core.step import Progress
from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.hosts.compat import scorers
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.ops.pitch import shift_pitch
from desed_plugins.scoring.events import Events, GroundTruth
from desed_plugins.scoring.psds import PSDS1, PSDS2, psds

RATE = 16000
SEMITONES = (-2.5, -1, 0.5, 1.5, 2)


def compare(title: str, contenders: dict[str, Callable[[], Any]], repeats: int = 3) -> None:
    """Medians of interleaved runs after a warm-up, as multiples of the first contender's."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + repeats):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    first = next(iter(medians.values()))
    print(
        title,
        *(f"  {name}: {1000 * it:.1f} ms ({it / first:.1f}x)" for name, it in medians.items()),
        sep="\n",
    )


def pitch(device: str, n_clips: int, seconds: int) -> None:
    audio = 0.1 * torch.randn(n_clips, seconds * RATE, device=device)
    # Built beforehand, which is its best case: the resampling kernels take longer than the shift.
    transforms = [torchaudio.transforms.PitchShift(RATE, round(2 * it), 24).to(device) for it in SEMITONES]
    contenders = {
        "ours": lambda: [shift_pitch(audio, it, RATE) for it in SEMITONES],
        "torchaudio": torch.no_grad()(lambda: [transform(audio) for transform in transforms]),
    }
    if find_spec("soxbindings"):
        contenders["libsox"] = partial(sox_pitch, audio)
    compare(f"Pitch shift, {n_clips} clips of {seconds} s, {len(SEMITONES)} amounts", contenders)


def sox_pitch(audio: torch.Tensor) -> None:
    import soxbindings

    for semitones in SEMITONES:
        effect = soxbindings.Transformer().pitch(semitones)
        shifted = [effect.build_array(input_array=clip, sample_rate_in=RATE) for clip in audio.cpu().numpy()]
        [torch.from_numpy(clip).to(audio.device) for clip in shifted]


def plugins_share(device: str, sizes: list[int]) -> None:
    """What `rct,bds` adds to a step besides passes of the mel and the network."""
    config = Config.parse({"data": {}, "training": {"batch_size": sizes}}, "benchmark")
    module = MeanTeacher(config, SimpleNamespace(train=None, sampler=None)).to(device)
    host, n_clips = LightningHost(module, n_epochs=1), sum(sizes)
    audio = 0.1 * torch.randn(n_clips, config.n_samples, device=device)
    active = (torch.rand(n_clips, 10, 13, device=device) < 0.05).repeat_interleave(12, -1).float()
    real = torch.arange(n_clips, device=device) >= sizes[0]
    host.mel, host.frame_scores = (lambda clips: clips), (lambda clips, seed: active[: len(clips)])
    pipeline, indices = Pipeline(PluginRequest(("rct", "bds")).resolve()), range(6 if device == "cuda" else 2)

    def own_work() -> None:
        for index in indices:
            runner = StepRunner(pipeline, host, Progress(1, index, 1, 1))
            frames = runner.prepare(Batch(audio, active, real, host.groups)).batch.labels.requires_grad_()
            runner.edit_features(torch.zeros(3 * n_clips, 128, 626, device=device))
            sum(runner.finish(Predictions(frames, frames.mean(-1))).values()).backward()

    def host_step() -> None:
        for _ in indices:
            module.training_step([audio.repeat(3, 1), active.repeat(3, 1, 1), None], 0).backward()

    compare(
        f"{len(indices)} steps of 3 x {n_clips} clips",
        {"the plugins' own work": own_work, "the host's step": host_step},
    )


def scoring(published: Path) -> None:
    from psds_eval import PSDSEval

    read = partial(pd.read_csv, sep="\t")
    events, durations = read(published / "validation.tsv"), read(published / "validation_durations.tsv")
    tables = [read(path) for path in (published / "baseline_teacher").glob("*.tsv")]

    def ours() -> list[float]:
        truth = GroundTruth.of(events, dict(durations.to_numpy()), DESED_CLASSES)
        points = [Events.from_table(table, truth.clips, truth.classes) for table in tables]
        return [psds(points, truth, scenario) for scenario in (PSDS1, PSDS2)]

    def official() -> None:
        for scenario in (PSDS1, PSDS2):
            scorer = PSDSEval(
                scenario.criteria.dtc, scenario.criteria.gtc, ground_truth=events, metadata=durations
            )
            for table in tables:
                scorer.add_operating_point(table)
            scorer.psds(scenario.alpha_ct, 1, 100)

    with ExitStack() as stack, np.errstate(all="ignore"):
        Ledger().apply(stack, [scorers.psds_eval_fillna, scorers.psds_eval_array_to_int])
        compare("PSDS1 + PSDS2, 50 thresholds", {"ours": ours, "psds_eval": official})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--published", type=Path, help="validation.tsv, its durations, and baseline_teacher/")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"torch {torch.__version__}, {flags.device}, {torch.get_num_threads()} threads")
    pitch(flags.device, n_clips=2, seconds=3)
    pitch(flags.device, n_clips=24, seconds=10)
    plugins_share(flags.device, [12, 12, 24] if flags.device == "cuda" else [1, 1, 2])
    if flags.published:
        scoring(flags.published)
