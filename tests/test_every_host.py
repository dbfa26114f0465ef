"""What must hold on every host. Without the real ones, on the embedded trainer and a small loop."""

from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import torch

from desed_plugins.core.plugin import Bundle
from desed_plugins.core.registry import PLUGINS, WARPS
from desed_plugins.data.host_configs import data_section
from desed_plugins.data.score_files import read_scores
from desed_plugins.scoring.decoding import decode
from tests.support.hosts import DESED_SCRIPTS, HOSTS, git, tiny_host
from tests.support.runs import EAGER_BDS_FLAGS, record_in, with_own_data

REAL_OR_LOOP = HOSTS[1:]
N_STEPS = 8


def detections_at_half(folder):
    """Of the host's own student, on the test set."""
    tables = [
        path for path in folder.rglob("predictions_th_0.50.tsv") if "student" in str(path.relative_to(folder))
    ]
    table = pd.read_csv(tables[0], sep="\t")
    return table[table.filename.str.startswith("test_")]


def as_set(events):
    return set(
        events.round(3)[["filename", "event_label", "onset", "offset"]].itertuples(index=False, name=None)
    )


@pytest.mark.parametrize("name", HOSTS)
def test_every_plugin_trains_validates_and_tests(name, tiny, tmp_path, example_package):
    host = tiny_host(name, tiny, tmp_path)
    # Alone, bds acts on the mel. The score editors are those that the host has itself.
    editors = ["weak_masking", "median_filter"] if host.is_loop else ["median_filter"]
    host.run(
        "--plugins", ",".join(["bi_bds", *editors]), "--set", "median_filter.length_s=0.3", *EAGER_BDS_FLAGS
    )
    assert 0 < record_in(host.results())["activity"]["bds"] <= N_STEPS
    (edited,) = read_scores(host.results() / "scores/student/test")
    if name != "small loop":
        ours = decode(edited.frames, 0.5, 0.1).to_table(
            [f"{clip}.wav" for clip in edited.clips], edited.classes
        )
        assert as_set(ours) == as_set(detections_at_half(host.results())) != set()

    plugins = [name for name in PLUGINS.names() if not isinstance(PLUGINS.load(name), Bundle)]
    options = [f"random_warp.methods={','.join(WARPS.names())}", "random_warp.max_chained=6"]
    options.append(f"average.runs={host.results().relative_to(tmp_path) / 'scores/student/test_raw'}")
    flags = [word for option in options for word in ("--set", option)]
    steps = host.run("--plugins", ",".join(plugins), *flags, *EAGER_BDS_FLAGS).steps

    record = record_in(host.results(1))
    assert (record["status"], record["steps"], len(steps)) == ("finished", N_STEPS, N_STEPS)
    assert [name for name in plugins if not record["activity"][name]] == []
    always = ("fdy", "self_consistency", "teacher_consistency", "ict", "sct", "smoothness")
    assert {record["activity"][name] for name in always} == {N_STEPS}
    kinds = {(score["model"], "post_processed" in score) for score in record["scores"]}
    assert kinds == set(product(["student", "teacher"], [False, True]))
    assert bool(record["approximations"]) == ("pretrained" in name)
    assert all(gradient.isfinite().all() for gradient in steps[-1]["gradients"])
    if name in (*DESED_SCRIPTS, "FDY-SED"):
        assert "fast_scoring" in record["shims"]
        assert git(host.script.parent, "status", "--porcelain", "--", ":/", ":!*__pycache__*") == ""


@pytest.mark.parametrize("name", HOSTS)
def test_training_goes_on_without_unusable_clips_if_asked(name, tiny, tmp_path):
    host = tiny_host(name, with_own_data(tiny, tmp_path / "spoilt"), tmp_path)
    data = data_section(host.config)
    for split in ("synth", "weak", "test"):
        Path(data[f"{split}_folder"], f"{split}_0000.wav").unlink()
    for split in ("unlabeled", "synth_val"):
        Path(data[f"{split}_folder"], f"{split}_0000.wav").write_bytes(b"")
    Path(data["synth_val_dur"]).unlink(missing_ok=True)
    host.change(training={"n_epochs": 1})
    assert host.run(expect=2).output.count("_0000.wav") == 5

    host.change(**{"dataset" if host.is_loop else "data": {"skip_missing": True}})
    assert "without 1 missing clips" in host.run().output
    assert {score["missing_clips"] for score in record_in(host.results())["scores"]} == {1}


@pytest.mark.parametrize("name", HOSTS)
def test_identical_views_give_identical_network_inputs(name, tiny, tmp_path, install_probes):
    """With the host's shift, mask, mixup and filters on."""
    install_probes()
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 1})
    steps = host.run("--plugins", "copies,bi_bds", *EAGER_BDS_FLAGS).steps
    assert len(steps) == 4
    for step in steps:
        further = [value for value in step["arguments"].values() if value is not None]
        assert len(further) == {"2022 pretrained": 1, "2023 pretrained": 1, "2024 pretrained": 2}.get(name, 0)
        for values in (step["inputs"], *further):
            # Each group of two is followed by its two copies.
            originals, *copies = values.unflatten(0, (-1, 3, 2)).unbind(1)
            assert all(torch.equal(originals, copy) for copy in copies)
        assert not torch.equal(step["inputs"][0], step["inputs"][1])


@pytest.mark.parametrize("name", REAL_OR_LOOP)
def test_an_extra_loss_gives_the_gradients_of_an_explicit_sum(name, tiny, tmp_path, install_probes):
    install_probes()
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 1})
    plugged = host.run("--plugins", "copies,loudness").steps
    without = host.run("--plugins", "copies").steps
    if host.is_loop:
        host.edit(
            "loss_total.backward()",
            "(loss_total + 3 * strong_pred_stud.square().mean() + weak_pred_stud.mean()).backward()",
        )
    else:
        host.edit(
            "return tot_loss",
            "return tot_loss + 3 * strong_preds_student.square().mean() + weak_preds_student.mean()",
        )
    by_hand = host.run("--plugins", "copies").steps

    torch.testing.assert_close(plugged[0]["gradients"], by_hand[0]["gradients"], atol=1e-6, rtol=1e-5)
    assert (plugged[0]["gradients"][-1] - without[0]["gradients"][-1]).abs().max() > 1e-5


@pytest.mark.parametrize("name", REAL_OR_LOOP)
def test_soft_tags_and_the_teachers_targets_give_the_gradients_of_an_explicit_sum(
    name, tiny, tmp_path, install_probes
):
    """Without views, strong_aug acts on the mel and must itself turn the host's mixup off."""
    install_probes()
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 1})
    flags = [*EAGER_BDS_FLAGS, "--set", "strong_aug.probability=1", "--set", "strong_aug.alpha=5"]
    if name == "small loop":
        # It gets FDY-SED's rounding and names.
        host.edit("labels[weak].amax(-1)", "(torch.sum(labels[mask_weak], -1) > 0).float()")
        host.edit("strong, weak =", "strong, mask_weak = strong, weak =")
        host.edit("targets, _ =", "strong_pred_tch, _ = targets, _ =")
    plugged = host.run("--plugins", "distinct_tags,strong_aug,bi_bds,teacher_gap", *flags).steps
    assert all(record_in(host.results())["activity"].values())

    if host.is_loop:
        network, student, teacher = "train_cfg['net']", "strong_pred_stud", "strong_pred_tch"
        tags, end, new_end = (
            "torch.sum(labels[mask_weak], -1)",
            "loss_total.backward()",
            "(loss_total + {}).backward()",
        )
    else:
        network, student, teacher = "self.sed_student", "strong_preds_student", "strong_preds_teacher"
        tags, end, new_end = "torch.sum(labels[weak_mask], -1)", "return tot_loss", "return tot_loss + {}"
    extra = f"30 * ({student} - {teacher}.flip(0)).square().mean() + {network}.dense.weight.square().sum()"
    host.edit(f"({tags} > 0).float()", tags)
    host.edit(end, new_end.format(extra))
    # FDY-SED then still draws whether to mix, as it does when the plugins turn its mixup off.
    host.change(
        training={"mixup_rate": 0} if name == "FDY-SED" else {"mixup_type" if host.is_loop else "mixup": None}
    )
    by_hand = host.run("--plugins", "distinct_tags,strong_aug,bi_bds", *flags).steps

    assert len(plugged[0]["inputs"]) == (10 if name == "2024 pretrained" else 6)
    torch.testing.assert_close(plugged[0]["gradients"], by_hand[0]["gradients"], atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize(
    "name", [it for it in HOSTS if getattr(it, "values", [it])[0] not in ("2021", "2022")]
)
def test_a_test_alone_rebuilds_the_network_and_tunes_on_the_validation_set(name, tiny, tmp_path):
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 1})
    steps = host.run("--plugins", "fdy,csebbs", "--set", "csebbs.tune=true").steps
    dynamic = [place for place, weight in enumerate(steps[0]["weights"]) if weight.ndim == 5]
    assert len(dynamic) == 3
    assert not any(torch.equal(steps[0]["weights"][place], steps[-1]["weights"][place]) for place in dynamic)

    host.run(
        "--test_from_checkpoint",
        host.results() / "last.ckpt",
        "--plugins",
        "csebbs",
        "--set",
        "csebbs.tune=true",
    )
    trained, tested = (
        record_in(host.results()),
        record_in(host.folder / "exp/test_0" if host.is_loop else host.results(1)),
    )
    for key in ("scores", "plugins", "post_processing"):
        assert tested[key] == trained[key]
    assert "csebbs" in tested["post_processing"]["teacher"]["tuned"]
    (validated,) = read_scores(host.results() / "scores/student/validation_raw")
    assert list(validated.clips) == [f"synth_val_000{n}" for n in range(6)]


@pytest.mark.parametrize("name", REAL_OR_LOOP)
def test_doctor_foresees_the_shims_and_repairs_of_a_run(name, tiny, tmp_path):
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 1})
    host.run()
    record, report = record_in(host.results()), host.doctor().output
    assert [fix for fix in record["repairs"] + record["shims"] if fix not in report] == []
    foreseen = {
        line.split(":")[0].strip() for line in report.split("\nRepairs\n")[1].split("\n\n")[0].splitlines()
    }
    assert foreseen == set(record["repairs"])
    assert record["skipped"] == {}
