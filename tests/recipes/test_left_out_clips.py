"""Recipes on data whose training has a clip of a test set."""

import shutil
from pathlib import Path

import pytest

from desed_plugins.builtin import script
from desed_plugins.builtin.config import Config
from desed_plugins.data.host_configs import data_section, paths_of
from desed_plugins.data.splits import left_out_of_training, read_splits
from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes.data_set import read_data_set
from desed_plugins.experiments.recipes.hosts import Runner
from desed_plugins.experiments.recipes.plan import Choices, plan
from desed_plugins.experiments.recipes.recipe import load_recipe, load_recipes
from desed_plugins.settings import read_yaml
from tests.recipes.support import TINY, own_recipe, run_tiny
from tests.support.runs import merged, saved, with_own_data

SHARED = "strong_0000.wav"


@pytest.fixture
def leaky(tiny, tmp_path):
    """Its second test set shares a clip with the unlabelled set."""
    config = with_own_data(tiny, tmp_path)
    data = config["data"]
    shutil.copy(Path(data["strong_folder"], SHARED), data["unlabeled_folder"])
    return config | {"test_sets": {"first": paths_of(data, "test"), "second": paths_of(data, "strong")}}


def setup_of(config, folder, **fields):
    recipe = load_recipe(str(own_recipe(folder, **fields)))
    data = read_data_set(saved(config, folder), [()])
    return plan([recipe], data, Choices(settings=TINY))[0].models[0].setup


def test_a_recipe_trains_without_it_unless_it_allows_the_leak(leaky, tmp_path, in_process, monkeypatch):
    loaded, load = [], script.load_datasets
    monkeypatch.setattr(script, "load_datasets", lambda *a, **k: loaded.append(load(*a, **k)) or loaded[-1])
    recipes = [own_recipe(tmp_path), own_recipe(tmp_path, "published", allow_leak=True)]
    went_well, results = run_tiny(recipes, leaky, tmp_path, assignments={"training.n_epochs": 1})

    assert went_well
    trained = [(it.left_out_of_training, len(it.train.datasets[-1])) for it in loaded if it.train]
    assert trained == [([SHARED], 8), ([], 9)]
    facts = {(it.recipe, it.training_data["unlabeled"].clips, it.test_data.missing) for it in results}
    assert facts == {("mine", 8, 0), ("published", 9, 0)}
    # A host also reads a test set while it trains, and would leave the clip out by itself.
    for result in results:
        config = read_yaml(tmp_path / "runs" / result.models[0] / "config.yaml")
        assert config["data"]["allow_leak"] == (result.recipe == "published")


def test_only_the_recipes_own_test_sets_count_and_equal_training_is_one_model(leaky, tmp_path):
    whole = setup_of(leaky, tmp_path, test_sets=["first"]).identity
    assert setup_of(leaky, tmp_path, allow_leak=True).identity == whole != setup_of(leaky, tmp_path).identity


@pytest.mark.parametrize("host", ["dcase2022", "fdy_sed"])
def test_a_hosts_config_names_it(host, leaky, tmp_path):
    tested = {"data": {"test_folder": leaky["data"]["test_folder"]}}
    settings = merged(setup_of(leaky, tmp_path).config.model_dump(mode="json"), tested)
    config = Runner(host, Path("script.py")).own_config(Config.parse(settings, host))
    assert left_out_of_training(read_splits(data_section(config), ["unlabeled"], [])) == [SHARED]


def test_a_recipe_cannot_allow_a_large_overlap(leaky, tmp_path):
    config = merged(leaky, {"data": {"unlabeled_folder": leaky["data"]["test_folder"]}})
    with pytest.raises(UserError, match="6 test clips are also in unlabeled"):
        setup_of(config, tmp_path, allow_leak=True)


def test_of_the_shipped_recipes_those_on_deseds_public_evaluation_set_allow_it():
    assert all(it.allow_leak == ("public_eval" in it.test_sets) for it in load_recipes())
