"""Pitch shifting by a phase-locked vocoder that treats all clips and frames at once."""

import math
from functools import lru_cache, reduce

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

FRAME_S = 0.048
MAX_ERROR_CENTS = 2
# The window spreads a sinusoid over two bins either side; they must turn with their peak.
MAIN_LOBE_BINS = 2


def shift_pitch(audio: Tensor, semitones: float, sample_rate: int) -> Tensor:
    """Scale every frequency of `audio` (clips, samples), formants too, keeping length and timing.

    Each frame is resampled by synthesising it at another FFT size than it was analysed at. Its partials
    are then turned in phase so that they continue those of the frame before. Frames overlap by half.
    """
    n_in, n_out = _fft_sizes(semitones, round(FRAME_S * sample_rate))
    hop = n_out // 2
    frames = functional.pad(audio, (n_in // 2, n_in // 2 + hop + 1)).unfold(-1, n_in, hop)
    spectrum = torch.fft.rfft(frames * _window(n_in, audio.device), norm="forward")[..., : hop + 1]

    angle = _phase_corrections(spectrum, hop / n_in, n_in / n_out)
    frames = torch.fft.irfft(spectrum * torch.complex(angle.cos(), angle.sin()), n=n_out, norm="forward")
    frames *= _window(n_out, audio.device)
    # Not `torch.istft`, which waits for the GPU to check its window.
    return (frames[:, :-1, hop:] + frames[:, 1:, :hop]).flatten(1)[:, : audio.shape[-1]]


@lru_cache
def _fft_sizes(semitones: float, near: int) -> tuple[int, int]:
    """Analysis and synthesis sizes in the right ratio. Sizes with large prime factors are slow."""
    ratio = 2 ** (semitones / 12)

    def cost(sizes: tuple[int, int]) -> tuple[float, int, int]:
        error_cents = 1200 * abs(math.log2(sizes[0] / sizes[1] / ratio))
        n_slow = sum(size != next_fast_len(size) for size in sizes)
        return max(error_cents, MAX_ERROR_CENTS), n_slow, abs(sizes[1] - near)

    return min(((round(2 * hop * ratio), 2 * hop) for hop in range(near // 3, near * 2 // 3)), key=cost)


def _window(length: int, device: torch.device) -> Tensor:
    return torch.hann_window(length, device=device).sqrt()


def _phase_corrections(spectrum: Tensor, cycles_per_bin: float, ratio: float) -> Tensor:
    """Radians by which to turn each bin of (clips, frames, bins) for frequencies `ratio` times as high."""
    real, imaginary = spectrum.real.contiguous(), spectrum.imag.contiguous()
    peak = _strongest_neighbours(torch.addcmul(real * real, imaginary, imaginary))

    phase = torch.atan2(imaginary, real).div_(math.tau)
    advance = phase.diff(dim=1, prepend=phase[:, :1])
    # Phases give the cycles of a hop up to a whole number; the bin's own frequency supplies that.
    nominal = torch.arange(spectrum.shape[-1], device=spectrum.device) * cycles_per_bin
    extra_cycles = (nominal - advance).round_().add_(advance).mul_(ratio - 1).frac_()
    return _sum_along_tracks(extra_cycles.gather(-1, peak), peak).mul_(math.tau)


def _strongest_neighbours(power: Tensor) -> Tensor:
    """For each bin, the index of the strongest within a main lobe."""
    n_bins = power.shape[-1]
    index_bits = (1 << n_bins.bit_length()) - 1
    # Positive floats order as their bits do, so the index can ride in the lowest ones. On a CPU this is
    # several times faster than pooling with indices.
    bins = torch.arange(n_bins, dtype=torch.int32, device=power.device)
    keyed = functional.pad(power.float().view(torch.int32) & ~index_bits | bins, (MAIN_LOBE_BINS,) * 2)
    neighbours = (keyed[..., offset : offset + n_bins] for offset in range(2 * MAIN_LOBE_BINS + 1))
    return (reduce(torch.maximum, neighbours) & index_bits).long()


def _sum_along_tracks(values: Tensor, parent: Tensor) -> Tensor:
    """In place, values[t, k] += values[t - 1, parent[t, k]] from the first frame on, by halving."""
    n_frames = values.shape[1]
    if n_frames > 1:
        even, odd, later_even = slice(0, n_frames - 1, 2), slice(1, None, 2), slice(2, None, 2)
        values[:, odd] += values[:, even].gather(-1, parent[:, odd])
        _sum_along_tracks(values[:, odd], parent[:, even].gather(-1, parent[:, odd]))
        values[:, later_even] += values[:, 1:-1:2].gather(-1, parent[:, later_even])
    return values
