"""The embedded trainer, post-processing and `preview` on data whose training has a test clip."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from desed_plugins.experiments.preview.from_config import draw_from_config
from tests.support.runs import merged, train_embedded, with_own_data

SHARED = "test_0000.wav"


@pytest.fixture
def leaky(tiny, tmp_path):
    config = merged(with_own_data(tiny, tmp_path), {"training": {"n_epochs": 1}})
    data = config["data"]
    shutil.copy(Path(data["test_folder"], SHARED), data["synth_folder"])
    synth, test = (pd.read_csv(data[key], sep="\t") for key in ("synth_tsv", "test_tsv"))
    pd.concat([synth, test[test.filename == SHARED]]).to_csv(data["synth_tsv"], sep="\t", index=False)
    return config


@pytest.mark.parametrize("allowed", [False, True])
def test_it_is_neither_trained_nor_tuned_on_unless_allowed(allowed, leaky, tmp_path, capsys):
    config = merged(leaky, {"data": {"allow_leak": allowed, "skip_missing": True}})
    result = train_embedded(config, tmp_path / "exp", "median_filter", ["median_filter.event_share=0.3"])

    data, score = result.module.data, result.record.scores[-1]
    assert result.record.left_out_of_training == ([] if allowed else [SHARED])
    assert (len(data.train.datasets[0]), len(data.test.truth.clips)) == (8 + allowed, 6)
    assert (score["tuned_on_test_clips"], score["missing_clips"]) == (allowed, 0)
    assert capsys.readouterr().err.count(SHARED) == 1


@pytest.mark.parametrize("allowed", [False, True])
def test_preview_passes_over_it_unless_allowed(allowed, leaky):
    config = merged(leaky, {"data": {"allow_leak": allowed}})
    material = draw_from_config(config, "config", 20, np.random.default_rng(0), with_labelled_real=False)
    assert (SHARED in material.splits[0].files, material.notes) == (allowed, [])
