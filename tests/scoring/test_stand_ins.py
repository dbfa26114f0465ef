"""The stand-ins against the libraries. tests/real_hosts holds them to the hosts' own functions."""

import sys
from contextlib import ExitStack
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import label, median_filter

from desed_plugins.hosts.fixes import Ledger, wrap
from desed_plugins.hosts.stand_ins import decoding, stock
from desed_plugins.hosts.stand_ins.psd_roc import with_fast_psd_roc
from desed_plugins.hosts.stand_ins.psds_scorer import Scorer
from desed_plugins.hosts.stand_ins.sed_eval_metrics import compute_sed_eval_metrics
from desed_plugins.hosts.stand_ins.swapping import STAND_INS, fast_scoring
from tests.scoring.cases import random_case

MEASURES = '''
def get_event_list_current_file(table):
    return f"{table:>3}"

def compute_sed_eval_metrics(predictions, groundtruth=None):
    """Stands for a host's function."""
    return "slow", get_event_list_current_file(predictions)
'''


@pytest.mark.usefixtures("official")
@pytest.mark.parametrize("seed", range(2))
def test_the_scorer_has_the_quirks_of_psds_eval(seed):
    from psds_eval import PSDSEval

    case = random_case(seed, touching=True, classes="abcd")
    low, middle, high = case.tables([0.3, 0.5, 0.7])
    # Rows given twice, a class that is never found, one without events, and clips that either table lacks.
    tables = [pd.concat([low, low]), middle[middle.event_label != "a"], high]
    labels, durations = (
        case.labels.query("event_label != 'd' and filename != 'clip0.wav'"),
        case.durations.drop(1),
    )
    ours, theirs = Scorer(labels, durations, 0.5, 0.5, 0.3), PSDSEval(ground_truth=labels, metadata=durations)
    for table in tables:
        assert ours.compute_macro_f_score(table)[0] == theirs.compute_macro_f_score(table)[0]
        ours.add_operating_point(table)
        theirs.add_operating_point(table)
    assert ours.psds(0.5, 1, 2000).value == pytest.approx(theirs.psds(0.5, 1, 2000).value, abs=1e-9)
    with pytest.raises(stock.NotCovered):
        ours.add_operating_point(pd.concat([low, high]))


@pytest.mark.usefixtures("official")
@pytest.mark.parametrize("seed", range(3))
def test_sed_evals_objects_hold_what_it_would_have_counted(seed):
    from sed_eval.sound_event import EventBasedMetrics, SegmentBasedMetrics

    case = random_case(seed, touching=True, frame_s=(0.1, 0.03, 0.5)[seed], classes="abcd")
    table = case.tables([0.4])[0].query("event_label != 'd'")
    ours = compute_sed_eval_metrics(None, table, case.labels)
    classes = ours[0].event_label_list
    collars = EventBasedMetrics(classes, percentage_of_length=0.2, empty_system_output_handling="zero_score")
    for filled, metrics in zip(ours, (collars, SegmentBasedMetrics(classes)), strict=True):
        for clip in case.labels.filename.unique():
            metrics.evaluate(
                *(it[it.filename == clip].dropna().to_dict("records") for it in (case.labels, table))
            )
        assert (filled.overall, filled.class_wise, str(filled)) == (
            metrics.overall,
            metrics.class_wise,
            str(metrics),
        )
    assert collars.overall["Nsubs"] > 0


@pytest.mark.usefixtures("official")
def test_a_repair_around_sed_scores_evals_psds_still_acts(monkeypatch):
    from sed_scores_eval import intersection_based

    def host():
        return intersection_based.psds(
            *random_case(0).as_dictionaries(),
            dtc_threshold=0.1,
            gtc_threshold=0.1,
            cttc_threshold=0.3,
            alpha_ct=0.5,
        )

    with wrap(
        intersection_based,
        "psds",
        lambda original, *args, **options: original(*args, **options, max_efpr=3000),
    ):
        expected = host()
        monkeypatch.delattr(
            import_module("sed_scores_eval.intersection_based.psds"), "accumulated_intermediate_statistics"
        )
        value, per_class, (_, rates), _ = with_fast_psd_roc(host)
    assert (value, per_class) == (pytest.approx(expected[0], abs=1e-9), pytest.approx(expected[1], abs=1e-9))
    assert rates[-1] == 3000


class Encoder:
    labels = ("a", "b", "c")

    def _frame_to_time(self, frame):
        return frame / 10


@pytest.mark.parametrize("thresholds", [[0.5], [0.7, 0.4]])
@pytest.mark.parametrize("decode_weak", [0, 1, 2])
def test_decoding_equals_a_plain_loop_and_leaves_the_scores(decode_weak, thresholds, monkeypatch):
    monkeypatch.setattr(decoding, "require_stock", lambda *_: None)
    (raw,) = random_case(0, ragged=False).scores
    frames, tags, windows = torch.tensor(raw.frames), torch.tensor(raw.clip_scores), [3, 4, 15]
    tables = decoding.decode_fdy(
        None, frames, tags, raw.clips, Encoder(), thresholds, windows, decode_weak, None
    )
    assert np.array_equal(frames, raw.frames)
    for threshold, table in tables.items():
        expected = []
        for clip, number in np.ndindex(raw.clip_scores.shape):
            active = median_filter(raw.frames[clip, number] > threshold, windows[number]) | (decode_weak == 2)
            runs, n_runs = label(active & (not decode_weak or raw.clip_scores[clip, number] >= threshold))
            for run in (np.flatnonzero(runs == it + 1) for it in range(n_runs)):
                expected.append(["abc"[number], run[0] / 10, (run[-1] + 1) / 10, raw.clips[clip]])
        assert table.to_numpy().tolist() == expected


@pytest.fixture
def toy_host(tmp_path, monkeypatch):
    """Imports a host whose module `toy_measures` has the given text, and whose stock text is MEASURES."""

    def stand_in(_, predictions, groundtruth):
        if predictions == 0:
            raise stock.NotCovered
        return "fast", groundtruth

    def imported(text, name="toy_measures"):
        (tmp_path / f"{name}.py").write_text(text)
        (tmp_path / f"{name}_user.py").write_text(f"from {name} import *\nalias = compute_sed_eval_metrics\n")
        monkeypatch.syspath_prepend(tmp_path)
        return import_module(f"{name}_user")

    shipped = imported(MEASURES, "toy_stock")
    for name in ("get_event_list_current_file", "compute_sed_eval_metrics"):
        monkeypatch.setitem(stock.STOCK, name, {stock.digest(getattr(shipped, name).__code__): "toy"})
    monkeypatch.setitem(STAND_INS, "compute_sed_eval_metrics", stand_in)
    stock.say_edited.cache_clear()
    yield imported
    for name in [name for name in sys.modules if name.startswith("toy_")]:
        del sys.modules[name]


def test_every_binding_is_replaced_whatever_the_layout_and_then_restored(toy_host, tmp_path, capsys):
    user = toy_host("# Moved down.\n" + MEASURES.replace('"slow", ', "'slow' ,").replace("Stands", "Stood"))
    ledger = Ledger()
    with ExitStack() as stack:
        ledger.apply(stack, [fast_scoring, fast_scoring], tmp_path)
        bindings = (
            user.alias,
            user.compute_sed_eval_metrics,
            sys.modules["toy_measures"].compute_sed_eval_metrics,
        )
        assert [function(1) for function in bindings] == [("fast", None)] * 3
        assert user.alias(0) == ("slow", "  0")
    assert user.alias(1)[0] == "slow"
    assert (ledger.names, capsys.readouterr().err) == (["fast_scoring"], "")


@pytest.mark.parametrize("edit", [('"slow", ', '"slow", 1 * '), (">3", ">4")], ids=["function", "helper"])
def test_an_edited_function_is_left_alone_and_named(edit, toy_host, tmp_path):
    user = toy_host(MEASURES.replace(*edit))
    with ExitStack() as stack:
        (ledger := Ledger()).apply(stack, [fast_scoring], tmp_path)
        assert user.compute_sed_eval_metrics(1)[0] == "slow"
    assert list(ledger.skipped) == ["fast_scoring of compute_sed_eval_metrics"]


def test_an_encoder_of_the_users_own_is_not_bypassed():
    with pytest.raises(stock.NotCovered):
        decoding.decode_2021(None, torch.rand(1, 3, 9), ["x"], Encoder(), [0.5], 3, None)


def test_digests_are_the_same_in_every_python(toy_host):
    assert stock.digest(toy_host(MEASURES).get_event_list_current_file.__code__) == "310113c30bcddea0"
