"""Masking stretches of time, and masking or scaling mel bands."""

import numpy as np
import torch
from torch import Tensor

# Where the hosts clamp a mel before they take its logarithm.
LEAST_AMPLITUDE = 1e-5


def mask_time(audio: Tensor, starts: Tensor, length: int) -> Tensor:
    """Zero `length` samples of `audio` (clips, samples) from each of `starts` (clips, intervals)."""
    samples = starts[..., None] + torch.arange(length, device=audio.device)
    return audio.scatter(1, samples.flatten(1), 0.0)


def draw_stretches(
    rng: np.random.Generator, n_clips: int, size: int, n_masks: int, longest: int
) -> np.ndarray:
    """(clips, size) True on `n_masks` stretches of each clip, of 0 to `longest` entries. They may overlap."""
    lengths = rng.integers(0, min(longest, size), (n_clips, n_masks, 1), endpoint=True)
    offsets = np.arange(size) - rng.integers(0, size - lengths, endpoint=True)
    return np.any((offsets >= 0) & (offsets < lengths), axis=1)


def mask_with_mean(features: Tensor, bands: Tensor, frames: Tensor) -> Tensor:
    """Set `bands` (clips, bands) and `frames` (clips, frames) of an amplitude mel to the clip's dB mean."""
    mean = features.clamp(min=LEAST_AMPLITUDE).log_().mean(dim=(1, 2), keepdim=True).exp().to(features.dtype)
    return torch.where(bands[:, :, None] | frames[:, None, :], mean, features)


def scale_bands(features: Tensor, gains: Tensor) -> Tensor:
    """Multiply an amplitude mel (clips, bands, frames) by `gains` (clips, bands)."""
    return features * gains[..., None].to(features.dtype)


def draw_band_mask(rng: np.random.Generator, n_clips: int, n_mels: int, width: int) -> np.ndarray:
    """(clips, bands) gains that are 0 on `width` adjacent bands of each clip, and 1 elsewhere."""
    offsets = np.arange(n_mels) - rng.integers(0, n_mels - width, size=(n_clips, 1), endpoint=True)
    return ((offsets < 0) | (offsets >= width)).astype(np.float32)


def draw_step_filter(
    rng: np.random.Generator,
    n_clips: int,
    n_mels: int,
    steps: tuple[int, int] = (2, 4),
    gain_db: tuple[float, float] = (-7.5, 6.0),
) -> np.ndarray:
    """(clips, bands) amplitude gains of FilterAugment: a few flat steps, drawn for each clip."""
    n_edges = rng.integers(*steps, size=(n_clips, 1), endpoint=True) - 1
    is_edge = rng.permuted(np.arange(n_mels - 1) < n_edges, axis=1)
    step_of_band = np.pad(is_edge.cumsum(axis=1), ((0, 0), (1, 0)))
    step_db = rng.uniform(*gain_db, size=(n_clips, steps[1]))
    return (10 ** (np.take_along_axis(step_db, step_of_band, axis=1) / 20)).astype(np.float32)
