"""The stand-in for the hosts' function over sed_scores_eval.

The host's own function runs, and so does any repair around the library's `psds`. Only `psd_roc` and the
writing of the scores, where the time goes, are replaced.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from desed_plugins.data.scores import gather
from desed_plugins.data.tables import EVENT_COLUMNS
from desed_plugins.hosts.fixes import replace, wrap
from desed_plugins.hosts.stand_ins.score_files import write_sed_scores
from desed_plugins.hosts.stand_ins.stock import NotCovered
from desed_plugins.scoring.events import GroundTruth
from desed_plugins.scoring.intersections import TIME_DECIMALS, Criteria
from desed_plugins.scoring.psds import Scenario, threshold_free_psds


def with_fast_psd_roc(original: Callable[..., Any], **arguments: Any) -> Any:
    from sed_scores_eval import io

    with (
        replace(import_module("sed_scores_eval.intersection_based.psds"), "psd_roc", _psd_roc),
        wrap(io, "write_sed_scores", write_sed_scores),
    ):
        return original(**arguments)


def _psd_roc(
    scores: Any,
    ground_truth: Any,
    audio_durations: Any,
    *,
    dtc_threshold: float,
    gtc_threshold: float,
    cttc_threshold: float | None,
    alpha_ct: float,
    alpha_st: float,
    max_efpr: float | None,
    deltas: Any = None,
    unit_of_time: str = "hour",
    time_decimals: int = TIME_DECIMALS,
    num_jobs: int = 1,
) -> tuple[tuple[np.ndarray, np.ndarray], dict[str, Any]]:
    """Without the thresholds of each class's curve, which the host does not use."""
    from sed_scores_eval import io

    usual = deltas is None and (unit_of_time, time_decimals) == ("hour", TIME_DECIMALS)
    positive = min(dtc_threshold, gtc_threshold, 1 if cttc_threshold is None else cttc_threshold) > 0
    if not (
        usual and positive and max_efpr and alpha_ct >= 0 and (cttc_threshold is None) == (alpha_ct == 0)
    ):
        raise NotCovered
    scores, ground_truth, clips = io.parse_inputs(scores, ground_truth)
    durations_s = io.parse_audio_durations(audio_durations, audio_ids=clips)
    _, classes = io.validate_score_dataframe(scores[clips[0]])
    rows = [(clip, *event) for clip, events in ground_truth.items() for event in events]
    events = pd.DataFrame(rows, columns=EVENT_COLUMNS)
    if len(classes) < 2 or set(events.event_label) != set(classes) or (events.offset <= events.onset).any():
        raise NotCovered

    parts = gather(_clips(scores, clips), classes)
    scenario = Scenario(
        Criteria(dtc_threshold, gtc_threshold, cttc_threshold or 1), alpha_ct, alpha_st, max_efpr
    )
    (result,) = threshold_free_psds(parts, GroundTruth.of(events, durations_s, classes), [scenario])
    rates = np.append(result.curve.fp_per_hour, max_efpr)
    by_class = {name: (curve.recall, curve.fp_per_hour, None) for name, curve in result.class_curves.items()}
    return (result.curve.at(rates), rates), by_class


def _clips(
    scores: Mapping[str, pd.DataFrame], clips: Sequence[str]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    columns = scores[clips[0]].columns
    for clip in clips:
        table = scores[clip]
        cells = table.to_numpy(float).T
        onset, offset = cells[:2]
        abut = (onset[1:] == offset[:-1]).all() and (onset < offset).all()
        if not (abut and table.columns.equals(columns)) or np.isnan(cells).any():
            raise NotCovered
        yield clip, np.append(onset, offset[-1]), cells[2:]
