"""Recipes on their own hosts, at the papers' commits."""

import json

import pytest

from tests.recipes.support import easily_scored, own_recipe, run_tiny
from tests.support.hosts import BDS_PAPER, FDY_HEAD, HEAD, RCT_PAPER, clone, git

pytestmark = pytest.mark.host

TWO_EPOCHS = {"training.n_epochs": 2}


@pytest.mark.parametrize(
    ("name", "host", "commit"),
    [
        ("rct", "DESED_task", RCT_PAPER),
        ("rct_baseline", "DESED_task", HEAD),
        ("bds_bi", "DESED_task", BDS_PAPER),
        ("bds_fdy", "FDY-SED", FDY_HEAD),
    ],
)
def test_a_recipe_gives_the_hosts_own_scores(name, host, commit, tiny, tmp_path):
    checkout = clone(host, commit, tmp_path / "host")
    data = easily_scored(tiny, tmp_path)
    went_well, (result,) = run_tiny(
        [name], data, tmp_path, assignments=TWO_EPOCHS, checkouts=(checkout,), convention="psds_eval-0.5"
    )

    assert went_well, result.error
    assert result.host.endswith(commit)
    (tested,) = tmp_path.glob("runs/models/*/tests/**/desed_plugins.json")
    own = json.loads(tested.read_text())["scores"][0]
    assert result.scores == pytest.approx({"psds1": own["psds1"], "psds2": own["psds2"]}, abs=1e-6)
    assert min(result.scores.values()) > 0
    assert list(result.validation_loss) == ([] if host == "FDY-SED" else [1, 2])
    assert git(checkout, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("host", "commit", "name"), [("DESED_task", RCT_PAPER, "dcase2021"), ("FDY-SED", FDY_HEAD, "fdy_sed")]
)
def test_an_ensemble_with_tuned_post_processing(host, commit, name, tiny, tmp_path):
    checkout = clone(host, commit, tmp_path / "host")
    recipe = own_recipe(
        tmp_path,
        host=name,
        config="fdy_sed" if name == "fdy_sed" else "rct",
        plugins=["median_filter"],
        set={"median_filter.tune": True},
        sweep={"opt.lr": [0.001, 0.01]},
        average=True,
    )
    went_well, (result,) = run_tiny([recipe], tiny, tmp_path, checkouts=(checkout,))
    assert went_well, result.error
    (record,) = (tmp_path / "runs" / result.models[0]).glob("tests/**/desed_plugins.json")
    assert json.loads(record.read_text())["activity"]["average"] == 2
