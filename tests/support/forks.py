"""Public forks of the hosts, unedited, each with its own config cut down to the tests' data."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
import yaml

from desed_plugins.settings import overlaid
from tests.support.forked import watched
from tests.support.hosts import clone
from tests.support.runs import REPOSITORY, python, saved

FORKS = yaml.safe_load((REPOSITORY / "tests/real_hosts/forks.yaml").read_text())
STAND_IN_WEIGHTS = """
import sys, torch
from {module} import {name}
torch.save({{"state_dict": {name}().state_dict(prefix="{prefix}")}}, sys.argv[1])
"""


@dataclass
class Fork:
    folder: Path
    script: Path
    config: dict
    flags: list
    network: list = field(default_factory=list)
    """The flags that `predict` needs."""

    def command(self, name, *flags, **options):
        config = saved(self.config, self.folder)
        return watched(
            name, self.script, "--conf_file", config, *self.flags, *flags, cwd=self.folder, **options
        )

    def results(self):
        """Of the latest run."""
        return max(self.folder.glob("exp*/**/desed_plugins.json"), key=os.path.getmtime).parent


def tiny_fork(name, tiny, folder, facts=None):
    facts = facts or FORKS[name]
    if missing := [it for it in facts.get("needs", ()) if not find_spec(it)]:
        pytest.skip(f"{name} imports {missing}")
    source = Path(os.environ.get("FORKS_DIR") or REPOSITORY / "third_party") / name
    root = clone("forks", facts["commit"], folder / "host", source)
    script, data = root / facts["script"], tiny["data"]
    own = yaml.safe_load((script.parent / facts["config"]).read_text())

    def filled(value):
        return yaml.safe_load(
            yaml.safe_dump(value)
            .replace("{data[strong_tsv]}", data["strong_tsv"])
            .replace("{folder}", str(folder))
        )

    clips = sorted(path.name for path in Path(data["unlabeled_folder"]).iterdir())
    pd.DataFrame({"filename": clips, "event_labels": tiny["classes"][0]}).to_csv(
        folder / "pseudo.tsv", sep="\t", index=False
    )
    clips = pd.read_csv(data["strong_tsv"], sep="\t").filename.unique()
    pd.DataFrame({"filename": clips, "duration": data["audio_max_len"]}).to_csv(
        folder / "strong_durations.tsv", sep="\t", index=False
    )
    if "pretrained" in facts:
        python("-c", STAND_IN_WEIGHTS.format(**facts["pretrained"]), folder / "pretrained.ckpt", cwd=root)
    config = overlaid(_small(own, tiny), filled(facts.get("changes", {})))
    network = ["--network", root / facts["network"]] if "network" in facts else []
    return Fork(folder, script, config, filled(facts.get("output_flags", ["--log_dir", "exp"])), network)


def _small(own, tiny):
    """Its features, network and augmentation stay, but for the widths of the layers."""
    data, n_classes = tiny["data"], len(tiny["classes"])
    values = {
        **{
            key: tiny["training"][key]
            for key in ("n_epochs_warmup", "validation_interval", "n_test_thresholds", "weak_split")
        },
        **{key: value for key, value in data.items() if key not in ("net_subsample", "fs")},
        **{f"synth_train_{kind}": data[f"synth_{kind}"] for kind in ("folder", "tsv")},
        **{f"strong_real_{kind}": data[f"strong_{kind}"] for kind in ("folder", "tsv")},
        **{"n_epochs": 1, "num_workers": 0, "batch_size_val": 4, "n_RNN_cell": 8, "savepath": None},
        **{"nclass": n_classes, "n_class": n_classes},
    }
    lists = {"batch_size": lambda it: [2] * len(it), "median_window": lambda it: it[:n_classes]}
    lists |= dict.fromkeys(("nb_filters", "n_filt"), lambda it: [16] * len(it))

    def small(key, value):
        if isinstance(value, dict):
            return {name: small(name, it) for name, it in value.items()}
        return lists[key](value) if key in lists and isinstance(value, list) else values.get(key, value)

    server = {"batch_size": [2, 2, 2], "batch_size_val": 4, "num_workers": 0} if "generals" in own else {}
    return small("", own) | server | {"classes": tiny["classes"]}
