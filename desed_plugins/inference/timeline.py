"""A picture of one recording's scores and events, whose size does not depend on its length."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from desed_plugins.scoring.events import Events

N_COLUMNS = 1500
MAX_ROWS = 30


class Timeline:
    def __init__(self, n_classes: int, duration_s: float) -> None:
        self._edges_s = np.linspace(0, duration_s, N_COLUMNS + 1)
        self._peaks = np.zeros((N_COLUMNS, n_classes))

    def add(self, times_s: np.ndarray, frames: np.ndarray) -> None:
        """A column shows the highest of its frames, so that no short event is lost."""
        inner = self._edges_s[1:-1]
        cuts_s = np.union1d(times_s[:-1], inner[(times_s[0] < inner) & (inner < times_s[-1])])
        columns, shown = (
            np.searchsorted(inner, cuts_s, "right"),
            np.searchsorted(times_s, cuts_s, "right") - 1,
        )
        np.maximum.at(self._peaks, columns, frames.T[shown])

    def draw(self, title: str, classes: Sequence[str], events: Events, threshold: float, path: Path) -> None:
        # Matplotlib takes a while to import, and most runs draw nothing.
        from matplotlib.figure import Figure

        from desed_plugins.plotting import plain_text, shortened

        labels = np.sort(np.argsort(-self._peaks.max(axis=0), kind="stable")[:MAX_ROWS])
        duration_s = self._edges_s[-1]
        unit, seconds = ("minutes", 60) if duration_s > 600 else ("seconds", 1)
        with plain_text():
            figure = Figure(figsize=(12, 1.2 + 0.4 * len(labels)), layout="constrained")
            axes = figure.subplots()
            for row, label in enumerate(labels):
                floor, own = row + 0.3, events[events.label == label]
                top = floor - 0.72 * self._peaks[:, label]
                axes.fill_between(
                    self._edges_s[:-1] / seconds, floor, top, step="post", color="#9ecae1", lw=0
                )
                spans = np.column_stack([own.onset_s, own.offset_s - own.onset_s]) / seconds
                axes.broken_barh(spans.tolist(), (floor, 0.14), color="#d94801", lw=0.5)
                axes.axhline(floor, color="0.8", lw=0.5, zorder=0)
            axes.set_yticks(range(len(labels)), [shortened(classes[label]) for label in labels])
            axes.set(xlim=(0, duration_s / seconds), ylim=(len(labels) - 0.5, -0.5), xlabel=unit)
            some = f", for the {MAX_ROWS} highest classes" if len(classes) > MAX_ROWS else ""
            axes.set_title(f"{title}: scores, and in orange the events above {threshold:g}{some}", loc="left")
            figure.savefig(path, dpi=120)
