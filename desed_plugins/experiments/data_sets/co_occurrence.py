"""How often classes share a clip, and the BDS paper's Figure 3."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from desed_plugins.plotting import plain_text, shortened

MAX_ANNOTATED_CLASSES = 16
MAX_NAMED_CLASSES = 60


def co_occurrence(events: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """For each two classes, the clips that have both. The diagonal is each class's own number of clips."""
    present = pd.crosstab(events.filename, events.event_label).reindex(columns=classes, fill_value=0) > 0
    counts = present.to_numpy(float).T @ present.to_numpy(float)
    return pd.DataFrame(counts.astype(int), index=list(classes), columns=list(classes))


def draw_co_occurrence(sets: Mapping[str, pd.DataFrame], path: Path) -> None:
    """A panel for each set's `co_occurrence`, as shares of the row's clips, on one colour scale."""
    shares = {title: _shares(counts.to_numpy()) for title, counts in sets.items()}
    top = max(1.0, *(np.nan_to_num(share).max() for share in shares.values()))
    names = [shortened(name) for name in next(iter(sets.values())).index]
    side = min(12, 4 + 0.25 * len(names))
    with plain_text():
        figure = Figure(figsize=(side * len(sets) + 1.5, side), layout="compressed")
        panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
        for axes, (title, share) in zip(panels, shares.items(), strict=True):
            image = axes.imshow(share, "Blues", vmin=0, vmax=top, interpolation="nearest")
            axes.set_title(title)
            if len(names) <= MAX_NAMED_CLASSES:
                axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
                axes.set_yticks(range(len(names)), names)
            if len(names) <= MAX_ANNOTATED_CLASSES:
                for row, column in np.argwhere(~np.isnan(share)):
                    colour = "white" if share[row, column] > 0.6 * top else "black"
                    axes.text(
                        column, row, f"{share[row, column]:.0f}", ha="center", va="center", color=colour
                    )
        figure.colorbar(image, ax=panels, label="% of the row's clips that also have the column")
        figure.savefig(path, dpi=120, bbox_inches="tight", pad_inches=0.25)


def _shares(counts: np.ndarray) -> np.ndarray:
    """In percent. The diagonal, and the rows of absent classes, are NaN."""
    n_clips = np.where(counts.diagonal() > 0, counts.diagonal(), np.nan)
    shares = 100 * counts / n_clips[:, None]
    np.fill_diagonal(shares, np.nan)
    return shares
