"""What DESED_task is given of the user's tables and audio."""

from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from desed_plugins.data.splits import read_splits
from desed_plugins.errors import UserError
from desed_plugins.hosts.compat.audio import torchaudio_through_soundfile
from desed_plugins.hosts.desed_task.dataset_repairs import DATASETS, audio_at_config_rate
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.inputs import check_clip_names, serve_tables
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


@pytest.mark.parametrize(("channels_first", "shape"), [(True, (1, 16000)), (False, (16000, 1))])
def test_an_edited_dataset_is_resampled_in_time_whichever_layout_it_asks_for(channels_first, shape, tiny):
    torchaudio = pytest.importorskip("torchaudio")

    class Clips:
        def __init__(self, encoder=None, fs=8000):
            self.fs = fs

        def __getitem__(self, path):
            return torchaudio.load(path, channels_first=channels_first)

    datasets = SimpleNamespace(torchaudio=torchaudio, **dict.fromkeys(DATASETS, Clips))
    clips = Clips()
    with ExitStack() as stack:
        Ledger().apply(stack, [torchaudio_through_soundfile])
        Ledger().apply(stack, [audio_at_config_rate], datasets)
        audio, rate = clips[Path(tiny["data"]["test_folder"], "test_0000.wav")]
    assert (audio.shape, rate) == (shape, 8000)
