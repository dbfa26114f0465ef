"""Events as arrays, and the ground truth that they are scored against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Events:
    """Parallel arrays. `clip` and `label` index a list of clips and a list of classes."""

    clip: np.ndarray
    label: np.ndarray
    onset_s: np.ndarray
    offset_s: np.ndarray

    @classmethod
    def from_table(cls, table: pd.DataFrame, clips: Sequence[str], classes: Sequence[str]) -> "Events":
        """Sorted by clip. Rows that span no time, such as those of clips without events, are left out."""
        table = table[table.offset > table.onset]
        clip = pd.Index(clips).get_indexer(table.filename)
        label = pd.Index(classes).get_indexer(table.event_label)
        if (clip < 0).any() or (label < 0).any():
            raise ValueError("The table has clips or classes that are not listed.")
        order = np.argsort(clip, kind="stable")
        onset, offset = (table[column].to_numpy(float)[order] for column in ("onset", "offset"))
        return cls(clip[order], label[order], onset, offset)

    def to_table(self, clips: Sequence[str], classes: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "event_label": np.asarray(classes)[self.label],
                "onset": self.onset_s,
                "offset": self.offset_s,
                "filename": np.asarray(clips)[self.clip],
            }
        )

    @property
    def duration_s(self) -> np.ndarray:
        return self.offset_s - self.onset_s


@dataclass(frozen=True)
class GroundTruth:
    events: Events
    clips: list[str]
    classes: list[str]
    clip_duration_s: np.ndarray

    @classmethod
    def of(
        cls, table: pd.DataFrame, durations_s: Mapping[str, float], classes: Sequence[str]
    ) -> "GroundTruth":
        """Events of one class must not overlap within a clip."""
        clips = list(durations_s)
        events = Events.from_table(table, clips, classes)
        return cls(events, clips, list(classes), np.array(list(durations_s.values())))

    @property
    def events_per_class(self) -> np.ndarray:
        return np.bincount(self.events.label, minlength=len(self.classes))
