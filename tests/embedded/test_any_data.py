"""The embedded trainer on whatever a user has."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch

from desed_plugins.builtin.config import Config
from desed_plugins.builtin.datasets import load_datasets
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.host import LightningHost
from tests.data.material import STRONG_HEADER, noise, tone, write
from tests.support.runs import assert_same_weights, checkpoint_in, merged, train_embedded, with_own_data

ONE_EPOCH = {"training": {"n_epochs": 1}}


def only(splits, config):
    def is_kept(key):
        split = key.partition("_folder")[0].removesuffix("_tsv").removesuffix("_dur")
        return split == key or split in splits.split()

    return {**config, "data": {key: value for key, value in config["data"].items() if is_kept(key)}}


@pytest.mark.parametrize(
    ("splits", "sizes"),
    [
        ("synth", (12, 0, 0)),
        ("strong unlabeled", (12, 0, 24)),
        ("weak", (0, 12, 0)),
        ("weak unlabeled synth_val", (0, 12, 24)),
        ("synth weak test", (12, 12, 0)),
    ],
)
def test_batches_are_made_of_the_groups_that_the_config_has(splits, sizes, tiny):
    del tiny["training"]["batch_size"]
    assert Config.parse(only(splits, tiny), "test").training.batch_size == sizes


@pytest.mark.parametrize(
    ("splits", "sizes"),
    [("weak", [0, 4, 0]), ("strong unlabeled test", [2, 0, 1]), ("weak unlabeled synth_val", [0, 3, 2])],
)
def test_any_subset_trains_and_is_scored_if_it_can_be(splits, sizes, tiny, tmp_path):
    result = train_embedded(merged(only(splits, tiny), {"training": {"batch_size": sizes}}), tmp_path, "rct")
    assert all(result.record.activity.values())
    assert (result.record.status, len(result.record.scores)) == (
        ("finished", 2) if "test" in splits else ("trained", 0)
    )
    last = checkpoint_in(tmp_path / "version_0")
    assert last["epoch"] == 1
    if "synth_val" not in splits:
        assert_same_weights(result.module.state_dict(), last["state_dict"])
    if "strong" in splits:
        (host := LightningHost(result.module, 1)).find_groups()
        assert all(map(all, host.real_clips))


def test_a_run_without_validation_resumes(tiny, tmp_path):
    config = merged(only("weak", tiny), {"training": {"batch_size": [0, 4, 0], "n_epochs": 1}})
    train_embedded(config, tmp_path)
    longer = merged(config, {"training": {"n_epochs": 3}})
    resumed = train_embedded(longer, tmp_path, resume_from_checkpoint=tmp_path / "version_0/last.ckpt")
    assert resumed.record.steps == 9
    assert_same_weights(resumed.module.state_dict(), checkpoint_in(tmp_path / "version_1")["state_dict"])


@pytest.mark.parametrize(
    ("splits", "sizes", "message"),
    [
        ("unlabeled test", None, "synth_folder is not set"),
        ("synth test", [2, 2, 0], "weak_folder is not set"),
        ("synth unlabeled", [0, 0, 2], "alone teach nothing"),
    ],
)
def test_batches_that_the_data_cannot_fill_are_refused(splits, sizes, message, tiny, tmp_path):
    config = only(splits, tiny) | {"training": {"batch_size": sizes} if sizes else {}}
    with pytest.raises(UserError, match=message):
        train_embedded(config, tmp_path)


@pytest.mark.parametrize("classes", [["NA"], ["chant d'oiseau", "犬", "1", *map("c{}".format, range(297))]])
def test_any_classes_and_formats_give_finite_scores(classes, tiny, tmp_path):
    kinds = cycle(
        [("flac", 48000, 1.2), ("mp3", 44100, 2), ("ogg", 22050, 3.5), ("wav", 8000, 2), ("opus", 16000, 2)]
    )
    data = {key: tiny["data"][key] for key in ("audio_max_len", "net_subsample")}
    for split in ("synth", "weak", "unlabeled", "synth_val", "test"):
        rows = ["filename\tevent_labels\n" if split == "weak" else STRONG_HEADER]
        for number, (suffix, rate, seconds), label in zip(range(4), kinds, cycle(classes)):
            samples = noise(f"{split}{number}", seconds, rate) * (suffix != "wav")
            write(tmp_path / split / f"{number}.{suffix}", np.stack([samples, samples / 2], axis=1), rate)
            rows.append(f"{number}.{suffix}\t" + ("" if split == "weak" else "0.2\t1\t") + f"{label}\n")
        data[f"{split}_folder"] = str(tmp_path / split)
        if split != "unlabeled":
            data[f"{split}_tsv"] = str(tmp_path / f"{split}.tsv")
            Path(data[f"{split}_tsv"]).write_text("".join(rows), encoding="utf-8")
    config = merged(tiny, ONE_EPOCH | {"classes": classes, "net": {"nclass": len(classes)}}) | {"data": data}
    result = train_embedded(config, tmp_path / "exp", "rct")
    assert result.record.classes == classes
    assert all(0 <= score[key] <= 1 for score in result.record.scores for key in ("psds1", "psds2"))
    assert all(weights.isfinite().all() for weights in result.module.parameters())


@pytest.mark.parametrize(("name", "rate"), [("long.flac", 44100), ("long.mp3", 48000), ("long.ogg", 16000)])
def test_labels_follow_the_audio_wherever_a_long_clip_is_cut(name, rate, tiny, tmp_path):
    spans_s = [(second, second + 0.5) for second in range(12)]
    samples = tone(1000, 12, rate) * (np.arange(12 * rate) % rate < rate / 2)
    write(tmp_path / name, samples, rate)
    (tmp_path / "long.tsv").write_text(
        STRONG_HEADER + "".join(f"{name}\t{a}\t{b}\tBird\n" for a, b in spans_s)
    )
    changes = {
        "data": {"synth_folder": str(tmp_path), "synth_tsv": str(tmp_path / "long.tsv")},
        "training": {"batch_size": [1, 0, 0]},
    }
    config = Config.parse(merged(only("", tiny), changes), "test")
    clips = load_datasets(config, strong_real=False, test_only=False).train
    torch.manual_seed(0)
    for audio, labels, _ in (clips[0] for _ in range(8)):
        peaks = audio.view(config.n_label_frames, -1).abs().amax(dim=1)
        is_labelled = labels[config.classes.index("Bird")].bool()
        assert is_labelled[peaks > 0.25].all()
        assert (peaks[is_labelled] > 0.25).float().mean() > 0.8


def test_asked_to_it_trains_without_missing_clips_but_never_on_test_clips_unasked(tiny, tmp_path):
    config = merged(with_own_data(tiny, tmp_path), ONE_EPOCH | {"data": {"skip_missing": True}})
    (tmp_path / "data/synth/synth_0001.wav").unlink()
    (tmp_path / "data/test/test_0002.wav").write_bytes(b"")
    test = train_embedded(config, tmp_path / "exp").module.data.test
    assert len(test.truth.clips) == 5

    leaky = merged(config, {"data": {"unlabeled_folder": config["data"]["test_folder"]}})
    with pytest.raises(UserError, match="5 test clips are also in unlabeled"):
        train_embedded(leaky, tmp_path / "exp")
