"""`predict` gives what each host's own test stage does."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from tests.support.commands import tables
from tests.support.forked import watched
from tests.support.hosts import HOSTS, RCT_PAPER, TinyHost, clone, tiny_host
from tests.support.runs import saved, with_own_data

# With it, a host stores the raw scores of its own loader, features and networks.
KEEP_SCORES = ("--plugins", "temperature")


def assert_same_scores(ours, hosts, tolerance=1e-5):
    assert ours
    for clip, table in ours.items():
        pd.testing.assert_frame_equal(table, hosts[clip], rtol=0, atol=tolerance, check_dtype=False)


def predict(host, *flags, out="out", expect=0):
    data = host.config.get("data") or host.config["dataset"]
    arguments = (host.results(), data["test_folder"], "--out", out, *flags)
    return watched("predict", *arguments, cwd=host.folder, expect=expect).output


def answers(host):
    if host.name == "small loop":
        return ["--config", saved(host.config, host.folder)]
    if "pretrained" not in host.name:
        return []
    return ["--network", "host/desed_task/nnet/CRNN.py", "--embeddings", "embeddings/beats/devtest.hdf5"]


def at_full_scale(config, folder):
    """FDY-SED does that as it reads, and the small loop does not."""
    config = with_own_data(config, folder)
    for path in Path(config["data"]["test_folder"]).glob("*.wav"):
        samples, rate = soundfile.read(path)
        soundfile.write(path, samples / abs(samples).max(), rate, "FLOAT")
    return config


@pytest.mark.parametrize("name", HOSTS)
def test_scores_equal_the_hosts_own(name, tiny, tmp_path):
    host = tiny_host(name, at_full_scale(tiny, tmp_path) if name == "small loop" else tiny, tmp_path)
    if host.is_loop:
        host.change(batch_size_val=99)
    host.run(*KEEP_SCORES)
    for model in ("student", "teacher"):
        predict(host, *answers(host), "--model", model, out=model)
        for ours, theirs in (("scores_raw", "test_raw"), ("scores", "test")):
            found, stored = (
                tables(tmp_path / model / ours),
                tables(host.results() / "scores" / model / theirs),
            )
            assert len(found) == 6
            # The first batch's other clips stand in for the batch, so its last is scaled as the host did.
            assert_same_scores(dict([found.popitem()]) if host.is_loop else found, stored)


@pytest.mark.parametrize("name", [it for it in HOSTS if it != "small loop"])
def test_events_equal_the_hosts_own(name, tiny, tmp_path):
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 1, "n_test_thresholds": 25})
    if host.is_loop:
        host.change(batch_size_val=1, training={"median_window": [3, 4, 7, 1, 5][: len(tiny["classes"])]})
    host.run()
    written = {
        it: pd.read_csv(it, sep="\t") for it in host.results().glob("**/*student*/**/predictions_th_*.tsv")
    }
    path = max(written, key=lambda it: len(written[it]))
    predict(host, *answers(host), "--threshold", path.stem.rpartition("_")[-1])

    def rows(table):
        return sorted(table.round(3)[["filename", "event_label", "onset", "offset"]].itertuples(index=False))

    ours = pd.read_csv(tmp_path / "out/events.tsv", sep="\t")
    theirs = written[path][written[path].filename.isin(ours.filename)]
    if name.startswith("2024"):
        ours = ours[ours.event_label.isin(theirs.event_label)]
    assert len(ours) > 5
    assert rows(ours) == rows(theirs)


@pytest.mark.host
def test_the_scaling_of_the_papers_commit_is_kept(tiny, tmp_path):
    script = (
        clone("DESED_task", RCT_PAPER, tmp_path / "host") / "recipes/dcase2021_task4_baseline/train_sed.py"
    )
    host = TinyHost("2021", tmp_path, tiny, script)
    host.run("--plugins", "temperature,fdy")
    predict(host)
    assert_same_scores(
        tables(tmp_path / "out/scores_raw"), tables(host.results() / "scores/student/test_raw")
    )


@pytest.mark.host
def test_a_fitted_scaler_is_used(tiny, tmp_path):
    host = tiny_host("2023", tiny, tmp_path)
    host.change(
        scaler={"statistic": "dataset", "normtype": "standard", "savepath": str(tmp_path / "scaler.ckpt")}
    )
    host.run(*KEEP_SCORES)
    predict(host)
    assert_same_scores(
        tables(tmp_path / "out/scores_raw"), tables(host.results() / "scores/student/test_raw")
    )


@pytest.mark.host
@pytest.mark.parametrize(
    ("name", "source", "line"),
    [
        ("2023", "desed_task/nnet/CRNN.py", "x = self.rnn(x)"),
        ("FDY-SED", "utils/model.py", "x = self.rnn(x) #x"),
    ],
)
def test_an_edited_network_is_noticed_and_can_be_named(name, source, line, tiny, tmp_path):
    host = tiny_host(name, tiny, tmp_path)
    host.step_source = tmp_path / "host" / source
    host.edit(line, line.replace("self.rnn(x)", "3 * self.rnn(x) + 1"))
    if host.is_loop:
        host.change(batch_size_val=1)
    host.run(*KEEP_SCORES)
    assert "Which file defines it?" in predict(host, expect=2)
    predict(host, "--network", host.step_source)
    assert_same_scores(
        tables(tmp_path / "out/scores_raw"), tables(host.results() / "scores/student/test_raw")
    )


@pytest.mark.host
def test_embeddings_are_asked_for(tiny, tmp_path):
    host = tiny_host("2023 pretrained", tiny, tmp_path)
    host.run()
    network = answers(host)[:2]
    assert "takes pretrained embeddings" in predict(host, expect=2)
    assert "Where are they?" in predict(host, *network, expect=2)
    assert "has no embedding for" in predict(
        host, *network, "--embeddings", "embeddings/beats/eval.hdf5", expect=2
    )


def test_a_clip_scaled_over_its_batch_does_not_depend_on_the_other_files(tiny, tmp_path):
    host = tiny_host("small loop", tiny, tmp_path)
    host.run()
    clips = sorted(Path(tiny["data"]["test_folder"]).glob("*.wav"))
    noise = tmp_path / "0 loud.wav"
    soundfile.write(noise, np.random.default_rng(0).uniform(-1, 1, 160000), 16000)
    bare = shutil.copy(host.results() / "best_student.pt", tmp_path / "bare.pt")

    def scores(out, checkpoint, *rest, expect=0):
        flags = ("--out", out, *answers(host))
        output = watched("predict", checkpoint, *rest, *flags, cwd=tmp_path, expect=expect).output
        return output if expect else (tmp_path / out / "scores_raw" / f"{clips[-1].stem}.tsv").read_text()

    assert scores("alone", host.results(), clips[-1]) == scores("among", host.results(), noise, *clips)
    assert "Which clips shall stand in" in scores("asked", bare, clips[-1], expect=2)
    assert scores("one", bare, clips[-1], "--scale-with", "none") != scores(
        "several", bare, clips[-1], "--scale-with", clips[0].parent
    )
