"""A picture of what the plugins do to one clip."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from torch import Tensor

from desed_plugins.builtin.features import decibels
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.core.batch import Batch
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.selection import PluginRequest
from desed_plugins.core.step import Progress
from desed_plugins.hosts.desed_task.host import LightningHost

TITLES = (
    "A synthetic clip and its labels",
    "bds: its background is switched for a real one (white marks)",
    "hard_mixup: other clips are added, and their labels",
    "random_warp: here a time shift, which the labels follow",
)


def draw_plugins(module: MeanTeacher, request: PluginRequest, path: Path) -> None:
    """Run `rct,bds` on a training batch, as late in training, and draw the clip that was switched most."""
    host = LightningHost(module, n_epochs=1)
    audio, labels, _ = next(iter(module.train_dataloader()))
    n_strong = host.groups[0].size
    # Of the warps, this is the one that a picture shows best.
    pipeline = Pipeline(request.resolve({"random_warp": {"methods": ["time_shift"]}}))
    runner = StepRunner(pipeline, host, Progress(epoch=1, batch_index=0, warmup_fraction=1, ramp=1))
    stacked = runner.prepare(Batch(audio, labels, torch.arange(len(audio)) >= n_strong, host.groups)).batch

    switched = stacked.audio[:n_strong] != audio[:n_strong]
    clip = int(switched.sum(dim=1).argmax())
    rows = slice(clip, 3 * n_strong, n_strong)
    mels = decibels(host.mel(torch.cat([audio[clip, None], stacked.audio[rows]])))
    all_labels = torch.cat([labels[clip, None], stacked.labels[rows]])
    # Class names are the user's text, even with a dollar sign in them.
    with rc_context({"text.parse_math": False}):
        figure = _figure(mels, all_labels, switched[clip], module.encoder.labels, host.geometry.duration_s)
        figure.savefig(path, dpi=100)


def _figure(
    mels: Tensor, labels: Tensor, switched: Tensor, classes: Sequence[str], duration_s: float
) -> Figure:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    rows = figure.subplots(len(TITLES), 2, sharex=True, width_ratios=(3, 2))
    shown = labels.amax(dim=(0, 2)).nonzero().flatten().tolist()
    for (left, right), title, mel, active in zip(rows, TITLES, mels, labels[:, shown], strict=True):
        extent = (0.0, duration_s, 0.0, float(len(mel)))
        left.imshow(
            mel, "magma", origin="lower", aspect="auto", extent=extent, vmin=mels.min(), vmax=mels.max()
        )
        left.set_title(title, loc="left")
        left.set_ylabel("mel band")
        extent = (0, duration_s, len(shown) - 0.5, -0.5)
        right.imshow(active, "Blues", aspect="auto", extent=extent, vmin=0, vmax=1.3, interpolation="nearest")
        right.set_yticks(range(len(shown)), [classes[index] for index in shown])
    marks = switched[::160].numpy()
    top = mels.shape[1]
    rows[1][0].fill_between(
        np.linspace(0, duration_s, len(marks)), 0.94 * top, top, where=marks, color="white"
    )
    for axes in rows[-1]:
        axes.set_xlabel("seconds")
    return figure
