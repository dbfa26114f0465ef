"""True positives, false positives and cross-triggers by the intersection criteria of Bilen et al. (2020)."""

from dataclasses import dataclass

import numpy as np

from desed_plugins.scoring.events import Events, GroundTruth


@dataclass(frozen=True)
class Criteria:
    dtc: float
    """The share of a detection that must lie on events of its class."""
    gtc: float
    """The share of an event that such detections must cover."""
    cttc: float = 0.3
    """The share of a false detection on events of another class that makes it a cross-trigger."""


@dataclass(frozen=True)
class Counts:
    true_positives: np.ndarray
    """(classes,)"""
    false_positives: np.ndarray
    """(classes,)"""
    cross_triggers: np.ndarray
    """(detected class, true class)"""


def count(detections: Events, truth: GroundTruth, criteria: Criteria) -> Counts:
    events, n_classes = truth.events, len(truth.classes)
    detection, event, shared_s = _overlaps(detections, truth)
    same_class = detections.label[detection] == events.label[event]
    precision = shared_s / detections.duration_s[detection]

    relevant = _sums(detection, precision, same_class, len(detections.clip)) >= criteria.dtc
    coverage = shared_s / events.duration_s[event]
    found = _sums(event, coverage, same_class & relevant[detection], len(events.clip)) >= criteria.gtc
    false = ~relevant & (detections.onset_s < truth.clip_duration_s[detections.clip])

    astray = ~same_class & ~relevant[detection]
    pairs, pair = np.unique(detection[astray] * n_classes + events.label[event[astray]], return_inverse=True)
    triggered, true_class = np.divmod(pairs[np.bincount(pair, precision[astray]) >= criteria.cttc], n_classes)
    confusions = np.bincount(detections.label[triggered] * n_classes + true_class, minlength=n_classes**2)
    return Counts(
        np.bincount(events.label[found], minlength=n_classes),
        np.bincount(detections.label[false], minlength=n_classes),
        confusions.reshape(n_classes, n_classes),
    )


def intersection_f1(detections: Events, truth: GroundTruth) -> float:
    """Macro F1 at DTC = GTC = 0.5, over the classes that occur. One that is never found scores 0."""
    counts, n_events = count(detections, truth, Criteria(0.5, 0.5)), truth.events_per_class
    hits, occurs = counts.true_positives, n_events > 0
    return float(np.mean(2 * hits[occurs] / (hits + counts.false_positives + n_events)[occurs]))


def _overlaps(detections: Events, truth: GroundTruth) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detection, the event and their shared seconds, for each pair that overlaps."""
    events = truth.events
    bounds = np.searchsorted(events.clip, np.arange(len(truth.clips) + 1))
    n_candidates = np.diff(bounds)[detections.clip]
    detection = np.repeat(np.arange(len(detections.clip)), n_candidates)
    first_pair = np.cumsum(n_candidates) - n_candidates
    event = np.arange(len(detection)) + (bounds[detections.clip] - first_pair)[detection]
    end_s = np.minimum(detections.offset_s[detection], events.offset_s[event])
    shared_s = end_s - np.maximum(detections.onset_s[detection], events.onset_s[event])
    overlap = shared_s > 0
    return detection[overlap], event[overlap], shared_s[overlap]


def _sums(index: np.ndarray, values: np.ndarray, where: np.ndarray, length: int) -> np.ndarray:
    return np.bincount(index[where], values[where], minlength=length)
