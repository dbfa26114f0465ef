"""Hard mixup and the warps, against their definitions."""

from collections import Counter

import numpy as np
import pytest
import torch

from desed_plugins.core.batch import Group, Supervision, lay_out
from desed_plugins.core.views import TargetMap, View
from desed_plugins.errors import UserError
from desed_plugins.ops.mixing import draw_sources
from desed_plugins.plugins import warps
from tests.support.toy import PAPER, ToyHost, batch_of, pipeline_of, random_activity, random_host, runner_of

ALL_WARPS = ["time_shift", "time_mask", "pitch_shift", "frequency_mask", "filter_augment"]
# An octave or more apart, so that a shifted tone is still nearest to its own class.
TONES_HZ = [250, 600, 1400, 3000]


def warped(method, audio, magnitude, geometry=PAPER, seed=0, **options):
    view = View(Group(Supervision.STRONG, 0, len(audio)), audio, TargetMap())
    return getattr(warps, method)(
        view, warps.Draw(magnitude, np.random.default_rng(seed), geometry, **options)
    )


def tones(activity, geometry, rng):
    """Audio in which each class is a tone. Each clip has its own pitch, so that sums cannot cancel."""
    t = torch.arange(geometry.n_samples) / geometry.sample_rate
    gates = torch.zeros(*activity.shape[:2], geometry.n_samples)
    held = activity.repeat_interleave(geometry.label_hop_length, -1)
    gates[..., : held.shape[-1]] = torch.nn.functional.avg_pool1d(held, 65, 1, 32)
    hz = torch.tensor(TONES_HZ[: activity.shape[1]]) * torch.tensor(
        rng.uniform(0.95, 1.05, activity.shape[:2])
    )
    levels = 2.0 ** (torch.arange(len(activity)) % 4)
    return (gates * torch.sin(2 * torch.pi * hz[..., None] * t)).sum(1).float() * levels[:, None]


def heard(audio, geometry, n_classes):
    """Which tones sound in each label frame, by filtering."""
    hz = torch.fft.rfftfreq(2 * geometry.n_samples, 1 / geometry.sample_rate)
    bands = torch.stack([torch.exp(-((torch.log2(hz / tone) / 0.45) ** 4)) for tone in TONES_HZ[:n_classes]])
    filtered = torch.fft.irfft(torch.fft.rfft(audio, 2 * geometry.n_samples)[:, None] * bands)
    frames = filtered[..., : geometry.n_label_frames * geometry.label_hop_length].unflatten(
        -1, (geometry.n_label_frames, -1)
    )
    return frames.abs().amax(-1) > 0.3


def near_an_edge(labels, reach):
    edges = (labels != labels.roll(1, -1)).float()
    edges[..., 0] = edges[..., -1] = 1
    return torch.nn.functional.max_pool1d(edges, 2 * reach + 1, 1, reach).bool()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("plugin", "methods"),
    [
        ("hard_mixup", None),
        *(("random_warp", name) for name in ALL_WARPS),
        ("random_warp", "time_shift,pitch_shift"),
    ],
)
def test_labels_follow_the_audio_through_every_view(plugin, methods, seed, device):
    host, rng = random_host(seed), np.random.default_rng(seed)
    geometry, activity = host.geometry, random_activity(host, rng)
    batch = batch_of(host, tones(activity, geometry, rng), activity, device)
    options = [f"random_warp.methods={methods}", "random_warp.max_chained=2"] if methods else []
    stacked = runner_of(host, plugin, *options).prepare(batch).batch

    assert [group.size for group in stacked.groups] == [2 * group.size for group in host.groups]
    audio, labels = stacked.audio.cpu(), stacked.labels.cpu().bool()
    sounding = heard(audio, geometry, host.n_classes)
    reach = 1 + round(0.05 * geometry.sample_rate / geometry.label_hop_length)
    for group in stacked.groups:
        said, real = labels[group.rows], sounding[group.rows]
        if group.supervision is Supervision.STRONG:
            wrong = (said != real) & ~near_an_edge(said, reach).any(1, keepdim=True)
            if methods == "time_mask":
                wrong &= ~near_an_edge(real, reach).any(1, keepdim=True) & real
            assert wrong.float().mean() < 0.002
        elif group.supervision is Supervision.WEAK:
            lasting = real.float().mean(-1) > 0.09
            assert not said[..., 1:].any()
            assert (said[..., 0] | ~lasting).all()
            assert (real.any(-1) | ~said[..., 0]).all()
        else:
            assert not said.any()


@pytest.mark.parametrize("seed", range(20))
def test_hard_mixup_adds_other_clips_of_the_group_unscaled_and_ors_their_labels(seed, device):
    host = random_host(seed)
    activity = random_activity(host, np.random.default_rng(seed))
    # Each clip is an impulse at its own row number, so a mix shows its sources.
    batch = batch_of(host, torch.eye(len(activity), host.geometry.n_samples), activity, device)
    stacked = runner_of(host, "hard_mixup").prepare(batch).batch

    for group, enlarged in zip(host.groups, stacked.groups, strict=True):
        counts = set()
        for n in range(group.size):
            row = enlarged.start + group.size + n
            sources = stacked.audio[row].nonzero().flatten().tolist()
            assert stacked.audio[row, sources].tolist() == [1.0] * len(sources)
            assert group.start + n in sources
            assert set(sources) <= set(range(group.start, group.start + group.size))
            assert torch.equal(stacked.labels[row], (batch.labels[sources].sum(0) > 0).float())
            counts.add(len(sources))
        assert counts in ([{1}] if group.size == 1 else [{2}, {3}])


def test_hard_mixup_takes_one_or_two_partners_evenly():
    host = ToyHost(PAPER, lay_out([(Supervision.STRONG, 4)]))
    batch = batch_of(host, torch.eye(4), torch.zeros(4, 1, 1))
    mixes = [runner_of(host, "hard_mixup", batch_index=n).prepare(batch).batch.audio[4] for n in range(300)]
    assert Counter(int(mix.sum()) for mix in mixes)[2] == pytest.approx(150, abs=30)
    assert torch.stack(mixes).mean(0).tolist() == pytest.approx([1, 0.5, 0.5, 0.5], abs=0.1)


def test_a_clip_meets_itself_only_when_allowed():
    sources = np.concatenate(
        [draw_sources(np.random.default_rng(n), 4, 1, allow_self=True) for n in range(200)]
    )
    assert (sources[:, 0] == sources[:, 1]).mean() == pytest.approx(0.25, abs=0.06)


def test_hard_mixup_says_what_it_needs():
    host = ToyHost(PAPER, lay_out(zip(Supervision, [1, 1, 0], strict=True)))
    with pytest.raises(UserError, match="hard_mixup needs a group of at least 2"):
        pipeline_of("hard_mixup").setup(host)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("magnitude", [1, 4, 9])
def test_time_shift_is_d_seconds_forward_in_ten(magnitude, seed):
    geometry = random_host(seed).geometry if seed else PAPER
    audio, labels = torch.rand(2, geometry.n_samples), torch.rand(2, 3, geometry.n_label_frames)
    view = warped("time_shift", audio, magnitude, geometry)

    samples = round(magnitude / 10 * geometry.n_samples)
    frames = round(samples / (geometry.hop_length * geometry.pooling))
    assert torch.equal(view.audio, torch.cat([audio[:, -samples:], audio[:, :-samples]], 1))
    assert torch.equal(
        view.target_map.frames(labels), torch.cat([labels[..., -frames:], labels[..., :-frames]], 2)
    )


@pytest.mark.parametrize("magnitude", [1, 5])
def test_time_mask_zeroes_5d_intervals_of_a_tenth_of_a_second(magnitude):
    audio = torch.ones(60, PAPER.n_samples)
    masked = warped("time_mask", audio, magnitude).audio.numpy()

    assert audio.all()
    assert set(np.unique(masked)) == {0, 1}
    assert len({clip.tobytes() for clip in masked}) == len(masked)
    for clip in masked:
        lengths = np.diff(np.flatnonzero(np.diff(clip, prepend=1, append=1)))[::2]
        assert len(lengths) <= 5 * magnitude
        assert lengths.min() >= 1600
    # Independent intervals that each cover 1% of the clip, and may overlap.
    assert masked.mean() == pytest.approx(0.99 ** (5 * magnitude), abs=0.005)


@pytest.mark.parametrize("magnitude", [1, 5])
def test_frequency_mask_zeroes_2d_adjacent_bands_of_each_clip(magnitude):
    (edit,) = warped("frequency_mask", torch.zeros(2000, 1), magnitude).feature_edits
    gains = edit(torch.ones(2000, PAPER.n_mels, 2))[..., 0]
    firsts = gains.argmin(1)
    for first, clip in zip(firsts[:50], gains, strict=False):
        assert clip.tolist() == [float(not first <= band < first + 2 * magnitude) for band in range(128)]
    assert (firsts.min(), firsts.max()) == (0, PAPER.n_mels - 2 * magnitude)


def test_filter_augment_has_two_to_four_steps_within_its_gains():
    (edit,) = warped("filter_augment", torch.zeros(600, 1), 3).feature_edits
    gains_db = 20 * edit(torch.ones(600, PAPER.n_mels, 2))[..., 0].log10()
    steps = Counter(len(clip.unique_consecutive()) for clip in gains_db)
    assert steps == pytest.approx({2: 200, 3: 200, 4: 200}, abs=45)
    assert [gains_db.min(), gains_db.max()] == pytest.approx([-7.5, 6], abs=0.05)


@pytest.mark.parametrize(("probability", "expected"), [(0.5, 0.5), (0.31, 0.31)])
def test_pitch_shift_is_half_a_semitone_a_step_with_the_given_odds(probability, expected, monkeypatch):
    asked = []
    monkeypatch.setattr(warps, "shift_pitch", lambda audio, semitones, rate: asked.append(semitones) or audio)
    for seed in range(600):
        warped("pitch_shift", torch.zeros(1, 1), 3, seed=seed, pitch_up_probability=probability)
    assert set(asked) == {-1.5, 1.5}
    assert np.mean(np.array(asked) > 0) == pytest.approx(expected, abs=0.06)


def test_each_group_draws_its_own_magnitude_from_one_to_d_max():
    host = random_host(0)
    activity = random_activity(host, np.random.default_rng(0))
    audio = torch.zeros(len(activity), host.geometry.n_samples).index_fill(1, torch.tensor(0), 1)
    drawn = []
    for index in range(60):
        runner = runner_of(host, "random_warp", "random_warp.methods=time_shift", batch_index=index)
        stacked = runner.prepare(batch_of(host, audio, activity)).batch
        shifts = [
            stacked.audio[group.rows][-1].argmax() / host.geometry.n_samples for group in stacked.groups
        ]
        drawn.append([round(10 * float(shift)) for shift in shifts])
    assert set(np.ravel(drawn)) == {1, 2, 3, 4, 5}
    assert any(len(set(step)) > 1 for step in drawn)


def test_feature_warps_touch_only_the_views():
    host = random_host(1)
    activity = random_activity(host, np.random.default_rng(0))
    runner = runner_of(host, "random_warp", "random_warp.methods=frequency_mask")
    stacked = runner.prepare(
        batch_of(host, torch.rand(len(activity), host.geometry.n_samples), activity)
    ).batch
    features = runner.edit_features(torch.ones(len(stacked.audio), host.geometry.n_mels, 5))
    expected = [is_view for group in host.groups for is_view in (False, True) for _ in range(group.size)]
    assert (features == 0).flatten(1).any(1).tolist() == expected


def test_another_package_can_add_a_warp(install_probes):
    install_probes()
    host = random_host(2)
    activity = random_activity(host, np.random.default_rng(0))
    batch = batch_of(host, torch.rand(len(activity), host.geometry.n_samples), activity)
    stacked = runner_of(host, "random_warp", "random_warp.methods=reverse").prepare(batch).batch
    n = host.groups[0].size
    assert torch.equal(stacked.audio[n : 2 * n], batch.audio[:n].flip(-1))
    assert torch.equal(stacked.labels[n : 2 * n], batch.labels[:n].flip(-1))
