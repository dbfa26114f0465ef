import numpy as np
import pytest
import torch

from desed_plugins.ops.pitch import _sum_along_tracks, shift_pitch

SEMITONES = [-4.5, -2.5, -1, -0.5, 0.5, 1.5, 2.5, 4.5]


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("semitones", SEMITONES)
def test_tones_move_to_within_five_cents_and_keep_their_level(semitones, rate, device):
    hz = torch.tensor([110.0, 440.0, 1234.5, 2900.0], dtype=torch.float64)
    tones = torch.sin(2 * torch.pi * hz[:, None] * torch.arange(2 * rate) / rate).float()
    shifted = shift_pitch(tones.to(device), semitones, rate).cpu()

    assert shifted.shape == tones.shape
    found_hz = torch.fft.rfft(shifted * torch.hann_window(2 * rate), n=40 * rate).abs().argmax(1) / 40
    assert (1200 * torch.log2(found_hz / hz) - 100 * semitones).abs().max() < 5
    assert shifted.std(1).tolist() == pytest.approx(tones.std(1).tolist(), rel=0.02)


@pytest.mark.parametrize("semitones", SEMITONES)
def test_clicks_stay_within_one_output_frame(semitones, device):
    at = torch.from_numpy(np.random.default_rng(0).integers(0, 160000, 8))
    clicks = torch.zeros(8, 160000).scatter(1, at[:, None], 1)
    shifted = shift_pitch(clicks.to(device), semitones, 16000).cpu().abs()
    audible = shifted > 0.01 * shifted.amax(1, keepdim=True)
    assert audible.any(1).all()
    assert ((torch.arange(160000) - at[:, None]).abs()[audible] < 1024).all()


@pytest.mark.parametrize("n_samples", [1, 383, 384, 385, 16001])
def test_no_shift_gives_the_audio_back(n_samples):
    audio = torch.randn(2, n_samples)
    torch.testing.assert_close(shift_pitch(audio, 0, 16000), audio, atol=1e-5, rtol=0)


def test_silence_stays_silent():
    assert not shift_pitch(torch.zeros(2, 16000), 2, 16000).any()


@pytest.mark.parametrize("n_frames", [1, 2, 3, 8, 21])
def test_the_sum_along_tracks_equals_a_loop_over_frames(n_frames):
    generator = torch.Generator().manual_seed(n_frames)
    values = torch.rand(2, n_frames, 6, generator=generator)
    parent = torch.randint(6, values.shape, generator=generator)
    expected = values.clone()
    for t in range(1, n_frames):
        expected[:, t] += expected[:, t - 1].gather(1, parent[:, t])
    torch.testing.assert_close(_sum_along_tracks(values, parent), expected)
