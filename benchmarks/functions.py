"""The Python functions and the plugins' own work, with their input in memory."""

from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from benchmarks.clips import CLASSES, RATE
from benchmarks.setting import Setting
from benchmarks.timing import compare, timed
from desed_plugins.builtin.config import Config, Features
from desed_plugins.builtin.features import AmplitudeMel
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.core.batch import Batch, Supervision, lay_out
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.stacking import Predictions
from desed_plugins.core.step import Progress
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.ops import backgrounds, mixing
from desed_plugins.ops.pitch import shift_pitch

SEMITONES = (-2.5, -1, 0.5, 1.5, 2)


def functions(setting: Setting) -> None:
    """The tensor functions, on few short clips and on many long ones."""
    for n_clips, seconds in [(2, 3)] if setting.quick else [(2, 3), (24, 10)]:
        audio = 0.1 * torch.randn(n_clips, seconds * RATE, device=setting.device)
        print(f"{n_clips} clips of {seconds} s")
        for name, work in _without_alternative(audio).items():
            print(f"  {name:36} {1000 * np.median([timed(work)[0][0] for _ in range(5)]):9.3f} ms")
        if find_spec("torchaudio"):
            mel(audio)
            pitch(audio)


def _without_alternative(audio: torch.Tensor) -> dict[str, Any]:
    features = AmplitudeMel(Features()).to(audio.device)(audio)[..., :-1]
    partners = torch.from_numpy(mixing.draw_sources(np.random.default_rng(0), len(audio), 1, False)).to(
        audio.device
    )
    draws, real = torch.rand_like(features[:, 0]), torch.arange(len(audio), device=audio.device) % 2 == 0
    segments = backgrounds.find_segments(draws < 0.98, 40)
    sources = backgrounds.switch_map(segments, ~real, real, draws)
    return {
        "mix": partial(mixing.mix, audio, partners),
        "find_segments": partial(backgrounds.find_segments, draws < 0.98, 40),
        "switch_map": partial(backgrounds.switch_map, segments, ~real, real, draws),
        "switch_features": partial(backgrounds.switch_features, features, sources),
        "switch_audio": partial(backgrounds.switch_audio, audio, sources, 256, 128),
    }


def mel(audio: torch.Tensor) -> None:
    import torchaudio

    feats = Features()
    theirs = torchaudio.transforms.MelSpectrogram(RATE, feats.n_window, hop_length=feats.hop_length, power=1)
    modules = {"ours": AmplitudeMel(feats), "torchaudio": theirs}
    compare("Mel", {name: partial(it.to(audio.device), audio) for name, it in modules.items()}, n_runs=5)


def pitch(audio: torch.Tensor) -> None:
    import torchaudio

    device = audio.device
    # Built beforehand, which is its best case: the resampling kernels take longer than the shift.
    transforms = [torchaudio.transforms.PitchShift(RATE, round(2 * it), 24).to(device) for it in SEMITONES]
    contenders = {
        "ours": lambda: [shift_pitch(audio, it, RATE) for it in SEMITONES],
        "torchaudio": torch.no_grad()(lambda: [transform(audio) for transform in transforms]),
    }
    if find_spec("soxbindings"):
        contenders["libsox"] = partial(sox_pitch, audio)
    compare(f"Pitch shift, {len(SEMITONES)} amounts", contenders)


def sox_pitch(audio: torch.Tensor) -> None:
    import soxbindings

    for semitones in SEMITONES:
        effect = soxbindings.Transformer().pitch(semitones)
        shifted = [effect.build_array(input_array=clip, sample_rate_in=RATE) for clip in audio.cpu().numpy()]
        [torch.from_numpy(clip).to(audio.device) for clip in shifted]


def plugins_share(setting: Setting) -> None:
    """What `rct,bds` adds to a step with `fast`, besides passes of the mel and the network."""
    device = setting.device
    sizes = [12, 12, 24] if device == "cuda" else [1, 1, 2] if setting.quick else [2, 2, 4]
    config = Config.parse({"data": {}, "training": {"batch_size": sizes}}, "benchmark")
    module = MeanTeacher(config, SimpleNamespace(train=None, sampler=None)).to(device)
    host, n_clips = LightningHost(module, n_epochs=1), sum(sizes)
    host.groups = lay_out(zip(Supervision, sizes, strict=True))
    audio = 0.1 * torch.randn(n_clips, config.n_samples, device=device)
    active = (torch.rand(n_clips, len(CLASSES), 13, device=device) < 0.05).repeat_interleave(12, -1).float()
    real = torch.arange(n_clips, device=device) >= sizes[0]
    host.frame_scores = lambda batch, rows, seed: active[rows]
    pipeline, indices = Pipeline.of("rct,bds,fast"), range(6)

    def own_work() -> None:
        for index in indices:
            runner = StepRunner(pipeline, host, Progress(1, index, 1, 1))
            frames = runner.prepare(Batch(audio, active, real, host.groups)).batch.labels.requires_grad_()
            runner.edit_features(torch.zeros(3 * n_clips, 128, 626, device=device))
            sum(runner.finish(Predictions(frames, frames.mean(-1))).values()).backward()

    def host_step() -> None:
        module.training_step([audio.repeat(3, 1), active.repeat(3, 1, 1), None], 0).backward()

    with host.patches:
        pipeline.setup(host)
        contenders = {
            f"the plugins' own work in {len(indices)} steps": own_work,
            "one step of the embedded trainer": host_step,
        }
        own, step = compare(f"3 x {n_clips} clips of 10 s", contenders).values()
    wall, cpu = own / (own + len(indices) * step)
    print(f"  The plugins' share of a step: {wall:.1%}, of its CPU time {cpu:.1%}")
