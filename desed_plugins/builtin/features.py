"""The baseline's front end, without torchaudio."""

import math

import torch
from torch import Tensor, nn

from desed_plugins.builtin.config import Features, Scaler
from desed_plugins.ops.spectra import magnitudes, mel_bands


class AmplitudeMel(nn.Module):
    """(clips, samples) to (clips, bands, frames)."""

    def __init__(self, feats: Features) -> None:
        super().__init__()
        self.hop_length = feats.hop_length
        # Checkpoints hold these two buffers under torchaudio's names.
        self.spectrogram, self.mel_scale = nn.Module(), nn.Module()
        self.spectrogram.register_buffer("window", torch.hamming_window(feats.n_window, periodic=False))
        self.mel_scale.register_buffer("fb", _triangular_filters(feats))

    def forward(self, audio: Tensor) -> Tensor:
        window, filters = self.get_buffer("spectrogram.window"), self.get_buffer("mel_scale.fb")
        return mel_bands(magnitudes(audio, window, self.hop_length), filters)


def decibels(amplitude: Tensor) -> Tensor:
    return (20 * amplitude.clamp(min=1e-5).log10()).clamp(-50, 80)


class ClipScaler(nn.Module):
    """Normalises each clip's log mel by its own statistics."""

    def __init__(self, scaler: Scaler) -> None:
        super().__init__()
        self.scaler = scaler

    def forward(self, features: Tensor) -> Tensor:
        dims, eps = self.scaler.dims, 1e-8
        if self.scaler.normtype == "minmax":
            least, most = features.amin(dims, keepdim=True), features.amax(dims, keepdim=True)
            low, high = self.scaler.minmax_range
            return (features - least) / (most - least + eps) * (high - low) + low
        centred = features - features.mean(dims, keepdim=True)
        return (
            centred if self.scaler.normtype == "mean" else centred / (features.std(dims, keepdim=True) + eps)
        )


def _triangular_filters(feats: Features) -> Tensor:
    """(FFT bins, bands) on the HTK mel scale, each peaking at 1."""
    lowest, highest = (2595 * math.log10(1 + hz / 700) for hz in (feats.f_min, feats.f_max))
    corners_hz = 700 * (10 ** (torch.linspace(lowest, highest, feats.n_mels + 2) / 2595) - 1)
    bins_hz = torch.linspace(0, feats.sample_rate // 2, feats.n_window // 2 + 1)[:, None]
    widths = corners_hz.diff()
    rising, falling = (bins_hz - corners_hz[:-2]) / widths[:-1], (corners_hz[2:] - bins_hz) / widths[1:]
    return torch.minimum(rising, falling).clamp(min=0)
