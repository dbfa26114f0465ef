"""Whole runs of the embedded trainer: records, checkpoints and settings."""

from pathlib import Path

import numpy as np
import pytest
import torch

from desed_plugins.data.generated_sounds import generate_soundbank
from desed_plugins.data.soundscapes import write_soundscapes
from desed_plugins.errors import UserError
from tests.conftest import TINY_CLIPS
from tests.support.runs import (
    EAGER_BDS,
    assert_rct_and_bds_acted,
    checkpoint_in,
    cli,
    merged,
    record_in,
    saved,
    train_embedded,
    with_own_data,
)
from tests.support.tracing import traced


def test_the_command_leaves_a_run_record(tiny, tmp_path):
    config = saved(merged(tiny, {"plugins": {"bds": {"start_fraction": 0.5, "threshold": 1}}}), tmp_path)
    cli("train", config, "--plugins", "rct,bds", "--set", "bds.min_duration_s=0.1", cwd=tmp_path)

    record = record_in(tmp_path / "exp/embedded/version_0")
    assert (record["format"], record["status"], record["seed"], record["steps"]) == (1, "finished", 42, 8)
    assert_rct_and_bds_acted(record, n_steps=8, n_bds_steps=4, others=["fast"])
    assert record["plugins"]["bds"].items() >= {"start_fraction": 0.5, "min_duration_s": 0.1}.items()
    assert [(score["model"], score["convention"]) for score in record["scores"]] == [
        ("student", "psds_eval-0.5"),
        ("teacher", "psds_eval-0.5"),
    ]
    assert record["versions"]["torch"] == torch.__version__.partition("+")[0]
    assert min(record["time_s"]["train"], record["energy_kwh"]["train"], record["energy_kwh"]["test"]) > 0


def test_a_checkpoint_is_used_only_as_it_was_trained(tiny, tmp_path):
    trained = train_embedded(tiny, tmp_path, "rct").record
    (best,) = (tmp_path / "version_0").glob("epoch*.ckpt")
    tested = train_embedded(tiny, tmp_path, test_from_checkpoint=best).record
    assert (tested.scores, tested.plugins) == (trained.scores, trained.plugins)

    with pytest.raises(UserError, match=r"self_consistency was on.*bds was off.*d_max was 5 and is now 2"):
        train_embedded(
            tiny, tmp_path, "hard_mixup,random_warp,bds", ["rct.d_max=2"], resume_from_checkpoint=best
        )
    for changes, message in [
        ({"scaler": {"minmax_range": [0, 1]}}, r"scaled to \[-1, 1\], but this host scales to \[0, 1\]"),
        ({"classes": tiny["classes"][::-1]}, "The checkpoint's classes are"),
        ({"net": {"n_RNN_cell": 4}}, "does not fit"),
    ]:
        with pytest.raises(UserError, match=message):
            train_embedded(merged(tiny, changes), tmp_path, test_from_checkpoint=best)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_checkpoint_cannot_run_code(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"state_dict": Payload()}, "bad.ckpt")
    with pytest.raises(UserError, match="more than weights"):
        train_embedded(tiny, tmp_path, resume_from_checkpoint=Path("bad.ckpt"))
    assert not Path("ran").exists()


def test_with_accumulation_the_schedule_and_the_teacher_advance_once_an_update(tiny, tmp_path):
    with traced() as steps:
        train_embedded(
            merged(tiny, {"training": {"accumulate_batches": 2, "num_workers": 2}}), tmp_path, "rct"
        )
    assert checkpoint_in(tmp_path / "version_0")["lr_schedulers"][0]["step_num"] == 1 + 4
    teacher = [step["teacher"]["dense.bias"] for step in steps]
    assert [not torch.equal(teacher[n], teacher[n + 1]) for n in range(1, 7)] == [True, False] * 3


@pytest.mark.parametrize("precision", ["bf16", "16"])
@pytest.mark.parametrize("plugins", ["rct,bds", "bi_bds"])
def test_mixed_precision_trains_every_weight(plugins, precision, tiny, tmp_path, device):
    if (device, precision) == ("cpu", "16"):
        pytest.skip("float16 needs a GPU")
    config = merged(tiny, {"training": {"precision": precision, "n_epochs": 1}})
    with traced() as steps:
        record = train_embedded(config, tmp_path, plugins, EAGER_BDS, gpus=int(device == "cuda")).record
    assert all(record.activity.values())
    assert steps[-1]["loss"].dtype == torch.float32
    assert all(
        gradient is not None and gradient.isfinite().all() for gradient in steps[-1]["gradients"].values()
    )


@pytest.mark.parametrize(
    ("seconds", "rate", "hop", "sizes", "plugins"),
    [
        (3, 16000, 256, [3, 1, 0], "rct,bi_bds"),
        (1.5, 22050, 441, [2, 0, 3], "bi_bds"),
        (2, 16000, 320, [0, 4, 1], "rct"),
    ],
)
def test_other_clip_lengths_rates_hops_and_groups_train(seconds, rate, hop, sizes, plugins, tiny, tmp_path):
    rng = np.random.default_rng(1)
    # The files stay at 16 kHz and 2.2 s, so they are also resampled, and cut or padded.
    data = write_soundscapes(generate_soundbank(rng, 16000), tmp_path, TINY_CLIPS, 2.2, rng)
    changes = {
        "data": data | {"audio_max_len": seconds, "fs": rate},
        "feats": {"hop_length": hop, "sample_rate": rate},
        "training": {"batch_size": sizes, "n_epochs": 1},
    }
    record = train_embedded(
        merged(tiny, changes), tmp_path, plugins, EAGER_BDS if "bds" in plugins else ()
    ).record
    assert record.status == "finished"
    assert all(record.activity.values())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training": {"n_epoch": 3}}, "unknown key 'training.n_epoch'. Did you mean 'n_epochs'"),
        ({"traning": {}}, "Did you mean 'training'"),
        ({"training": {"ema_factor": 2}}, "less than or equal to 1"),
        ({"training": {"batch_size": [50, 2, 2]}}, "asks for 50 synth clips, of 8"),
        ({"data": {"net_subsample": 4}}, "pools time by 2"),
        ({"data": {"weak_folder": "nowhere", "weak_folder_44k": None}}, "weak_folder is not a folder"),
        (
            {"classes": ["Alarm", "Birds", "Knocking", "Motor", "Spray"]},
            "unknown label 'Bird'. Did you mean 'Birds'",
        ),
    ],
)
def test_mistakes_in_the_config_come_before_any_output(changes, message, tiny, tmp_path):
    with pytest.raises(UserError, match=message):
        train_embedded(merged(tiny, changes), tmp_path / "exp")
    assert not (tmp_path / "exp").exists()


def test_all_missing_and_broken_clips_are_named_at_once(tiny, tmp_path):
    config = with_own_data(tiny, tmp_path)
    (tmp_path / "data/synth/synth_0001.wav").unlink()
    (tmp_path / "data/test/test_0002.wav").write_bytes(b"")
    with pytest.raises(UserError, match=r"(?s)synth_0001\.wav.*test_0002\.wav"):
        train_embedded(config, tmp_path)


def test_a_stamp_from_before_plugins_could_change_the_network_still_opens(tiny, tmp_path):
    train_embedded(tiny, tmp_path, "rct")
    content, old = checkpoint_in(tmp_path / "version_0"), tmp_path / "old.ckpt"
    del content["desed_plugins"]["network_plugins"]
    torch.save(content, old)
    assert train_embedded(tiny, tmp_path, test_from_checkpoint=old).record.activity["hard_mixup"] == 8
    longer = merged(tiny, {"training": {"n_epochs": 3}})
    assert train_embedded(longer, tmp_path, "rct", resume_from_checkpoint=old).record.steps == 12
