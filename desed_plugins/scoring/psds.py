"""The polyphonic sound detection score over given operating points, as psds_eval 0.5 defines it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from desed_plugins.scoring.events import Events, GroundTruth
from desed_plugins.scoring.intersections import Criteria, count

CONVENTION = "psds_eval-0.5"
SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class Scenario:
    criteria: Criteria
    alpha_ct: float
    """The cost of cross-triggers."""
    alpha_st: float = 1.0
    """The cost of unevenness between classes."""
    max_fp_per_hour: float = 100.0


PSDS1 = Scenario(Criteria(dtc=0.7, gtc=0.7), alpha_ct=0.0)
PSDS2 = Scenario(Criteria(dtc=0.1, gtc=0.1, cttc=0.3), alpha_ct=0.5)


def psds(operating_points: Sequence[Events], truth: GroundTruth, scenario: Scenario) -> float:
    """Over the classes that occur in the ground truth."""
    recall, fp_per_hour = _rates(operating_points, truth, scenario)
    steps = np.unique(np.append(fp_per_hour[fp_per_hour < scenario.max_fp_per_hour], 0))
    # Each class's best recall within each rate of false positives; the last row takes those beyond.
    curves = np.zeros((len(steps) + 1, recall.shape[1]))
    np.maximum.at(curves, (np.searchsorted(steps, fp_per_hour), np.arange(recall.shape[1])), recall)
    curves = np.maximum.accumulate(curves[:-1])
    effective = np.maximum(curves.mean(axis=1) - scenario.alpha_st * curves.std(axis=1), 0)
    return float(effective @ np.diff(steps, append=scenario.max_fp_per_hour) / scenario.max_fp_per_hour)


def _rates(points: Sequence[Events], truth: GroundTruth, scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    """Recall and effective false positives per hour, each (operating points, classes)."""
    occurs = truth.events_per_class > 0
    class_s = np.bincount(truth.events.label, truth.events.duration_s, minlength=len(occurs))[occurs]
    n_others = max(1, occurs.sum() - 1)
    recall, fp_per_s = [], []
    for detections in points:
        counts = count(detections, truth, scenario.criteria)
        triggers_per_s = (counts.cross_triggers[occurs][:, occurs] / class_s).sum(axis=1) / n_others
        false_per_s = counts.false_positives[occurs] / truth.clip_duration_s.sum()
        recall.append(counts.true_positives[occurs] / truth.events_per_class[occurs])
        fp_per_s.append(false_per_s + scenario.alpha_ct * triggers_per_s)
    return np.array(recall), np.array(fp_per_s) * SECONDS_PER_HOUR
