"""A host with nothing in it but a geometry, and batches whose audio says what their labels are."""

from dataclasses import dataclass, field

import numpy as np
import torch

from desed_plugins.core.batch import Batch, Geometry, Group, Supervision, lay_out
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.stacking import Predictions
from desed_plugins.core.step import Progress

PAPER = Geometry(sample_rate=16000, n_samples=160000, hop_length=256, pooling=4, n_mels=128)


@dataclass
class ToyHost:
    geometry: Geometry
    groups: tuple[Group, ...]
    n_classes: int = 3
    n_epochs: int = 10
    seed: int = 0
    rank: int = 0
    scores: torch.Tensor | None = None
    """What the student says of each clip."""
    student: torch.nn.Module = field(default_factory=torch.nn.Identity)
    teacher: torch.nn.Module | None = field(default_factory=torch.nn.Identity)

    def mel(self, audio):
        n_frames = audio.shape[1] // self.geometry.hop_length + 1
        features = torch.rand(len(audio), self.geometry.n_mels, n_frames, device=audio.device)
        features[:, 0] = audio[:, :1]
        return features

    def frame_scores(self, batch, rows, dropout_seed=None):
        return self.scores[rows]


def random_host(seed, smallest_group=1):
    """Other rates, clip lengths, hops, class counts and group sizes than the papers'."""
    rng = np.random.default_rng(seed)
    rate = int(rng.choice([8000, 16000, 22050]))
    geometry = Geometry(
        sample_rate=rate,
        n_samples=int(rate * rng.uniform(2, 5)),
        hop_length=int(rng.choice([160, 256, 320])),
        pooling=int(rng.choice([1, 2, 4])),
        n_mels=int(rng.integers(12, 40)),
    )
    sizes = [rng.integers(2, 5), rng.integers(smallest_group, 4), rng.integers(0, 4)]
    return ToyHost(
        geometry, lay_out(zip(Supervision, map(int, sizes), strict=True)), int(rng.integers(1, 5)), seed=seed
    )


def random_activity(host, rng, longest_share=0.3):
    """(clips, classes, label frames) with one event in most tracks."""
    n_frames = host.geometry.n_label_frames
    activity = torch.zeros(sum(group.size for group in host.groups), host.n_classes, n_frames)
    for track in activity.flatten(0, 1):
        if rng.random() < 0.7:
            start = rng.integers(n_frames - 1)
            track[
                start : start + rng.integers(n_frames // 8, int(n_frames * longest_share), endpoint=True)
            ] = 1
    return activity


def batch_of(host, audio, activity, device="cpu"):
    """Labels as a host gives them: frames, tags in frame 0, or nothing."""
    labels = torch.zeros_like(activity)
    real = torch.ones(len(audio), dtype=torch.bool)
    for group in host.groups:
        if group.supervision is Supervision.STRONG:
            labels[group.rows], real[group.rows] = activity[group.rows], False
        elif group.supervision is Supervision.WEAK:
            labels[group.rows, :, 0] = activity[group.rows].amax(-1)
    return Batch(audio.clone().to(device), labels.to(device), real.to(device), host.groups)


def impulses(host, device="cpu"):
    """A batch whose clips are an impulse at their row number, which shows how a view of them was made."""
    activity = random_activity(host, np.random.default_rng(host.seed))
    return batch_of(host, torch.eye(len(activity), host.geometry.n_samples), activity, device)


def random_predictions(batch, seed):
    """With many confident ones."""
    generator, shape = torch.Generator().manual_seed(seed), batch.labels.shape
    logits = (5 * torch.randn(size, generator=generator) for size in (shape, shape[:2]))
    return Predictions(*(it.sigmoid().to(batch.audio.device).requires_grad_() for it in logits))


def assert_same_loss(ours, expected, *predictions):
    """In value, and in its gradient by each of `predictions`."""
    torch.testing.assert_close(ours, expected)
    scores = [it for each in predictions for it in (each.frames, each.clips)]
    gradients = (
        torch.autograd.grad(loss, scores, retain_graph=True, materialize_grads=True)
        for loss in (ours, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-8, rtol=1e-4)


def pipeline_of(plugins, *assignments):
    return Pipeline.of(plugins, *assignments)


def runner_of(host, plugins, *assignments, epoch=9, batch_index=0):
    progress = Progress(epoch, batch_index, warmup_fraction=0.25, ramp=0.5)
    return StepRunner(pipeline_of(plugins, *assignments), host, progress)
