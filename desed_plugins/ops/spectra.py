"""The two halves of a mel spectrogram."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from desed_plugins.ops.chunks import chunks_of

BANDS_AT_ONCE = 16


def magnitudes(audio: Tensor, window: Tensor, hop_length: int) -> Tensor:
    """(clips, samples) to (clips, bins, frames), with centred frames and mirrored ends."""
    n_window = len(window)
    parts = []
    for rows in chunks_of(audio, growth=n_window / hop_length):
        frames = pad(audio[rows], 2 * [n_window // 2], mode="reflect").unfold(-1, n_window, hop_length)
        # The complex `abs` guards against overflow, which costs several times as much on a CPU.
        squares = torch.view_as_real(torch.fft.rfft(frames * window)).square_()
        parts.append(torch.add(*squares.unbind(-1)).sqrt_())
    return torch.cat(parts).mT


def mel_bands(spectrum: Tensor, filters: Tensor) -> Tensor:
    """(clips, bins, frames) through (bins, bands) filters. A CPU skips the bins that a band does not have."""
    if not spectrum.is_cpu:
        return (spectrum.mT @ filters).mT
    by_frame, parts = spectrum.mT.flatten(0, 1), []
    for neighbours in filters.split(BANDS_AT_ONCE, dim=1):
        used = neighbours.any(dim=1).nonzero().flatten().tolist() or [0]
        bins = slice(used[0], used[-1] + 1)
        parts.append(by_frame[:, bins] @ neighbours[bins])
    return torch.cat(parts, dim=1).unflatten(0, (len(spectrum), -1)).mT
