from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.tables import EVENT_COLUMNS, read_durations, read_events
from desed_plugins.hosts.compat import scorers
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.scoring.decoding import decode, even_thresholds, smooth
from desed_plugins.scoring.events import Events, GroundTruth
from desed_plugins.scoring.intersections import intersection_f1
from desed_plugins.scoring.psds import PSDS1, PSDS2, psds


@pytest.fixture(scope="module")
def validation(shared_data):
    durations = read_durations(shared_data / "published/validation_durations.tsv")
    events = read_events(shared_data / "published/validation.tsv", DESED_CLASSES)
    return GroundTruth.of(events, dict(durations[["filename", "duration"]].to_numpy()), DESED_CLASSES)


@pytest.mark.parametrize(
    ("system", "published"),
    [("baseline_teacher", [0.3534929830, 0.5483290261]), ("fdy_student", [0.4464123811, 0.6627860599])],
)
def test_psds_of_published_predictions(system, published, validation, shared_data):
    tables = [pd.read_csv(path, sep="\t") for path in (shared_data / "published" / system).glob("*.tsv")]
    points = [Events.from_table(table, validation.clips, DESED_CLASSES) for table in tables]
    assert [psds(points, validation, it) for it in (PSDS1, PSDS2)] == pytest.approx(published, abs=1e-9)


def test_intersection_f1_of_published_predictions(validation, shared_data):
    table = read_events(shared_data / "published/baseline_teacher_at_0.5.csv", DESED_CLASSES)
    detections = Events.from_table(table, validation.clips, DESED_CLASSES)
    assert intersection_f1(detections, validation) == pytest.approx(0.6616795490, abs=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_psds_equals_psds_eval(seed):
    psds_eval = pytest.importorskip("psds_eval")
    rng = np.random.default_rng(seed)
    clips, classes = [f"{n}.wav" for n in range(40)], ["a", "b", "c"]
    active = np.repeat(rng.random((40, 3, 8)) < 0.2, 8, axis=-1)
    scores = smooth(0.35 * active + 0.65 * rng.random(active.shape), 3)
    events = decode(active, 0.5, 1.0).to_table(clips, classes)
    truth = GroundTruth.of(events, dict.fromkeys(clips, 64.0), classes)
    points = [decode(scores, threshold, 1.0) for threshold in even_thresholds(9)]

    metadata = pd.DataFrame({"filename": clips, "duration": 64.0})
    with ExitStack() as stack:
        Ledger().apply(stack, [scorers.psds_eval_fillna, scorers.psds_eval_array_to_int])
        for scenario, criteria, alpha_ct in [(PSDS1, (0.7, 0.7, 0.3), 0), (PSDS2, (0.1, 0.1, 0.3), 0.5)]:
            official = psds_eval.PSDSEval(*criteria, ground_truth=events, metadata=metadata)
            for point in points:
                official.add_operating_point(point.to_table(clips, classes))
            expected = official.psds(alpha_ct, 1, 100).value
            assert 0 < expected < 1
            assert psds(points, truth, scenario) == pytest.approx(expected, abs=1e-9)


def test_decoding_finds_runs_at_the_edges_too():
    scores = np.array([[[0.9, 0.9, 0.1, 0.5, 0.9], [0.1, 0.9, 0.1, 0.1, 0.1]]])
    table = decode(scores, 0.5, 0.5).to_table(["x"], ["a", "b"])
    assert table.to_numpy().tolist() == [["a", 0, 1, "x"], ["a", 2, 2.5, "x"], ["b", 0.5, 1, "x"]]


def test_one_class_and_no_detection_give_finite_scores():
    truth = GroundTruth.of(pd.DataFrame([["x", 0.0, 2.0, "a"]], columns=EVENT_COLUMNS), {"x": 4}, ["a"])
    right, nothing = (decode(np.array([[[1, 1, 0, 0]]]), threshold, 1.0) for threshold in (0.5, 1))
    assert [psds([right], truth, PSDS2), psds([nothing], truth, PSDS2)] == [1, 0]
    assert [intersection_f1(right, truth), intersection_f1(nothing, truth)] == [1, 0]
