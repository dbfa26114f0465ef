"""The files that a recording's scores become."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from desed_plugins.data.clip_names import stem
from desed_plugins.data.score_files import score_writer, write_clip_scores
from desed_plugins.data.tables import EVENT_COLUMNS, write_table
from desed_plugins.inference.labelling import Stretch
from desed_plugins.inference.timeline import Timeline
from desed_plugins.scoring.decoding import runs_of
from desed_plugins.scoring.events import Events

SCORES, RAW_SCORES, EVENTS = "scores", "scores_raw", "events.tsv"
# Enough to tell any two single-precision numbers apart.
DIGITS = "%.9g"


class Outputs:
    def __init__(
        self, folder: Path, classes: Sequence[str], threshold: float, audacity: bool, timeline: bool
    ) -> None:
        self._folder, self._classes, self._threshold = folder, classes, threshold
        self._audacity, self._timeline = audacity, timeline
        self._events: list[Events] = []
        self._clip_scores: dict[str, np.ndarray] = {}

    def add(self, name: str, duration_s: float, stretches: Iterable[Stretch]) -> None:
        """Nothing is kept of a recording whose last stretch does not come."""
        paths = [self._path(kind, name, ".tsv") for kind in (RAW_SCORES, SCORES)]
        timeline = Timeline(len(self._classes), duration_s) if self._timeline else None
        parts, clip_scores = [], np.zeros(len(self._classes), np.float32)
        with (
            score_writer(paths[0], self._classes, DIGITS) as raw,
            score_writer(paths[1], self._classes, DIGITS) as processed,
        ):
            for stretch in stretches:
                raw(stretch.times_s, stretch.raw)
                processed(stretch.times_s, stretch.processed)
                parts.append(runs_of(stretch.processed[None] > self._threshold, stretch.times_s))
                clip_scores = np.maximum(clip_scores, stretch.clip_scores)
                if timeline:
                    timeline.add(stretch.times_s, stretch.processed)
        if not stretch.is_last:
            for path in paths:
                path.unlink()
            return
        events = _across_seams(Events.joined(parts), clip=len(self._clip_scores))
        self._events.append(events)
        self._clip_scores[name] = clip_scores
        if self._audacity:
            self._path("audacity", name, ".txt").write_text(_labels(events, self._classes), encoding="utf-8")
        if timeline:
            timeline.draw(name, self._classes, events, self._threshold, self._path("timelines", name, ".png"))

    def finish(self) -> int:
        """Writes what covers all recordings. Returns the number of events."""
        table = Events.joined(self._events).to_table(list(self._clip_scores), self._classes)
        write_table(table[EVENT_COLUMNS], self._folder / EVENTS)
        by_stem = {stem(name): scores for name, scores in self._clip_scores.items()}
        write_clip_scores(by_stem, self._classes, self._folder / RAW_SCORES)
        return len(table)

    def _path(self, kind: str, name: str, suffix: str) -> Path:
        path = self._folder / kind / f"{stem(name)}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _across_seams(events: Events, clip: int) -> Events:
    """An event that windows have cut into pieces is one again. They come in the order of their onsets."""
    events = events[np.lexsort((events.onset_s, events.label))]
    goes_on = (events.label[1:] == events.label[:-1]) & (events.onset_s[1:] == events.offset_s[:-1])
    is_first, is_last = np.ones((2, len(events)), bool)
    is_first[1:] = is_last[:-1] = ~goes_on
    firsts = events[is_first]
    whole = Events(np.full(len(firsts), clip), firsts.label, firsts.onset_s, events.offset_s[is_last])
    return whole[np.argsort(whole.onset_s, kind="stable")]


def _labels(events: Events, classes: Sequence[str]) -> str:
    """Audacity knows no quoting, so a tab or a line break in a name would start a new field."""
    rows = zip(events.onset_s, events.offset_s, events.label, strict=True)
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{' '.join(classes[label].split())}\n" for start, end, label in rows
    )
