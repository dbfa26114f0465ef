"""Fixed stand-ins for the rest of a batch, for a scaler whose statistics span the batch."""

import torch
from torch import Tensor


def summarise(features: Tensor) -> dict[str, int | list[float]]:
    """All that a scaler takes from the bands of (clips, bands, frames), as plain values."""
    if not len(features):
        return {"n_clips": 0}
    dims = (0, 2)
    variance, mean = torch.var_mean(features, dims, correction=0)
    by_band = {"least": features.amin(dims), "most": features.amax(dims), "mean": mean, "variance": variance}
    return {"n_clips": len(features)} | {name: values.tolist() for name, values in by_band.items()}
