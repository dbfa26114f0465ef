"""`predict`, as users call it."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from scipy.ndimage import label, median_filter

from desed_plugins.errors import UserError
from tests.support.commands import call, tables
from tests.support.runs import checkpoint_in, merged, record_in, train_embedded


@pytest.fixture
def clips(tiny):
    return sorted(Path(tiny["data"]["test_folder"]).glob("*.wav"))


@pytest.fixture
def predict(tmp_path):
    def run(*arguments):
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        call("predict", *arguments, "--out", out, "--gpus", 0)
        return out

    return run


def values(out, kind="scores_raw"):
    return np.array([table.to_numpy()[:, 2:] for table in tables(out / kind).values()])


def changed(trained, path, change):
    checkpoint = checkpoint_in(trained)
    change(checkpoint)
    torch.save(checkpoint, path)
    return path


def test_a_long_recording_is_labelled_as_its_clips_are(trained, clips, predict, tmp_path):
    """Its windows start at whole frames, and the last one ends with it."""
    samples = np.concatenate([soundfile.read(clip, dtype="int16")[0] for clip in clips])[:100_000]
    soundfile.write(tmp_path / "long $x$.flac", samples, 16000)
    first = tables(predict(trained, clips[0]) / "scores_raw")[clips[0].stem]
    hop = round(first.offset[0] * 16000)
    soundfile.write(tmp_path / "end.wav", samples[(len(samples) - 32000) // hop * hop :][:32000], 16000)
    last = tables(predict(trained, tmp_path / "end.wav") / "scores_raw")["end"]

    threshold = float(first.iloc[:, 2].median())
    out = predict(trained, tmp_path / "long $x$.flac", "--audacity", "--timeline", "--threshold", threshold)
    (raw,), (scores,) = (tables(out / kind).values() for kind in ("scores_raw", "scores"))
    pd.testing.assert_frame_equal(raw[:15], first[:15])
    np.testing.assert_array_equal(raw.to_numpy()[-8:, 2:], last.to_numpy()[-8:, 2:])
    assert list(raw.onset[1:]) == list(raw.offset[:-1])

    expected = []
    for name in scores.columns[2:]:
        runs, n_runs = label(scores[name].astype("float32") > np.float64(threshold))
        parts = [scores[runs == n + 1] for n in range(n_runs)]
        expected += [(round(it.onset.min(), 3), round(it.offset.max(), 3), name) for it in parts]
    events = pd.read_csv(out / "events.tsv", sep="\t")
    assert set(events.filename) == {"long $x$.flac"}
    assert sorted(events.iloc[:, 1:].itertuples(index=False)) == sorted(expected)
    assert max(offset - onset for onset, offset, _ in expected) > 2
    track = pd.read_csv(out / "audacity/long $x$.txt", sep="\t", header=None).round(3)
    assert sorted(track.itertuples(index=False)) == sorted(expected)
    assert (out / "timelines/long $x$.png").read_bytes().startswith(b"\x89PNG")


def test_score_post_processes_its_raw_scores_to_the_same(trained, tiny, clips, predict, tmp_path):
    plugins, data = ("--plugins", "weak_masking,median_filter"), tiny["data"]
    out = predict(trained, clips[0].parent, *plugins)
    truth = ("--ground-truth", data["test_tsv"], "--durations", data["test_dur"])
    call("score", out / "scores_raw", *truth, *plugins, "--save-scores", tmp_path / "again")
    np.testing.assert_allclose(values(out, "scores"), values(tmp_path, "again"), atol=1e-7)
    assert (values(out, "scores") != values(out)).any()
    assert record_in(out)["energy_kwh"].keys() == {"evaluation"}


def test_several_checkpoints_are_averaged_before_post_processing(trained, clips, predict, tmp_path):
    other = tmp_path / "other.ckpt"
    swap = checkpoint_in(trained)
    swap["state_dict"]["sed_student.dense.bias"] += 1
    del swap["desed_plugins"]["fingerprint"]
    torch.save(swap, other)
    mean = (values(predict(trained, *clips)) + values(predict(other, *clips))) / 2
    for out in (predict(trained, other, *clips), predict(trained, *clips, "--average", other)):
        np.testing.assert_allclose(values(out), mean, atol=1e-6)
        np.testing.assert_allclose(values(out, "scores"), median_filter(mean, (1, 3, 1)), atol=1e-6)
    swap["desed_plugins"]["classes"].reverse()
    torch.save(swap, other)
    with pytest.raises(UserError, match="cannot be averaged: their classes"):
        predict(trained, other, *clips)


def test_tuned_post_processing_and_averaged_runs_come_from_the_record(
    trained, tiny, clips, predict, tmp_path
):
    tuning = ["median_filter.tune=true"]
    train_embedded(merged(tiny, {"training": {"seed": 1}}), tmp_path, "temperature,median_filter", tuning)
    run = tmp_path / "version_0"
    np.testing.assert_allclose(
        values(predict(run, *clips), "scores"), values(run, "scores/student/test"), atol=1e-6
    )
    moved = shutil.copy(run / "last.ckpt", tmp_path)
    with pytest.raises(UserError, match="tuned on data"):
        predict(moved, *clips)
    out = predict(moved, *clips, "--plugins", "none")
    np.testing.assert_array_equal(values(out, "scores"), values(out))

    averaged = [f"average.runs={run}/scores/student/test_raw"]
    train_embedded(tiny, tmp_path, "average", averaged, test_from_checkpoint=trained / "last.ckpt")
    both = tmp_path / "version_1"
    np.testing.assert_allclose(
        values(predict(both, *clips), "scores"), values(both, "scores/student/test"), atol=1e-6
    )


def test_a_plain_hosts_checkpoint_gets_questions_and_no_guess(trained, tiny, clips, predict, tmp_path):
    def as_in_2021(checkpoint):
        del checkpoint["desed_plugins"], checkpoint["hyper_parameters"]["classes"]
        checkpoint["callbacks"] = {ModelCheckpoint: {"best_model_score": np.float64(0.5)}}

    plain, classes = changed(trained, tmp_path / "plain.ckpt", as_in_2021), ",".join(tiny["classes"])
    with pytest.raises(UserError, match=r"Which \d classes"):
        predict(plain, *clips)
    with pytest.raises(UserError, match="does not say how its inputs were scaled"):
        predict(plain, *clips, "--classes", classes)
    right, wrong = (
        values(predict(plain, *clips, "--classes", classes, "--scaling", it)) for it in ("-1,1", "0,1")
    )
    np.testing.assert_array_equal(right, values(predict(trained / "last.ckpt", *clips)))
    assert abs(right - wrong).max() > 0.01


def test_a_model_that_computes_otherwise_than_in_training_is_refused(trained, clips, predict, tmp_path):
    other_features = changed(
        trained, tmp_path / "a.ckpt", lambda it: it["desed_plugins"].update(input_range=[0, 1])
    )
    with pytest.raises(UserError, match="Which file defines it"):
        predict(other_features, *clips)


def test_a_network_of_ones_own_takes_stored_embeddings(trained, clips, predict, tmp_path):
    h5py = pytest.importorskip("h5py")

    def with_embeddings(checkpoint):
        checkpoint["hyper_parameters"]["net"] |= {"use_embeddings": True, "embedding_size": 1}
        del checkpoint["desed_plugins"]["fingerprint"]

    (tmp_path / "my_network.py").write_text(
        "from desed_plugins.builtin import crnn\n"
        "class Mine(crnn.CRNN):\n"
        "    def __init__(self, use_embeddings, embedding_size, **net):\n"
        "        super().__init__(crnn.Network(**net))\n"
        "    def forward(self, x, embeddings):\n"
        "        frames, clips = super().forward(x)\n"
        "        return frames * embeddings[..., None], clips\n"
    )
    factors = np.linspace(0.1, 0.6, len(clips))[:, None]
    with h5py.File(tmp_path / "e.hdf5", "w") as file:
        file["filenames"], file["global_embeddings"] = [clip.stem for clip in clips][::-1], factors[::-1]
    checkpoint = changed(trained, tmp_path / "a.ckpt", with_embeddings)
    flags = ("--network", f"{tmp_path}/my_network.py:Mine", "--embeddings", tmp_path / "e.hdf5")
    with pytest.raises(UserError, match="takes pretrained embeddings"):
        predict(checkpoint, *clips)
    with pytest.raises(UserError, match="Where are they"):
        predict(checkpoint, *clips, *flags[:2])
    expected = values(predict(trained / "last.ckpt", *clips)) * factors[..., None]
    np.testing.assert_allclose(values(predict(checkpoint, *clips, *flags)), expected, atol=1e-6)
    soundfile.write(tmp_path / clips[0].name, np.zeros(50000), 16000)
    with pytest.raises(UserError, match="these are longer"):
        predict(checkpoint, tmp_path / clips[0].name, *flags)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_runs_no_code(trained, clips, predict, tmp_path):
    path = changed(trained, tmp_path / "a.ckpt", lambda it: it.update(extra=Trap(tmp_path / "ran")))
    with pytest.raises(UserError, match="more than weights and plain values"):
        predict(path, *clips)
    assert not (tmp_path / "ran").exists()
    for content in (b"", b"filename\tonset\n", pickle.dumps([1], protocol=2), path.read_bytes()[:5000]):
        path.write_bytes(content)
        with pytest.raises(UserError, match="damaged"):
            predict(path, *clips)


def test_folders_are_searched_and_namesakes_kept_apart(trained, clips, predict, tmp_path):
    for name, clip in zip(("site 1/001.wav", "site 2/deep/001.WAV", "site 2/._001.wav"), clips, strict=False):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, tmp_path / "in" / name)
    soundfile.write(tmp_path / "in/silent.é.ogg", np.zeros((4410, 2)), 44100)
    out = predict(trained, tmp_path / "in", "--threshold", 0)
    assert set(pd.read_csv(out / "events.tsv", sep="\t").filename) == {
        "site 1/001.wav",
        "site 2/deep/001.WAV",
        "silent.é.ogg",
    }
    assert (out / "scores/site 2/deep/001.tsv").exists()
    silent = tables(out / "scores")["silent.é"]
    assert silent.offset.max() == 0.1
    assert np.isfinite(silent.to_numpy()).all()


def test_bad_files_are_named_and_cost_no_other_result(trained, clips, predict, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/voice.m4a").write_bytes(b"\0\0\0 ftypM4A " * 9)
    (tmp_path / "in/cut.wav").write_bytes(clips[0].read_bytes()[:9000])
    with pytest.raises(UserError, match=r"(?s)cut short: cut.wav.*voice.m4a.*missing: gone.wav.*ffmpeg"):
        predict(trained, tmp_path / "in", tmp_path / "gone.wav", clips[0])
    assert not list(tmp_path.glob("out*"))
    assert tables(predict(trained, tmp_path / "in", clips[0], "--skip-missing") / "scores").keys() == {
        clips[0].stem
    }

    soundfile.write(tmp_path / "late.wav", np.append(np.zeros(300_000), np.nan), 16000, "FLOAT")
    with pytest.raises(UserError, match=r"late.wav holds samples that are not numbers"):
        predict(trained, tmp_path / "late.wav", clips[0], "--threshold", 0)
    assert tables(tmp_path / "out1/scores").keys() == {clips[0].stem}
    assert set(pd.read_csv(tmp_path / "out1/events.tsv", sep="\t").filename) == {clips[0].name}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--plugins", "rct"], "Only post-processing"),
        (["--threshold", 50], "less than or equal to 1"),
        (["--model", "ema"], "'student' or 'teacher'"),
        (["--network", "none.py"], "no such Python file"),
    ],
)
def test_bad_flags(flags, message, trained, clips, predict):
    with pytest.raises(UserError, match=message):
        predict(trained, *clips, *flags)


def test_nothing_is_overwritten_and_a_parent_folder_is_asked_about(trained, clips, predict):
    with pytest.raises(UserError, match="nothing is overwritten"):
        call("predict", trained, clips[0], "--out", predict(trained, clips[0]))
    with pytest.raises(UserError, match="Which of these is meant: version_0"):
        predict(trained.parent, clips[0])


def test_a_killed_run_gives_its_best_model_or_none(trained, clips, predict, tmp_path):
    """It may be killed between last.ckpt and the best checkpoint, or before the first epoch ends."""

    def before_the_best_is_written(checkpoint):
        for state in checkpoint["callbacks"].values():
            state.update(best_model_path=str(tmp_path / "epoch=1.ckpt"), last_is_best=True)

    last = changed(trained, tmp_path / "last.ckpt", before_the_best_is_written)
    np.testing.assert_array_equal(values(predict(tmp_path, clips[0])), values(predict(last, clips[0])))
    changed(trained, last, lambda it: it["desed_plugins"].update(steps=0))
    with pytest.raises(UserError, match="has not finished an epoch"):
        predict(tmp_path, clips[0])
