"""Originals and views in one batch that a host can train on, and the way back from its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from desed_plugins.core.batch import Batch, lay_out
from desed_plugins.core.views import View


@dataclass(frozen=True)
class Predictions:
    frames: Tensor
    """(clips, classes, label frames) probabilities."""
    clips: Tensor
    """(clips, classes) probabilities."""

    def __getitem__(self, rows: slice) -> "Predictions":
        return Predictions(self.frames[rows], self.clips[rows])

    def detach(self) -> "Predictions":
        return Predictions(self.frames.detach(), self.clips.detach())


@dataclass(frozen=True)
class ViewOutputs:
    view: View
    predicted: Predictions
    """The student on the view."""
    original: Predictions
    """The student on the clips that the view was made from."""
    teacher_original: Predictions | None = None
    """The teacher on those clips, if a plugin `needs_teacher`."""


@dataclass(frozen=True)
class Outputs:
    """What was predicted in the host's step. The student's predictions have gradients."""

    batch: Batch
    """The batch that the host trained on, views included."""
    student: Predictions
    views: tuple[ViewOutputs, ...]
    teacher: Predictions | None = None
    """From the host's own pass, if a plugin `needs_teacher`."""
    own_views: tuple[ViewOutputs, ...] = ()
    """Those of `views` that this plugin made."""


class StackedBatch:
    """Each group's originals followed by its views, because hosts tell groups apart by position."""

    def __init__(self, originals: Batch, views: Sequence[View]) -> None:
        self._parts: list[View] = []
        self._rows_by_group: list[list[slice]] = []
        self._placed: list[tuple[View, slice, slice]] = []
        sizes, row = [], 0
        for group in originals.groups:
            parts = [View.of(originals, group), *(view for view in views if view.group == group)]
            rows = [slice(row + n * group.size, row + (n + 1) * group.size) for n in range(len(parts))]
            self._parts += parts
            self._rows_by_group.append(rows)
            self._placed += [(view, own, rows[0]) for view, own in zip(parts[1:], rows[1:], strict=True)]
            sizes.append((group.supervision, len(parts) * group.size))
            row = rows[-1].stop
        self.batch = originals
        if views:
            self.batch = Batch(
                audio=torch.cat([part.audio for part in self._parts]),
                labels=torch.cat([part.labels(originals) for part in self._parts]),
                real=self.repeat(originals.real),
                groups=lay_out(sizes),
            )
            if originals.class_mask is not None:
                self.batch.class_mask = self.repeat(originals.class_mask)
            if (stored := originals.embeddings) is not None:
                mapped = [part.target_map.embeddings(stored[part.group.rows]) for part in self._parts]
                self.batch.embeddings = torch.cat(mapped)

    @property
    def source_rows(self) -> list[slice]:
        """The rows of the original batch that each stretch of this one stands for."""
        return [part.group.rows for part in self._parts]

    @property
    def layers(self) -> list[list[slice]]:
        """Rows that make up batches of the original shape: the originals, each group's first view, and so on.

        A group that has run out of views gives its originals.
        """
        depth = max(map(len, self._rows_by_group))
        return [[rows[n if n < len(rows) else 0] for rows in self._rows_by_group] for n in range(depth)]

    def repeat(self, per_clip: Tensor) -> Tensor:
        """Give each view the values of its originals."""
        return torch.cat([per_clip[rows] for rows in self.source_rows])

    def map_labels(self, labels: Tensor) -> Tensor:
        """Give each view its own of the originals' (clips, classes) or (clips, classes, frames)."""
        maps = ((part.target_map, labels[part.group.rows]) for part in self._parts)
        return torch.cat([it.frames(own) if own.ndim == 3 else it.clips(own) for it, own in maps])

    def apply_feature_edits(self, features: Tensor) -> None:
        for view, rows, _ in self._placed:
            for edit in view.feature_edits:
                features[rows] = edit(features[rows])

    def outputs(self, student: Predictions, teacher: Predictions | None = None) -> Outputs:
        views = (
            ViewOutputs(view, student[own], student[source], teacher and teacher[source])
            for view, own, source in self._placed
        )
        return Outputs(self.batch, student, tuple(views), teacher)
