import re
from pathlib import Path

import pandas as pd
import yaml

from desed_plugins.data.tables import EVENT_COLUMNS
from desed_plugins.experiments.recipes.papers import load_paper
from desed_plugins.experiments.recipes.plan import Choices
from desed_plugins.experiments.recipes.recipe import load_recipe, load_recipes
from desed_plugins.experiments.recipes.results import Result, read_results
from desed_plugins.experiments.recipes.running import run_recipes
from tests.support.runs import saved

TINY = str(Path(__file__).with_name("tiny.yaml"))


def run_tiny(names, data, folder, seeds=(1,), assignments=None, **choices):
    """Whether all went well, and all results in the folder."""
    chosen = Choices(seeds=seeds, settings=TINY, assignments=assignments or {}, **choices)
    went_well = run_recipes(load_recipes(list(map(str, names))), saved(data, folder), folder / "runs", chosen)
    return went_well, read_results(folder / "runs")


def own_recipe(folder, name="mine", **fields):
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"title": "Mine", "config": "baseline", "seeds": [1]} | fields))
    return path


def store(runs, name, by_seed, test_set=None, **changes):
    """Results as a run on the paper's own data leaves them, with a (PSDS1, PSDS2) for each seed."""
    recipe = load_recipe(name)
    paper, test_set = load_paper(recipe.paper), test_set or recipe.test_sets[0]
    known = paper.data.test_sets.get(test_set)
    for seed, (psds1, psds2) in enumerate(by_seed, 1):
        fields = {
            "status": "finished",
            "recipe": name,
            "variant": {},
            "seed": seed,
            "test_set": test_set,
            "setup": "0",
            "host": "embedded",
            "changed": {},
            "classes": paper.data.classes,
            "training_data": {key: facts(n_clips) for key, n_clips in paper.data.training.items()},
            "test_data": facts(known.clips, labels=known.labels or "0") if known else facts(500),
            "convention": paper.convention,
            "models": [],
            "scores": {"psds1": psds1, "psds2": psds2},
            "time_s": 600 * seed,
            "energy_kwh": 0.1 * seed,
        }
        Result.model_validate(fields | changes).save(runs)


def facts(clips, missing=0, labels="0"):
    return {"clips": clips, "missing": missing, "labels": labels}


def easily_scored(tiny, folder):
    """With no more keys than `train` needs, and a test set on which a barely trained model scores above 0.

    Its clips are said to last an hour, so false alarms hardly count, and most classes sound throughout.
    """
    clips = sorted(path.name for path in Path(tiny["data"]["test_folder"]).iterdir())
    events = [(clip, 0, 2, label) for n, clip in enumerate(clips) for label in tiny["classes"][n % 2 :]]
    # Cross-triggers are counted by the hour of a class's events.
    events += [(clips[0], 10, 3600, label) for label in tiny["classes"]]
    pd.DataFrame(events, columns=EVENT_COLUMNS).to_csv(folder / "events.tsv", sep="\t", index=False)
    pd.DataFrame({"filename": clips, "duration": 3600}).to_csv(
        folder / "durations.tsv", sep="\t", index=False
    )
    unused = re.compile("^(strong|eval)|(_44k|_dur)$")
    data = {key: value for key, value in tiny["data"].items() if not unused.search(key)}
    tables = {"test_tsv": str(folder / "events.tsv"), "test_dur": str(folder / "durations.tsv")}
    return {"classes": tiny["classes"], "data": data | tables}
