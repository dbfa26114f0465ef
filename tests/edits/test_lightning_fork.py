"""The kinds of edit that teams make to DESED_task's script."""

from functools import partial

import pytest
import torch
import yaml
from torch.nn.modules.module import register_module_forward_pre_hook

from tests.support.commands import tables
from tests.support.forked import watched
from tests.support.runs import EAGER_BDS_FLAGS, assert_rct_and_bds_acted, record_in, saved

MELS = "noisy, clean = self.front(self.hiss(audio)), self.front(audio)"


def save_inputs(path):
    """Of each pass in training: the student's, then the teacher's."""
    passes = []

    def keep(network, inputs):
        if type(network).__name__ == "CRNN" and network.training:
            passes.append([it.detach().clone() for it in inputs])
            torch.save(passes, path)

    register_module_forward_pre_hook(keep)


def network_inputs(fork, *flags):
    fork.run(*flags, prepare=partial(save_inputs, fork.folder / "inputs.pt"))
    passes = torch.load(fork.folder / "inputs.pt")
    return passes[0::2], passes[1::2]


def test_it_trains_and_predict_gives_its_own_test_scores(fork):
    output = fork.run("--plugins", "rct,bds,temperature", *EAGER_BDS_FLAGS).output
    record = record_in(fork.results())
    assert record["activity"].pop("temperature")
    assert_rct_and_bds_acted(record, n_steps=2, n_bds_steps=2)
    assert {name: it.split()[0] for name, it in record["augmentations"].items()} == {
        "roll_each": "moves",
        "blank": "moves",
        "blend": "is",
        "Hiss": "draws",
    }
    assert "mixup is off" in output

    flags = ["--out", "found", "--network", fork.script]
    watched("predict", fork.results(), fork.config["data"]["test_folder"], *flags, cwd=fork.folder)
    ours, theirs = (
        tables(fork.folder / "found/scores_raw"),
        tables(fork.results() / "scores/student/test_raw"),
    )
    assert len(ours) == 6
    for clip, table in theirs.items():
        assert ours[clip].to_numpy() == pytest.approx(table.to_numpy(), abs=1e-5)


def test_identical_views_give_identical_inputs_for_student_and_teacher(fork):
    output = fork.run("--plugins", "copies,alike,bds", *EAGER_BDS_FLAGS).output
    assert [output.count(f"{role}'s views are alike") for role in ("student", "teacher")] == [2, 2]


def test_a_shifted_view_has_the_scripts_mask_where_its_sound_has_moved(fork):
    fork.edit("if random.random() < 0.5:", "if True:")
    fork.change(scaler={"normtype": "mean"})
    _, teacher = network_inputs(fork, "--plugins", "random_warp", "--set", "random_warp.methods=time_shift")
    for features, _ in teacher:
        originals, views = (it.mean(1) for it in features[:4].chunk(2))
        for original, view in zip(originals, views, strict=True):
            masked, moved = (it < it.min() + 1e-3 for it in (original, view))
            assert masked.sum() >= 5
            # The clip's two ends meet in the view, so a frame or two may differ.
            shift = max(range(len(view)), key=lambda n: float(original.roll(n) @ view))
            assert shift > 0
            assert (masked.roll(shift) != moved).sum() <= 3


def test_both_mels_and_the_datasets_spectrogram_get_an_edit_of_the_sound(fork):
    for line in (
        "audio, labels = roll_each(audio, labels, 2 * hop)",
        "audio[weak], tags = blend(audio[weak], tags)",
    ):
        fork.edit(line, "pass")
    fork.edit("self.front(self.hiss(audio))", "self.front(audio)")
    fork.edit("random.random() < 0.5", "False")
    for passes in network_inputs(fork, "--plugins", "silence"):
        for features in passes[0]:
            half = features.shape[-1] // 2
            assert features[..., half + 2 :].std((1, 2)).max() == 0 < features[..., :half].std((1, 2)).min()


def test_the_teachers_mel_gets_the_edit_of_the_students(fork):
    student, teacher = (
        [features.mean(2).argmax(1).tolist() for features, _ in passes]
        for passes in network_inputs(fork, "--plugins", "stripes")
    )
    assert student == teacher
    assert [len(set(bands)) for bands in teacher] == [1, 1]
    assert teacher[0] != teacher[1]


def test_real_and_synthetic_groups_are_told_apart_unless_the_user_says_otherwise(fork):
    assert "reporter RRSSRRRR" in fork.run("--plugins", "reporter").output
    groups = [{"labels": "strong", "real": False}, {"labels": "strong", "real": True}]
    groups += [{"labels": "weak"}, {"labels": "unlabelled", "real": False}]
    fork.script.with_name("desed_plugins.yaml").write_text(yaml.safe_dump({"groups": groups}))
    assert "reporter SSRRRRSS" in fork.run("--plugins", "reporter").output


def test_an_extra_loss_reaches_a_step_that_calls_backward_itself(fork):
    returned = fork.run("--plugins", "loudness").steps
    fork.edit("self.codes =", "self.automatic_optimization = False\n        self.codes =")
    fork.edit(
        "return loss + mse_loss(frames, targets)",
        "self.adam.zero_grad(); self.manual_backward(loss + mse_loss(frames, targets)); self.adam.step()",
    )
    by_hand = fork.run("--plugins", "loudness").steps
    torch.testing.assert_close(by_hand[0]["gradients"], returned[0]["gradients"])


def test_batches_may_be_dicts_from_a_loader_that_is_given_to_fit(fork):
    fork.edit(
        "return [audio, coarse, labels, *further]", "return dict(a=audio, c=coarse, y=labels, z=further[-1])"
    )
    fork.edit("audio, coarse, labels, _ = batch", "audio, coarse, labels, _ = batch.values()")
    fork.edit("self.front(batch[0]), batch[1]", "self.front(batch['a']), batch['c']")
    fork.edit("def train_dataloader", "def loader")
    fork.edit("trainer.fit(task)", "trainer.fit(task, task.loader())")
    assert fork.run("--plugins", "copies,alike").output.count("views are alike") == 4


def test_real_clips_are_known_in_a_group_that_has_synthetic_ones_too(fork):
    """Wherever they lie, and whichever come first."""
    fork.change(training={"batch_size": [6, 2, 2]})
    fork.edit(
        "        self.codes =",
        "        self.groups[:2] = [ConcatDataset(self.groups[1::-1])]\n        self.codes =",
    )
    fork.edit("n_real, n_synthetic, n_weak, _ =", "n_real, (n_synthetic, n_weak, _) = 0,")
    fork.edit('read_splits(settings["data"]', 'read_splits(settings["data"] | OWN')
    own = {key: fork.config["data"].pop(key) for key in list(fork.config["data"]) if key.startswith("strong")}
    fork.edit("class CRNN", f"OWN = {own}\n\n\nclass CRNN")
    flags = [
        line.split()[1]
        for line in fork.run("--plugins", "reporter").output.splitlines()
        if "reporter R" in line or "reporter S" in line
    ]
    assert sorted("".join(it[:6] for it in flags)) == [*"R" * 4, *"S" * 8]


def test_a_mask_that_is_told_its_rows_is_still_applied(fork):
    fork.edit(
        "def blend",
        "def blank_rows(features, labels, rows, pooling):\n"
        "    features[rows, : 4 * pooling] = labels[rows, :, :4] = 0\n"
        "    return features, labels\n\n\ndef blend",
    )
    fork.edit(
        "audio, labels = roll_each(audio, labels, 2 * hop)",
        "audio, labels = blank_rows(audio, labels, torch.arange(len(audio)) < strong.stop, 2 * hop)",
    )
    for _, coarse in network_inputs(fork, "--plugins", "copies")[0]:
        assert (coarse[..., :5].flatten(1).amax(1) == 0).tolist() == [True] * 12 + [False] * 12


def test_a_rehearsal_leaves_no_trace_in_a_step_that_first_moves_its_teacher(fork):
    update = "[it.data.mul_(0.5) for it in self.mentor.parameters()]; self.adam.param_groups[0]['lr'] /= 2"
    fork.edit("audio, coarse, labels, _ = batch", f"audio, coarse, labels, _ = batch; {update}")
    # It finds no background, so only its rehearsals could make a difference.
    idle = fork.run("--plugins", "bds", "--set", "bds.threshold=1e-9").steps
    torch.testing.assert_close(idle[-1]["weights"], fork.run().steps[-1]["weights"], atol=0, rtol=0)


def test_an_inline_mixup_is_off(fork):
    inline = "partners = torch.randperm(len(audio))\n        audio = (audio + audio[partners]) / 2\n        "
    fork.edit(MELS, inline + MELS)
    assert "unlike" not in fork.run("--plugins", "copies,alike").output


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("noisy = noisy.roll(random.randint(4, 12), -1)", "moves frames in time before the student"),
        ("clean = clean.flip(-1)", "moves frames in time before the teacher"),
        ("coarse = coarse.roll(random.randint(9, 30), -1)", "moves frames in time"),
        ("noisy = noisy.flip(-1) if random.random() < 0.3 else noisy", "moves frames in time"),
        ("noisy = 0.9 * noisy + 0.1 * noisy.flip(0)", "mixes or reorders clips"),
        ("noisy[..., :8] = labels[..., :4] = 0", "masks the labels"),
        ("noisy, labels = reverse(noisy, labels)", "reverse() moves labels in a way of its own"),
        (
            "clean, coarse = torch.ones_like(clean), torch.ones_like(coarse)",
            "teacher does not hear the audio",
        ),
    ],
)
def test_any_other_movement_is_refused_before_the_first_step(added, message, fork):
    fork.edit(MELS, f"{MELS}\n        {added}")
    fork.edit(
        "class Hiss",
        "def reverse(features, labels):\n    return features.flip(-1), labels.flip(-1)\n\n\nclass Hiss",
    )
    refused = fork.run("--plugins", "rct", expect=2)
    assert message in refused.output
    assert refused.steps == []


def test_a_scaler_that_hangs_on_the_other_clips_is_not_taken_for_mixing(fork):
    fork.edit(
        "class Hiss",
        "def by_start(mel):\n    return mel / mel[..., :4].mean((0, 2), keepdim=True)\n\n\nclass Hiss",
    )
    fork.edit(
        "self.pupil(*self.inputs(noisy, coarse))",
        "self.pupil(by_start(noisy), self.inputs(noisy, coarse)[1])",
    )
    fork.run("--plugins", "rct")
    assert "a batch of its own" in record_in(fork.results())["augmentations"]["by_start"]


def test_a_network_that_returns_logits_is_refused(fork):
    fork.edit("[:, None, None], clips", "[:, None, None] - 1, clips")
    assert "such as logits" in fork.run("--plugins", "bds", expect=2).output


def test_the_data_is_checked_whatever_the_flag_for_the_config_is_called(fork):
    fork.script.write_text(fork.script.read_text().replace("conf_file", "cfg"))
    watched(
        "run", fork.script, "--cfg", saved(fork.config, fork.folder).name, "--log_dir", "exp", cwd=fork.folder
    )
    assert "checked_tables" in record_in(fork.results())["repairs"]


def test_a_movement_that_begins_in_a_later_epoch_is_refused_then(fork):
    fork.change(training={"n_epochs": 2})
    fork.edit(MELS, f"{MELS}\n        noisy = noisy.roll(9 * self.current_epoch, -1)")
    refused = fork.run("--plugins", "rct", expect=2)
    assert ("moves frames in time" in refused.output, len(refused.steps)) == (True, 2)


def test_a_shift_that_only_feeds_a_further_pass_is_left_alone(fork):
    fork.edit(
        "audio, labels = roll_each(audio, labels, 2 * hop)", "moved, _ = roll_each(audio, labels, 2 * hop)"
    )
    fork.edit("loss = binary", "assert not torch.equal(moved, audio)\n        loss = binary")
    fork.edit("if random.random() < 0.5:", "if False:")
    fork.run("--plugins", "rct")
    assert "roll_each" not in record_in(fork.results())["augmentations"]


def test_an_item_that_cannot_be_made_again_needs_the_users_word(fork):
    fork.edit("return [audio, coarse,", "return [audio, torch.from_numpy(coarse.numpy().copy()),")
    assert "`batch: {embeddings: 1}`" in fork.run("--plugins", "rct", expect=2).output
    (fork.folder / "mine.yaml").write_text("batch: {embeddings: 1}")
    fork.run("--plugins", "rct", "--script-description", "mine.yaml")
    assert "Stored embeddings" in record_in(fork.results(1))["approximations"][0]


def test_a_repair_that_does_not_fit_is_skipped_and_named(fork):
    (fork.script.parent / "local").mkdir()
    (fork.script.parent / "local/resample_folder.py").write_text(
        "def resample_folder(folder, use_mp):\n    return 'own'"
    )
    fork.edit(
        "    flags = parser", "    from local.resample_folder import resample_folder\n    flags = parser"
    )
    fork.edit(
        "    trainer.fit(task)",
        "    assert resample_folder('.', use_mp=True) == 'own'\n    trainer.fit(task)",
    )
    output = fork.run("--plugins", "rct").output
    assert record_in(fork.results())["skipped"] == {
        "resample_what_is_missing": "resample_folder takes other arguments"
    }
    assert output.count("resample_what_is_missing") == 1


def test_the_start_is_quiet_unless_the_list_is_asked_for(fork):
    quiet, listing = fork.run().output, fork.run("--list-repairs").output
    record = record_in(fork.results())
    fixes = record["repairs"] + record["shims"]
    assert quiet.count(f"{len(record['repairs'])} repairs and {len(record['shims'])} shims are on") == 1
    assert [it for it in (*fixes, "weights_only", "Tip:") if it in quiet] == []
    assert [it for it in fixes if f" {it}: " not in listing] == []
