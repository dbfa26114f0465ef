"""Fixed stand-ins for the rest of a batch, for a scaler whose statistics span the batch."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

STATISTICS = ("least", "most", "mean", "variance")


def summarise(features: Tensor) -> dict[str, Any]:
    """All that a scaler takes from the bands of (clips, bands, frames), as plain values."""
    if not len(features):
        return {"n_clips": 0}
    dims = (0, 2)
    variance, mean = torch.var_mean(features, dims, correction=0)
    by_band = zip(STATISTICS, (features.amin(dims), features.amax(dims), mean, variance), strict=True)
    return {"n_clips": len(features)} | {name: values.tolist() for name, values in by_band}


def scaled_among(companions: Mapping[str, Any], normtype: str, by_band: bool, features: Tensor) -> Tensor:
    """Each clip of (clips, bands, frames) as the hosts would scale it in a batch with the `companions`."""
    dims, eps = (2,) if by_band else (1, 2), 1e-8
    least, most, mean, variance = (
        features.new_tensor(companions[name])[None, :, None] for name in STATISTICS
    )
    if normtype == "minmax":
        least = torch.minimum(features, least).amin(dims, keepdim=True)
        most = torch.maximum(features, most).amax(dims, keepdim=True)
        return (features - least) / (most - least + eps)

    n_clips = companions["n_clips"] + 1

    def pooled(own: Tensor, theirs: Tensor) -> Tensor:
        return theirs.mean(dims, keepdim=True).lerp(own.mean(dims, keepdim=True), 1 / n_clips)

    centre = pooled(features, mean)
    if normtype == "mean":
        return features - centre
    n_values = n_clips * math.prod(features.shape[dim] for dim in dims)
    spread = pooled((features - centre) ** 2, variance + (mean - centre) ** 2) * n_values / (n_values - 1)
    return (features - centre) / (spread.sqrt() + eps)
