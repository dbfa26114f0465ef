"""Circular shifts that differ from clip to clip."""

import torch
from torch import Tensor


def roll_each(values: Tensor, shifts: Tensor, dim: int = -1) -> Tensor:
    """Roll each row of `values` (clips, ...) forward along `dim` by its own one of `shifts` (clips,)."""
    size = values.shape[dim]
    sources = (torch.arange(size, device=values.device) - shifts[:, None]) % size
    shape = [len(values)] + [1] * (values.ndim - 1)
    shape[dim] = size
    return values.gather(dim, sources.view(shape).expand_as(values))
