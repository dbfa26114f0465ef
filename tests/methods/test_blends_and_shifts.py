"""vanilla_mixup, ict and sct, against loops that read from the audio how each view was made."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from desed_plugins.core.batch import Geometry, Supervision, lay_out
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.views import Blend, Chain, Roll
from desed_plugins.errors import UserError
from desed_plugins.hosts.step.soft_tags import refuse_soft_tags
from tests.support.toy import (
    PAPER,
    ToyHost,
    assert_same_loss,
    impulses,
    pipeline_of,
    random_host,
    random_predictions,
    runner_of,
)

WEIGHT = 2 * 0.5
SMALL = ToyHost(Geometry(100, 1010, 5, 2, 12), lay_out(zip(Supervision, (3, 3, 3), strict=True)))


def rows_of(host, view, n_views):
    """(group, row before stacking, row of the original, row of its view). Views are counted from 1."""
    for group in host.groups:
        for n in range(group.size):
            original = (1 + n_views) * group.start + n
            yield group, group.start + n, original, original + view * group.size


def mixed_by_hand(audio, group, values):
    """The rows of `values`, one for each clip of the group, in the shares that `audio` has of the clips."""
    return sum(audio[group.start + n] * values[n] for n in range(group.size))


def blend_loss(host, audio, student, targets, n_views, kinds):
    losses = []
    for group, _, _, view in rows_of(host, 1, n_views):
        if group.supervision in kinds:
            originals = targets[(1 + n_views) * group.start :]
            clips, frames = (
                mixed_by_hand(audio[view], group, it) for it in (originals.clips, originals.frames)
            )
            losses.append(
                (student.clips[view] - clips).square().mean()
                + (student.frames[view] - frames).square().mean()
            )
    return WEIGHT * torch.stack(losses).mean()


def shift_in_frames(host, audio, row):
    """Forward, of a clip that was an impulse at `row`."""
    frames, rest = divmod(int(audio.argmax()) - row, host.geometry.label_hop_length)
    assert rest == 0
    return frames


def shift_loss(host, audio, student, targets, n_views):
    losses = []
    for number in (n_views - 1, n_views):
        for _, row, original, view in rows_of(host, number, n_views):
            rolled = targets.frames[original].roll(shift_in_frames(host, audio[view], row), -1)
            losses.append(
                (student.clips[view] - targets.clips[original]).square().mean()
                + (student.frames[view] - rolled).square().mean()
            )
    return WEIGHT * torch.stack(losses).mean()


def total(losses, plugin):
    return losses[f"{plugin}/clip"] + losses[f"{plugin}/frame"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["vanilla_mixup", "ict"])
def test_labels_and_embeddings_are_mixed_as_the_audio_is(name, seed, device):
    host = random_host(seed)
    originals = impulses(host, device)
    originals.embeddings = torch.rand(len(originals.audio), 2, *[7] * (seed % 2), device=device)
    batch = runner_of(host, name).prepare(originals).batch
    for group, row, _, view in rows_of(host, 1, n_views=1):
        audio = batch.audio[view]
        assert audio[group.rows].sum().item() == pytest.approx(1) == audio.sum().item()
        assert len(set(audio.nonzero().flatten().tolist()) - {row}) <= 1
        assert (audio >= 0).all()
        for field in ("labels", "embeddings"):
            expected = mixed_by_hand(audio, group, getattr(originals, field)[group.rows])
            torch.testing.assert_close(getattr(batch, field)[view], expected)


@pytest.mark.parametrize(("name", "alphas"), [("vanilla_mixup", [0.2, 0.2, 0.2]), ("ict", [1, 1, 2])])
def test_shares_have_the_spread_of_their_beta_distribution(name, alphas):
    originals = impulses(SMALL)
    mixes = (runner_of(SMALL, name, batch_index=n).prepare(originals).batch.audio for n in range(400))
    shares = np.array([audio[[3, 9, 15], [0, 3, 6]].tolist() for audio in mixes])
    assert shares.mean(axis=0) == pytest.approx([0.5] * 3, abs=0.07)
    assert shares.var(axis=0) == pytest.approx([1 / (8 * alpha + 4) for alpha in alphas], rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_self_consistency_leaves_a_blends_target_soft(seed):
    host = random_host(seed)
    runner = runner_of(host, "vanilla_mixup,self_consistency")
    batch = runner.prepare(impulses(host)).batch
    student = random_predictions(batch, seed)
    expected = blend_loss(host, batch.audio, student, student, 1, list(Supervision))
    assert_same_loss(total(runner.finish(student), "self_consistency"), expected, student)


def test_a_view_is_soft_if_any_of_its_chained_maps_is():
    blend, roll = Blend(torch.arange(2), 0.5), Roll(0.1)
    chains = (Chain(blend, roll), Chain(roll, blend), Chain(roll, roll))
    assert [chain.softens_labels for chain in chains] == [True, True, False]


@pytest.mark.parametrize("seed", range(6))
def test_sct_rolls_each_clip_with_its_labels_and_embeddings(seed, device):
    host = random_host(seed)
    originals, n_frames = impulses(host, device), host.geometry.n_label_frames
    originals.embeddings = torch.rand(len(originals.audio), 2, 3 * n_frames, device=device)
    batch = runner_of(host, "sct").prepare(originals).batch
    for group, row, _, view in rows_of(host, 1, n_views=2):
        shift = shift_in_frames(host, batch.audio[view], row)
        moves = group.supervision is Supervision.STRONG
        assert torch.equal(batch.labels[view], originals.labels[row].roll(shift * moves, -1))
        assert torch.equal(batch.embeddings[view], originals.embeddings[row].roll(3 * shift, -1))
    for _, row, _, view in rows_of(host, 2, n_views=2):
        for field in ("audio", "labels", "embeddings"):
            assert torch.equal(getattr(batch, field)[view], getattr(originals, field)[row])


def test_sct_rolls_each_clip_up_to_two_seconds_or_four_bands_either_way():
    mel, frames, bands = torch.rand(12, 5), [], []
    for index in range(40):
        runner = runner_of(SMALL, "sct", batch_index=index)
        audio = runner.prepare(impulses(SMALL)).batch.audio
        features = runner.edit_features(mel.repeat(len(audio), 1, 1))
        for group, row, original, view in rows_of(SMALL, 1, n_views=2):
            assert torch.equal(features[[original, view]], mel.expand(2, -1, -1))
            frames.append((shift_in_frames(SMALL, audio[view], row) + 50) % 101 - 50)
            bands += [n for n in range(-6, 6) if torch.equal(features[view + group.size], mel.roll(n, 0))]
    assert (set(frames), set(bands), len(bands)) == (set(range(-20, 21)), set(range(-4, 5)), len(frames))
    assert len(set(frames[:3])) > 1 < len(set(bands[:3]))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("options", [[], ["ict.on_labelled=true", "sct.targets=student"]])
def test_ict_and_sct_each_have_a_loss_on_their_own_views(options, seed, device):
    host = replace(random_host(seed), groups=lay_out(zip(Supervision, (2, seed % 3, 3), strict=True)))
    runner = runner_of(host, "ict,sct", *options)
    batch = runner.prepare(impulses(host, device)).batch
    student, teacher = random_predictions(batch, seed), random_predictions(batch, seed + 100)
    losses = runner.finish(student, teacher)

    kinds = list(Supervision) if options else [Supervision.UNLABELLED]
    expected = blend_loss(host, batch.audio, student, teacher.detach(), 3, kinds)
    assert_same_loss(total(losses, "ict"), expected, student, teacher)
    expected = shift_loss(host, batch.audio, student, student if options else teacher.detach(), 3)
    assert_same_loss(total(losses, "sct"), expected, student, teacher)


@pytest.mark.parametrize(
    ("arguments", "changes", "message"),
    [
        *(
            ([name], {"groups": lay_out([(Supervision.STRONG, 1)])}, f"{name} needs a group of at least 2")
            for name in ("vanilla_mixup", "ict", "copy_paste", "strong_aug")
        ),
        (["ict,sct"], {"teacher": None}, "no teacher for ict, sct"),
        (["sct", "sct.max_shift_s=0.05"], {"geometry": PAPER}, r"shorter than a label frame \(0.064 s"),
        (["sct", "sct.max_shift_bands=12"], {}, "under the host's 12 mel bands"),
        (["teacher_consistency"], {}, "needs another plugin that implements make_views"),
    ],
)
def test_what_cannot_work_is_refused_before_training(arguments, changes, message):
    with pytest.raises(UserError, match=message):
        pipeline_of(*arguments).setup(replace(SMALL, **changes))


def test_ict_says_so_if_it_has_no_clips_for_its_loss(capsys):
    pipeline_of("ict").setup(replace(SMALL, groups=SMALL.groups[:2]))
    assert "ict.on_labelled=true" in capsys.readouterr().err


def test_a_loop_of_ones_own_must_pass_the_teacher_unless_targets_are_the_students():
    with_teacher, without = runner_of(SMALL, "sct"), runner_of(SMALL, "sct", "sct.targets=student")
    student = random_predictions(with_teacher.prepare(impulses(SMALL)).batch, 0)
    with pytest.raises(UserError, match=r"Pass the teacher's predictions to finish\(\), for sct"):
        with_teacher.finish(student)
    without.prepare(impulses(SMALL))
    assert total(without.finish(student), "sct") > 0


@pytest.mark.parametrize("plugin", ["vanilla_mixup", "ict", "strong_aug"])
def test_soft_tags_are_known_before_any_step(plugin):
    with pytest.raises(UserError, match=f"soft ones by {plugin}, but afl_loss"):
        refuse_soft_tags(Pipeline.of(f"rct,sct,bds,{plugin}"), "afl_loss")
