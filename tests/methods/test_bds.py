import math
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import torch

from desed_plugins.core.batch import Supervision, lay_out
from desed_plugins.errors import UserError
from desed_plugins.ops.backgrounds import find_segments, switch_audio, switch_features, switch_map
from tests.support.toy import PAPER, ToyHost, batch_of, pipeline_of, random_activity, random_host, runner_of

SHORT = "bds.min_duration_s=0.2"


def runs(flags, at_least):
    found, start = [], 0
    for value, run in groupby(flags):
        length = len(list(run))
        if value and length >= at_least:
            found.append((start, length))
        start += length
    return found


class Scene:
    """A batch with known events, a student that is right about them, and some padding."""

    def __init__(self, seed, device="cpu", host=None):
        rng = np.random.default_rng(seed)
        self.host = host = host or random_host(seed)
        geometry = host.geometry
        self.activity = random_activity(host, rng, longest_share=0.2)
        host.scores = torch.where(self.activity > 0, 0.4, 0.39).to(device)
        # The student is wrong about the strong clips, whose labels must be used.
        host.scores[host.groups[0].rows] = 0
        n_clips = len(self.activity)
        self.audio = torch.from_numpy(rng.uniform(1, 2, (n_clips, geometry.n_samples))).float()
        self.audio[:, 0] = torch.arange(n_clips)
        self.background = self.activity.amax(1) == 0
        for clip in (0, n_clips - 1):
            n_frames = geometry.n_label_frames * 3 // 4
            self.audio[clip, n_frames * geometry.label_hop_length :] = 0
            self.background[clip, n_frames:] = False
        self.background = self.background.repeat_interleave(geometry.pooling, 1)
        self.batch = batch_of(host, self.audio, self.activity, device)

    def segments(self, rows, min_duration_s=0.2):
        geometry = self.host.geometry
        at_least = math.ceil(min_duration_s * geometry.sample_rate / geometry.hop_length - 1e-9)
        return [(row, *run) for row in rows for run in runs(self.background[row].tolist(), at_least)]

    def switched(self, *options, **when):
        """For each (clip, frame) of the mel, the (clip, frame) that it was taken from."""
        runner = runner_of(self.host, "bds", *options, **when)
        runner.prepare(self.batch)
        features = self.host.mel(self.batch.audio)
        features[:, 1] = torch.arange(features.shape[-1])
        return runner.edit_features(features)[:, :2].long().transpose(1, 2).cpu()

    def unswitched(self):
        n_frames = self.host.geometry.n_samples // self.host.geometry.hop_length + 1
        return torch.cartesian_prod(torch.arange(len(self.audio)), torch.arange(n_frames)).view(
            -1, n_frames, 2
        )

    def rows(self, real):
        return (self.batch.real == real).nonzero().flatten().tolist()


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("bidirectional", [False, True])
def test_each_segment_is_a_donor_cropped_or_tiled_and_nothing_else_changes(seed, bidirectional, device):
    scene = Scene(seed, device)
    if seed % 3 == 0:
        scene.batch.real[0] = True
    labels = scene.batch.labels.clone()
    origins, expected = scene.switched(SHORT, f"bds.bidirectional={bidirectional}"), scene.unswitched()

    for real in (False, True) if bidirectional else (False,):
        donors = {(row, start): length for row, start, length in scene.segments(scene.rows(not real))}
        for row, start, length in scene.segments(scene.rows(real)) if donors else ():
            donor_row, donor_start = donor = tuple(origins[row, start].tolist())
            for offset in range(length):
                expected[row, start + offset] = torch.tensor(
                    [donor_row, donor_start + offset % donors[donor]]
                )
    assert torch.equal(origins, expected)
    assert torch.equal(scene.batch.labels, labels)
    assert torch.equal(scene.batch.audio.cpu(), scene.audio)


@pytest.mark.parametrize("seed", range(12))
def test_before_views_the_same_switch_is_made_on_the_waveform(seed, device):
    scene = Scene(seed, device)
    origins = scene.switched(SHORT, "bds.bidirectional=true")
    runner_of(scene.host, "bi_bds,hard_mixup", SHORT, "bds.crossfade_s=0.002").prepare(scene.batch)

    geometry = scene.host.geometry
    n_frames, fade = geometry.n_samples // geometry.hop_length, round(0.002 * geometry.sample_rate)
    before, after = (
        audio[:, : n_frames * geometry.hop_length].view(len(audio), n_frames, -1)
        for audio in (scene.audio, scene.batch.audio.cpu())
    )
    taken = before[origins[:, :n_frames, 0], origins[:, :n_frames, 1]]
    kept = (origins == scene.unswitched()).all(-1)[:, :n_frames]
    assert torch.equal(after[..., fade:-fade], taken[..., fade:-fade])
    assert torch.equal(after[kept], before[kept])


def test_cross_fades_leave_no_step_in_the_waveform():
    t = torch.arange(40 * 256)
    audio = torch.stack([torch.cos(t / 200), -torch.cos(t / 330)])
    background = torch.zeros(2, 40, dtype=torch.bool)
    background[0, 5:35] = background[1, 10:14] = True
    first = torch.tensor([True, False])
    sources = switch_map(find_segments(background, 2), first, ~first, torch.zeros(2, 40))
    assert switch_audio(audio, sources, 256, 0).diff().abs().max() > 0.5
    assert switch_audio(audio, sources, 256, 128).diff().abs().max() < 0.03


def test_donors_are_drawn_uniformly_whatever_their_length():
    background = torch.zeros(3001, 30, dtype=torch.bool)
    background[:3000, :5] = background[3000, :3] = background[3000, 4:8] = background[3000, 9:] = True
    donor = torch.arange(3001) == 3000
    draws = torch.rand(3001, 30, generator=torch.Generator().manual_seed(0))
    starts = switch_map(find_segments(background, 3), ~donor, donor, draws)[:3000, 0] % 30
    assert starts.unique().tolist() == [0, 4, 9]
    assert starts.unique(return_counts=True)[1].tolist() == pytest.approx([1000] * 3, abs=80)


def test_without_a_donor_nothing_changes():
    background = torch.tensor([[True] * 8, [False] * 8])
    first, features = torch.tensor([True, False]), torch.rand(2, 3, 9)
    sources = switch_map(find_segments(background, 2), first, ~first, torch.rand(2, 8))
    assert torch.equal(switch_features(features, sources), features)


@pytest.mark.parametrize(("n_label_frames", "switches"), [(9, False), (10, True)])
def test_the_papers_shortest_segment_is_forty_input_frames(n_label_frames, switches):
    scene = Scene(0, host=ToyHost(PAPER, lay_out(zip(Supervision, [2, 0, 2], strict=True))))
    scene.batch.labels[:2] = 1
    scene.batch.labels[1, :, 20 : 20 + n_label_frames] = 0
    assert (scene.switched() != scene.unswitched()).any(-1).sum() == (40 if switches else 0)


@pytest.mark.parametrize(("epoch", "switches"), [(119, False), (120, True)])
def test_switching_starts_at_sixty_percent_of_the_epochs(epoch, switches):
    scene = Scene(1, host=replace(random_host(1), n_epochs=200))
    assert torch.equal(scene.switched(SHORT, epoch=epoch), scene.unswitched()) != switches


def test_with_the_released_codes_pool_real_clips_get_real_backgrounds_again():
    scene = Scene(1)
    origins = scene.switched(SHORT, "bds.bidirectional=true", "bds.pool_after_switch=true")
    real = scene.rows(True)
    assert set(origins[real, :, 0].unique().tolist()) <= set(real)
    assert not torch.equal(origins[real], scene.unswitched()[real])


@pytest.mark.parametrize("sizes", [[2, 0, 0], [0, 2, 2]])
def test_bds_says_which_groups_it_needs(sizes):
    with pytest.raises(UserError, match="bds needs strongly labelled clips"):
        pipeline_of("bds").setup(ToyHost(PAPER, lay_out(zip(Supervision, sizes, strict=True))))
