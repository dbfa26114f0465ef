"""The stand-ins against the hosts' own functions: the same tables, figures and files."""

import sys
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

from desed_plugins.hosts.compat import packages
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.stand_ins import stock
from desed_plugins.hosts.stand_ins.swapping import fast_scoring
from tests.real_hosts.conftest import RECIPES
from tests.scoring.cases import libraries, random_case
from tests.support.hosts import FDY_HEAD, HEAD, clone

pytestmark = [pytest.mark.host, pytest.mark.filterwarnings("ignore")]
HOST_PACKAGES = ("desed_task", "local", "utils")
# As in a test stage: NumPy's thresholds, then 0.5, which may be among them already.
THRESHOLDS = [*np.arange(0.1, 1, 0.4), 0.5, 1.0]


@contextmanager
def importable(*folders):
    stock.say_edited.cache_clear()
    with libraries(), mock.patch.object(sys, "path", [*map(str, folders), *sys.path]), ExitStack() as stack:
        stack.enter_context(mock.patch.object(sys, "dont_write_bytecode", True))
        Ledger().apply(stack, [packages.asteroid_scheduler])
        try:
            yield
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] in HOST_PACKAGES]:
                del sys.modules[name]


@contextmanager
def standing_in(root):
    """Fails if any call is left to the host."""
    uncovered = mock.patch.object(stock.NotCovered, "__init__", side_effect=AssertionError)
    with ExitStack() as stack, uncovered, mock.patch.object(stock, "say", side_effect=AssertionError):
        ledger = Ledger()
        ledger.apply(stack, [fast_scoring], root)
        assert (ledger.names, ledger.skipped) == (["fast_scoring"], {})
        yield


@pytest.fixture
def case():
    return random_case(0, frame_s=0.064, ragged=False, levels=20, classes=["Dog", "Cat", "Speech"])


def assert_same_tables(ours, theirs):
    assert list(ours) == list(theirs)
    for key, table in theirs.items():
        pd.testing.assert_frame_equal(ours[key], table, check_dtype=False, check_exact=True)


def scoring_results(measures, utils, case, folder):
    """All that the host's scoring functions return and write."""
    _, labels, durations = case.saved(folder / "data")
    tables = dict(zip([0.3, 0.5, 0.7, 2], case.tables([0.3, 0.5, 0.7, 2]), strict=True))
    out, scenario = (
        folder / "out",
        {"dtc_threshold": 0.1, "gtc_threshold": 0.1, "alpha_ct": 0.5, "alpha_st": 1},
    )
    exact = [
        measures.compute_per_intersection_macro_f1(tables, labels, durations),
        measures.compute_per_intersection_macro_f1(
            {"0.5": tables[0.5].query("event_label != 'Cat'")}, labels, durations
        ),
        *utils.log_sedeval_metrics(tables[0.5], labels, out),
    ]
    close = [
        measures.compute_psds_from_operating_points(
            tables, labels, durations, **scenario, max_efpr=3000, save_dir=out
        )
    ]
    if hasattr(measures, "compute_psds_from_scores"):
        close += [
            measures.compute_psds_from_scores(
                *case.as_dictionaries(), **scenario, max_efpr=3000, save_dir=out
            )
        ]
    files = {
        path.relative_to(out): path.suffix == ".png" or path.read_text()
        for path in out.rglob("*.*")
        if path.is_file()
    }
    return exact, close, files


def assert_same_scoring(measures, utils, case, root, folder):
    exact, close, files = scoring_results(measures, utils, case, folder / "host")
    with standing_in(root):
        assert hasattr(measures.compute_psds_from_operating_points, "stands_in")
        ours = scoring_results(measures, utils, case, folder / "ours")
    assert ours == (exact, pytest.approx(close, abs=1e-12), files)
    assert min(*exact, *close) > 0


@pytest.mark.parametrize(("commit", "year"), [(HEAD, 2024), *RECIPES])
def test_desed_task(commit, year, script_of, case, tmp_path):
    recipe = script_of(commit, year).parent
    root, (raw,) = recipe.parents[1], case.scores
    with importable(recipe, root):
        utils, measures = (
            import_module("local.utils"),
            import_module("desed_task.evaluation.evaluation_measures"),
        )
        encoder = import_module("desed_task.utils.encoder").ManyHotEncoder(case.classes, 2.55, 2048, 256, 4)
        filters = [7, 4]
        if year == 2024:
            filters = [None, import_module("desed_task.utils.postprocess").ClassWiseMedianFilter([3, 1, 17])]
        arguments = (torch.tensor(raw.frames).float(), [f"/data/{it}" for it in raw.clips], encoder)
        for median_filter, thresholds in product(filters, (THRESHOLDS, [0.5])):
            theirs = utils.batched_decode_preds(*arguments, thresholds, median_filter=median_filter)
            with standing_in(root):
                assert hasattr(utils.batched_decode_preds, "stands_in")
                ours = utils.batched_decode_preds(*arguments, thresholds, median_filter=median_filter)
            for pair in zip(ours, theirs, strict=True) if year >= 2023 else [(ours, theirs)]:
                assert_same_tables(*pair)
        assert_same_scoring(measures, utils, case, root, tmp_path)


def test_fdy_sed(case, tmp_path):
    root = clone("FDY-SED", FDY_HEAD, tmp_path / "host")
    (raw,) = case.scores
    frames, tags = torch.tensor(raw.frames).float(), torch.tensor(raw.clip_scores.round(1)).float()
    with importable(root):
        utils, measures = import_module("utils.utils"), import_module("utils.evaluation_measures")
        encoder = utils.Encoder(case.classes, 2.55, 2048, 256, 4)
        for decode_weak, thresholds in product((0, 1, 2), ([np.float64(0.7), 0.3, 0.9], [0.5])):
            # A copy for each threshold, as the host gets from a GPU.
            theirs = {
                it: utils.decode_pred_batch(
                    frames.clone(), tags, raw.clips, encoder, [it], [5, 17], decode_weak
                )[it]
                for it in thresholds
            }
            with standing_in(root):
                ours = utils.decode_pred_batch(
                    frames, tags, raw.clips, encoder, thresholds, [5, 17], decode_weak
                )
            assert_same_tables(ours, theirs)
        assert torch.equal(frames, torch.tensor(raw.frames).float())
        assert_same_scoring(measures, utils, case, root, tmp_path)
