"""Spectrograms above their labels, two to a row."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from desed_plugins.builtin.features import decibels
from desed_plugins.core.batch import Geometry, Supervision
from desed_plugins.experiments.preview.changes import BACKGROUND, SWITCHED, Sound
from desed_plugins.plotting import plain_text, shortened

LABEL_COLOUR, MARK_COLOURS = "#2171b5", {BACKGROUND: "#41ab5d", SWITCHED: "#f16913"}
# In inches. The layout is fixed, so that all pictures of a page line up, and its players under them.
WIDTH, MARGIN, GAP, TITLE, MEL, LANE, TIME_AXIS = 11.0, 2.0, 0.4, 0.32, 1.6, 0.19, 0.3


def draw_sounds(
    sounds: Mapping[str, Sound],
    supervision: Supervision,
    classes: Sequence[str],
    geometry: Geometry,
    path: Path,
) -> None:
    """One clip's `sounds`, by title, on one colour scale. Only strong labels are drawn over time."""
    active = torch.stack([sound.labels for sound in sounds.values()]).amax(dim=(0, 2))
    shown = active.nonzero().flatten().tolist() if supervision is Supervision.STRONG else []
    marks = [mark for mark in MARK_COLOURS if any(mark in sound.marks for sound in sounds.values())]
    lanes = [shortened(classes[index]) for index in shown] + marks
    mels = decibels(torch.stack([sound.mel for sound in sounds.values()])).numpy()

    with plain_text(), rc_context({"font.size": 9, "axes.titlesize": 10}):
        figure, panels = _lay_out(len(sounds), lanes)
        for axes, (title, sound), mel in zip(panels, sounds.items(), mels, strict=True):
            axes.set_title(title, loc="left", y=1)
            extent = (0, mel.shape[1] * geometry.hop_length / geometry.sample_rate, 0, MEL)
            axes.imshow(
                mel, "magma", vmin=mels.min(), vmax=mels.max(), origin="lower", aspect="auto", extent=extent
            )
            if lanes:
                _draw_lanes(axes, sound, shown, marks, geometry)
            if supervision is Supervision.WEAK:
                _draw_tags(axes, labels_in_words(sound, supervision, classes))
            axes.set(xlim=(0, geometry.duration_s), ylim=(-LANE * len(lanes), MEL))
        figure.savefig(path, dpi=100, pil_kwargs={"compress_level": 3})


def labels_in_words(sound: Sound, supervision: Supervision, classes: Sequence[str]) -> str:
    if supervision is Supervision.UNLABELLED:
        return "No labels"
    peaks = zip(classes, sound.labels.amax(dim=1).tolist(), strict=True)
    names = [name if peak > 0.995 else f"{name} ({peak:.2f})" for name, peak in peaks if peak > 0]
    return f"{'Tags' if supervision is Supervision.WEAK else 'Events'}: {', '.join(names) or 'none'}"


def _lay_out(n_panels: int, lanes: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """A panel's y is in inches: the mel lies above 0, and the lanes below."""
    width, tall = (WIDTH - MARGIN) / 2 - GAP, MEL + LANE * len(lanes)
    row_height = TITLE + tall + TIME_AXIS
    height = row_height * math.ceil(n_panels / 2)
    names = {MEL / 2: "mel bands"} | {-LANE * (n + 0.5): name for n, name in enumerate(lanes)}
    figure = Figure(figsize=(WIDTH, height))
    for number in range(n_panels):
        row, column = divmod(number, 2)
        left, bottom = MARGIN + column * (width + GAP), height - (row + 1) * row_height + TIME_AXIS
        axes = figure.add_axes((left / WIDTH, bottom / height, width / WIDTH, tall / height))
        ticks = {} if column else names
        axes.set_yticks(list(ticks), ticks.values())
        axes.tick_params(left=False)
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter("{x:g} s")
    return figure, figure.axes


def _draw_lanes(axes: Axes, sound: Sound, shown: list[int], marks: Sequence[str], geometry: Geometry) -> None:
    labels = sound.labels[shown].repeat_interleave(geometry.pooling, dim=1)
    unmarked = torch.zeros(labels.shape[1])
    lanes = torch.cat([labels, *(sound.marks.get(mark, unmarked)[None] for mark in marks)]).numpy()
    colours = np.array([to_rgb(it) for it in [LABEL_COLOUR] * len(shown) + [MARK_COLOURS[m] for m in marks]])
    image = 1 - lanes.clip(0, 1)[..., None] * (1 - colours[:, None])
    end_s = geometry.n_labelled_samples / geometry.sample_rate
    axes.imshow(image, aspect="auto", extent=(0, end_s, -LANE * len(lanes), 0), interpolation="nearest")
    axes.hlines(-LANE * np.arange(len(lanes)), 0, end_s, color="white")


def _draw_tags(axes: Axes, tags: str) -> None:
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": LABEL_COLOUR}
    axes.text(0.02, 0.95, textwrap.fill(tags, 55, max_lines=3), va="top", transform=axes.transAxes, bbox=box)
