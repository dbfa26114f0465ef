"""The stock configs start on DESED's real tables, and do not train on the clips that are test clips too."""

import gc
import json
import os
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import ConcatDataset

from desed_plugins.data.classes import DESED_CLASSES
from tests.data.material import write
from tests.data.real_desed import TABLES, clips_of, overlapping, write_stand_ins
from tests.support.forked import watched
from tests.support.hosts import HEAD, clone, tiny_host
from tests.support.pretrained import EMBEDDED_SETS, SCORED_MAESTRO_CLASSES
from tests.support.runs import merged, record_in, saved, with_own_data

pytestmark = pytest.mark.host

REAL = {"strong": "strong", "weak": "weak", "unlabeled": "unlabeled", "test": "validation"}
SYNTHETIC = [f"{number}.wav" for number in range(20)]
MADE_UP = {
    "synth": (SYNTHETIC, DESED_CLASSES),
    "synth_val": (SYNTHETIC, DESED_CLASSES),
    "real_maestro_train": (
        [f"city_center_{n:02d}-000000-001000.wav" for n in range(20)],
        SCORED_MAESTRO_CLASSES,
    ),
    "real_maestro_val": (
        [f"city_center_{n}-000000-001000.wav" for n in range(20, 40)],
        SCORED_MAESTRO_CLASSES,
    ),
}


@pytest.fixture(scope="module")
def desed(shared_data, tmp_path_factory):
    """The keys of `data:`, and a folder of embeddings that are all 0 and take no space."""
    folder = tmp_path_factory.mktemp("desed")
    clips = {split: clips_of(shared_data, name) for split, name in REAL.items()}
    data = {f"{split}_tsv": str(shared_data / TABLES[REAL[split]]) for split in ("strong", "weak", "test")}
    for split, (names, classes) in MADE_UP.items():
        clips[split], data[f"{split}_tsv"] = names, str(folder / f"{split}.tsv")
        table = pd.DataFrame({"filename": names, "onset": 0.0, "offset": 1.0})
        table["event_label"] = np.resize(classes, len(names))
        table = table.assign(confidence=0.75) if "maestro" in split else table
        table.to_csv(data[f"{split}_tsv"], sep="\t", index=False)
    for split, names in clips.items():
        data[f"{split}_folder"] = data[f"{split}_folder_44k"] = write_stand_ins(folder / split, names)
    for split in ("synth_val", "test", "real_maestro_val"):
        data[f"{split}_dur"] = str(folder / f"{split}_durations.tsv")
        durations = pd.DataFrame({"filename": clips[split], "duration": 10.0})
        durations.to_csv(data[f"{split}_dur"], sep="\t", index=False)

    (folder / "beats").mkdir()
    for name, split in EMBEDDED_SETS.items():
        if split in clips:
            with h5py.File(folder / f"beats/{name}.hdf5", "w") as file:
                file["filenames"] = [Path(clip).stem for clip in clips[split]]
                file.create_dataset("frame_embeddings", (len(clips[split]), 768, 496), "f4", chunks=True)
    return data, folder


def stop_after_one_step(report):
    """Writes the clips of the script's datasets: those for training, and those that are scored."""

    def stop(*_):
        trained, scored = [], []
        for it in gc.get_objects():
            if type(it).__module__ == "desed_task.dataio.datasets":
                (scored if it.return_filename else trained).extend(it.examples)
        report.write_text(json.dumps([trained, scored]))
        os._exit(0)

    register_optimizer_step_post_hook(stop)


@pytest.mark.parametrize(
    ("year", "script", "stock", "flags"),
    [
        (2024, "train_pretrained.py", "pretrained.yaml", []),
        (2023, "train_sed.py", "default.yaml", ["--strong_real"]),
    ],
)
def test_a_stock_config_starts_without_the_35_shared_clips(
    year, script, stock, flags, desed, shared_data, tmp_path
):
    recipe = clone("DESED_task", HEAD, tmp_path / "host") / f"recipes/dcase{year}_task4_baseline"
    config, (data, embeddings) = yaml.safe_load((recipe / "confs" / stock).read_text()), desed
    # Only the paths differ from the stock config, and the load on the machine.
    sizes = [2] * len(config["training"]["batch_size"])
    changes = {
        "data": {key: path for key, path in data.items() if key in config["data"]},
        "training": {"num_workers": 0, "batch_size": sizes},
    } | ({"pretrained": {"extracted_embeddings_dir": str(embeddings)}} if year == 2024 else {})
    path, report = saved(merged(config, changes), tmp_path), tmp_path / "clips.json"
    run = watched(
        *("run", recipe / script, "--conf_file", path, "--log_dir", "exp", "--plugins", "rct,bds", *flags),
        cwd=tmp_path,
        prepare=partial(stop_after_one_step, report),
        keep_steps=False,
    )

    trained, tested = ({Path(path).name for path in paths} for paths in json.loads(report.read_text()))
    strong, validation = (clips_of(shared_data, name) for name in ("strong", "validation"))
    shared = overlapping(strong, validation)
    assert len(shared) == 35
    assert not trained & set(validation)
    assert sorted(set(strong) - trained) == shared
    assert tested >= set(validation)
    (note,) = [line for line in run.output.splitlines() if "left out of training" in line]
    assert all(clip in note for clip in shared)
    assert record_in(tmp_path / "exp/version_0")["left_out_of_training"] == shared


@pytest.mark.parametrize("name", ["FDY-SED", "2023"])
def test_an_unlabelled_test_clip_is_not_listed(name, tiny, tmp_path):
    """As with the public evaluation set."""
    config, shared = with_own_data(tiny, tmp_path), "YWP8aI1IXNCQ_0.000_5.000.wav"
    data = config["data"]
    write(Path(data["unlabeled_folder"], shared), np.zeros(32000))
    Path(data["test_folder"], "test_0000.wav").rename(Path(data["test_folder"], "WP8aI1IXNCQ_0_5.wav"))
    for table in map(Path, (data["test_tsv"], data["test_dur"])):
        table.write_text(table.read_text().replace("test_0000", "WP8aI1IXNCQ_0_5"))
    host = tiny_host(name, merged(config, {"training": {"n_epochs": 1}}), tmp_path)
    run = host.run(prepare=print_unlabelled_counts, keep_steps=False)
    assert "unlabelled clips: 8\n" in run.output
    assert run.output.count(shared) == 1
    assert record_in(host.results())["left_out_of_training"] == [shared]


def print_unlabelled_counts():
    join = ConcatDataset.__init__

    def init(self, datasets):
        join(self, datasets)
        for dataset in self.datasets:
            if type(dataset).__name__.startswith("Unlabeled"):
                print("unlabelled clips:", len(dataset), flush=True)

    ConcatDataset.__init__ = init
