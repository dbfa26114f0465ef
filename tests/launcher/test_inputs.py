"""What DESED_task is given of the user's tables."""

from pathlib import Path

import pandas as pd
import pytest

from desed_plugins.data.splits import read_splits
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.inputs import check_clip_names, serve_tables
from tests.support.runs import with_own_data


def test_the_host_reads_tidy_tables_and_only_the_scored_clips_durations(tiny, tmp_path):
    data = with_own_data(tiny, tmp_path)["data"]
    labels, durations = Path(data["test_tsv"]), Path(data["test_dur"])
    text = "Labels\nFilename;Onset;Offset;Event label;Note;Take\n"
    text += "test_0000.wav;0;1;none;;3\ntest_0001.wav;;;;x;4\n"
    labels.write_text(text)
    durations.write_text(durations.read_text() + "Total\t12\n")

    with serve_tables(data, read_splits(data, ["test"], ["None"])):
        served = pd.read_csv(data["test_tsv"], sep="\t")
        assert pd.read_csv(data["test_dur"], sep="\t").duration.sum() == 4
    assert served.dropna().to_numpy().tolist() == [["test_0000.wav", 0, 1, "None", 3]]
    assert len(served) == 2
    assert labels.read_text() == text


def test_clips_that_the_host_would_overlook_are_refused(tiny, tmp_path):
    data = with_own_data(tiny, tmp_path)["data"]
    clip = Path(data["unlabeled_folder"], "unlabeled_0000.wav")
    clip.rename(clip.with_suffix(".WAV"))
    with pytest.raises(UserError, match=r"unlike unlabeled_0000\.WAV"):
        check_clip_names(read_splits(data, ["unlabeled"], []))
