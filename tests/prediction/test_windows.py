"""Recordings of any length and format, in windows."""

import tracemalloc

import numpy as np
import pytest
import soundfile
import torch

from desed_plugins.core.batch import Geometry
from desed_plugins.data.audio import read_blocks, read_mono
from desed_plugins.inference.timeline import N_COLUMNS, Timeline
from desed_plugins.inference.windows import windows
from desed_plugins.ops.companions import scaled_among, summarise

GEOMETRY = Geometry(sample_rate=100, n_samples=1000, hop_length=4, pooling=4, n_mels=1)


@pytest.mark.parametrize("seed", range(60))
def test_windows_tile_the_recording_with_its_own_samples(seed):
    rng, hop = np.random.default_rng(seed), GEOMETRY.label_hop_length
    n_samples = int(rng.choice([1, 999, 1000, 1015, 1016, 1780, *rng.integers(1, 9000, 6)]))
    overlap, samples = rng.choice([0, 0.25, 0.5, 0.95]), np.arange(1, n_samples + 1, dtype=np.float32)
    found = list(windows(np.split(samples, np.sort(rng.integers(0, n_samples, 5))), GEOMETRY, overlap))

    assert [it.is_last for it in found] == [False] * (len(found) - 1) + [True]
    assert (len(found) == 1) == (n_samples < GEOMETRY.n_samples + hop)
    onsets = np.concatenate([it.times_s[:-1] for it in found]) * GEOMETRY.sample_rate
    np.testing.assert_allclose(onsets, np.arange(len(onsets)) * hop)
    np.testing.assert_allclose(np.concatenate([it.audio[::hop][it.kept] for it in found]), onsets + 1)
    assert -1e-9 <= n_samples - found[-1].times_s[-1] * GEOMETRY.sample_rate < 2 * hop
    assert all(len(it.audio) == 1000 and (it.audio.all() or n_samples < 1000) for it in found)
    assert all(it.kept.start >= int(overlap * 62 / 2) - 1 for it in found[1:])


@pytest.mark.parametrize(
    ("name", "rate", "n_channels"),
    [
        ("a.wav", 16000, 1),
        ("a.flac", 44100, 2),
        ("a.ogg", 48000, 2),
        ("a.mp3", 44100, 1),
        ("a.aiff", 8000, 1),
    ],
)
def test_blocks_equal_the_whole_file(name, rate, n_channels, tmp_path, monkeypatch):
    monkeypatch.setattr("desed_plugins.data.audio.BLOCK_FRAMES", rate // 4)
    soundfile.write(
        tmp_path / name, np.random.default_rng(0).uniform(-0.3, 0.3, (2 * rate, n_channels)), rate
    )
    blocks = list(read_blocks(tmp_path / name, 16000))
    assert len(blocks) > 5
    np.testing.assert_allclose(np.concatenate(blocks), read_mono(tmp_path / name, 16000), atol=1e-6)


def test_memory_does_not_grow_with_the_recording(tmp_path):
    def peak_bytes(minutes):
        soundfile.write(tmp_path / "long.wav", np.zeros(minutes * 60 * 8000, np.int16), 8000)
        tracemalloc.start()
        for _ in windows(
            read_blocks(tmp_path / "long.wav", 16000), Geometry(16000, 160000, 256, 4, 128), 0.25
        ):
            pass
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(20) < 1.2 * peak_bytes(3)


@pytest.mark.parametrize("n_frames", [7, 20 * N_COLUMNS])
def test_a_timeline_keeps_one_loud_frame_in_its_place(n_frames):
    frames, times_s = np.zeros((1, n_frames)), np.arange(n_frames + 1.0)
    frames[0, n_frames // 2] = 1
    timeline = Timeline(1, n_frames)
    for part in np.array_split(np.arange(n_frames), 3):
        timeline.add(times_s[part[0] : part[-1] + 2], frames[:, part])
    loud = np.flatnonzero(timeline._peaks) * n_frames / N_COLUMNS
    assert len(loud) == pytest.approx(max(1, N_COLUMNS / n_frames), abs=2)
    assert loud.mean() == pytest.approx(n_frames // 2 + 0.5, abs=n_frames / N_COLUMNS)


@pytest.mark.parametrize("normtype", ["minmax", "mean", "standard"])
@pytest.mark.parametrize("dims", [(0, 2), (0, 1, 2)])
def test_companions_scale_a_clip_as_their_batch_would(normtype, dims):
    generator = torch.Generator().manual_seed(0)
    clips = torch.randn(7, 5, 11, generator=generator) + 3 * torch.randn(7, 5, 1, generator=generator)
    scaled = scaled_among(summarise(clips[:4]), normtype, 1 not in dims, clips[4:])
    for row in range(3):
        batch = clips[[0, 1, 2, 3, 4 + row]]
        least, centred = batch.amin(dims, keepdim=True), batch - batch.mean(dims, keepdim=True)
        expected = {
            "minmax": (batch - least) / (batch.amax(dims, keepdim=True) - least),
            "mean": centred,
            "standard": centred / batch.std(dims, keepdim=True),
        }
        torch.testing.assert_close(scaled[row], expected[normtype][-1])
