"""What a host's script sees of the training clips that are test clips too."""

import glob
import shutil
from pathlib import Path

import pandas as pd
import pytest

from desed_plugins.data.splits import read_splits
from desed_plugins.hosts.inputs import serve_tables, unlist_missing
from tests.support.runs import with_own_data

SHARED = "test_0000.wav"
UNLABELLED = [f"unlabeled_{number:04d}.wav" for number in range(3)]


@pytest.fixture
def leaky(tiny, tmp_path):
    """One test clip is unlabelled too, and is a strong clip in the folder that both splits have."""
    data = with_own_data(tiny, tmp_path)["data"]
    shutil.copy(Path(data["test_folder"], SHARED), data["unlabeled_folder"])
    shutil.copytree(data["synth_folder"], data["test_folder"], dirs_exist_ok=True)
    data["synth_folder"] = data["synth_folder_44k"] = data["test_folder"]
    with Path(data["synth_tsv"]).open("a") as table:
        table.write(f"{SHARED}\n")
    return data, read_splits(data, ["synth", "unlabeled", "synth_val", "test"], tiny["classes"])


def test_they_leave_the_training_table_and_listing_but_not_those_of_the_test_set(leaky):
    data, splits = leaky
    with serve_tables(data, splits), unlist_missing(glob, data, splits):
        tables = [set(pd.read_csv(data[key], sep="\t").filename) for key in ("synth_tsv", "test_tsv")]
        listings = [
            {Path(path).name for path in glob.glob(f"{data[key]}/*.wav")}  # noqa: PTH207
            for key in ("unlabeled_folder", "test_folder")
        ]
    assert [(SHARED in it, len(it)) for it in tables] == [(False, 8), (True, 6)]
    assert [(SHARED in it, len(it)) for it in listings] == [(False, 8), (True, 14)]


def test_a_table_that_validation_shares_with_training_lacks_them(leaky, tiny):
    data = leaky[0] | {f"synth_val_{key}": leaky[0][f"synth_{key}"] for key in ("folder", "tsv")}
    data["synth_val_dur"] = None
    with serve_tables(data, read_splits(data, ["synth", "synth_val", "test"], tiny["classes"])):
        assert SHARED not in set(pd.read_csv(data["synth_tsv"], sep="\t").filename)


@pytest.mark.parametrize(
    ("others", "spelling", "is_dropped"),
    [
        (UNLABELLED, "{}", True),
        ([*UNLABELLED, "never_downloaded.wav"], "audio/{}", True),
        (["test_0001.wav"], "{}", False),
        ([*UNLABELLED, "test_0001.wav"], "{}", False),
        ([*UNLABELLED, "synth_val_0001.wav"], "{}", False),
        ([UNLABELLED[0], "of_another_test_set.wav"], "{}", False),
        ([], "{}", False),
    ],
)
def test_they_leave_a_scripts_own_table_only_if_it_is_of_training_clips(
    others, spelling, is_dropped, leaky, tmp_path
):
    names = [spelling.format(clip) for clip in (SHARED, *others)]
    written = pd.DataFrame({"filename": names, "score": range(len(names))})
    written.to_csv(tmp_path / "own.csv", index=False)
    with serve_tables(*leaky):
        read = pd.read_csv(tmp_path / "own.csv")
    pd.testing.assert_frame_equal(read, written[int(is_dropped) :].reset_index(drop=True))
