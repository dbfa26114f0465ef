"""copy_paste, spec_augment and strong_aug, against loops that read from the sound what was done to it."""

from copy import deepcopy
from dataclasses import replace
from itertools import product

import pytest
import torch

from desed_plugins.core.batch import Geometry, Supervision, lay_out
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.step import Progress
from tests.methods.test_bds import SHORT, Scene
from tests.support.probes import Copies
from tests.support.toy import ToyHost, impulses, pipeline_of, random_host, runner_of

SMALL = ToyHost(Geometry(100, 1010, 5, 2, 40), lay_out(zip(Supervision, (3, 2, 2), strict=True)))
NO_MASKS = ("strong_aug.max_mask_bands=0", "strong_aug.max_mask_s=0")


def one_band_each(host, device="cpu"):
    """A mel in which each clip has only the band of its row number, so a frame shows its sources' shares."""
    geometry, n_clips = host.geometry, sum(group.size for group in host.groups)
    n_frames = geometry.n_samples // geometry.hop_length + 1
    return torch.eye(n_clips, geometry.n_mels, device=device)[..., None].repeat(1, 1, n_frames)


def augmented(runner, originals, mel):
    batch = runner.prepare(deepcopy(originals)).batch
    runner.edit_features(mel.clone())
    return batch


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("name", "options"), [("copy_paste", ()), ("strong_aug", NO_MASKS)])
def test_labels_and_embeddings_follow_the_mel(name, options, seed, device):
    host = random_host(seed)
    originals, n_frames, pooling = impulses(host, device), host.geometry.n_label_frames, host.geometry.pooling
    originals.embeddings = torch.rand(len(originals.audio), 2, 3 * n_frames, device=device)
    runner = runner_of(host, name, f"{name}.probability=1", *options)
    batch = augmented(runner, originals, one_band_each(host, device))

    for group in host.groups:
        for row in range(group.start, group.start + group.size):
            # (sources, label frames). Only the group's clips count, so any other would leave a gap.
            by_input_frame = batch.features[row, group.rows, : n_frames * pooling]
            shares = by_input_frame[:, ::pooling]
            assert torch.equal(by_input_frame, shares.repeat_interleave(pooling, dim=1))
            torch.testing.assert_close(shares.sum(dim=0), torch.ones(n_frames, device=device))
            cuts = [n for n in range(1, n_frames) if not torch.equal(shares[:, n], shares[:, n - 1])]
            assert len(cuts) == (group.size > 1)
            assert all(0.25 <= cut / n_frames <= 0.75 for cut in cuts)

            labels = (shares[:, None] * originals.labels[group.rows]).sum(dim=0)
            if group.supervision is Supervision.WEAK:
                tags = originals.labels[group.rows, :, 0]
                labels[:, 0] = torch.maximum(shares[:, 0] @ tags, shares[:, -1] @ tags)
            torch.testing.assert_close(batch.labels[row], labels)
            embeddings = shares.repeat_interleave(3, dim=1)[:, None] * originals.embeddings[group.rows]
            torch.testing.assert_close(batch.embeddings[row], embeddings.sum(dim=0))


def test_a_spliced_clips_global_embedding_is_the_mean():
    originals = impulses(SMALL)
    originals.embeddings = torch.eye(7)
    batch = augmented(
        runner_of(SMALL, "copy_paste", "copy_paste.probability=1"), originals, one_band_each(SMALL)
    )
    assert torch.equal(batch.embeddings, batch.features[:, :7, [0, -1]].mean(dim=-1))


@pytest.mark.parametrize(("name", "options"), [("copy_paste", ()), ("strong_aug", NO_MASKS)])
def test_before_views_the_waveform_gets_the_same_change(name, options):
    plugins, hop_length = (
        pipeline_of(name, f"{name}.probability=1", *options).plugins,
        SMALL.geometry.hop_length,
    )
    originals, mel = impulses(SMALL), torch.rand_like(one_band_each(SMALL))
    originals.audio = mel[:, 0, :-1].repeat_interleave(hop_length, dim=1)
    alone, with_views = (
        augmented(StepRunner(Pipeline(plugins | more), SMALL, Progress(0, 0, 1, 1)), originals, features)
        for more, features in (({}, mel), ({"copies": Copies()}, mel.repeat(3, 1, 1)))
    )
    first_rows = [3 * group.start + n for group in SMALL.groups for n in range(group.size)]
    torch.testing.assert_close(with_views.audio[first_rows, ::hop_length], alone.features[:, 0, :-1])
    assert torch.equal(with_views.labels[first_rows], alone.labels)
    assert torch.equal(with_views.features, mel.repeat(3, 1, 1))


def test_spec_augment_sets_one_stretch_of_each_kind_to_the_mean_level(device):
    originals, mel = impulses(SMALL, device), 0.1 + torch.rand_like(one_band_each(SMALL, device))
    originals.embeddings = torch.ones(7, 2, 2 * 202, device=device)
    widths, lengths = set(), set()
    for index in range(25):
        runner = runner_of(SMALL, "spec_augment", "spec_augment.probability=1", batch_index=index)
        batch = augmented(runner, originals, mel)
        assert torch.equal(batch.labels, originals.labels)
        for before, after, embeddings in zip(mel, batch.features, batch.embeddings, strict=True):
            bands, frames = ((before != after).all(dim=dim).nonzero().flatten() for dim in (1, 0))
            assert (torch.cat([bands.diff(), frames.diff()]) == 1).all()
            expected = before.clone()
            expected[bands] = expected[:, frames] = 10 ** before.log10().mean()
            torch.testing.assert_close(after, expected)
            silent = [n for n in range(2 * 202) if n // 2 in frames.tolist()]
            assert (embeddings == 0).all(dim=0).nonzero().flatten().tolist() == silent
            widths.add(len(bands))
            lengths.add(len(frames))
    assert (widths, lengths) == (set(range(17)), set(range(11)))


def test_strong_aug_does_all_three_in_three_steps_of_four_and_else_nothing():
    originals, mel, kinds = impulses(SMALL), one_band_each(SMALL), []
    for index in range(200):
        features = augmented(
            runner_of(SMALL, "strong_aug", "strong_aug.alpha=50", batch_index=index), originals, mel
        ).features
        mixed = ((features > 0.1) & (features < 0.9)).any()
        spliced = (features[..., 0] - features[..., -1]).abs().amax(dim=1).median() > 0
        masked = features[:, 7:].any()
        assert features.shape == mel.shape
        kinds.append((bool(mixed), bool(spliced), bool(masked)))
    assert set(kinds) == {(True,) * 3, (False,) * 3}
    assert kinds.count((True,) * 3) / len(kinds) == pytest.approx(0.75, abs=0.08)


@pytest.mark.parametrize(("bds", "seed"), list(product(["bds", "bi_bds"], [1, 3])))
def test_backgrounds_are_switched_first(bds, seed):
    scene, always = Scene(seed), "strong_aug.probability=1"
    mel = scene.host.mel(scene.batch.audio)
    switched = augmented(runner_of(scene.host, bds, SHORT), scene.batch, mel)
    assert not torch.equal(switched.features, mel)
    in_turn = augmented(
        runner_of(scene.host, "strong_aug", always), replace(switched, features=None), switched.features
    )
    together = augmented(runner_of(scene.host, f"strong_aug,{bds}", SHORT, always), scene.batch, mel)
    torch.testing.assert_close(
        (together.features, together.labels), (in_turn.features, in_turn.labels), atol=0, rtol=0
    )
