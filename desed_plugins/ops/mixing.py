"""Combining the clips of a group: sums, convex mixes and splices."""

import numpy as np
import torch
from torch import Tensor


def draw_sources(rng: np.random.Generator, n_clips: int, n_partners: int, allow_self: bool) -> np.ndarray:
    """(clips, 1 + partners) rows to add up: each clip, then its partners.

    Every clip is a partner equally often. Unless `allow_self`, a row holds different clips,
    so a small group gets fewer partners.
    """
    clips = np.arange(n_clips)
    if allow_self:
        return np.stack([clips, *(rng.permutation(n_clips) for _ in range(n_partners))], axis=1)
    circle = rng.permutation(n_clips)
    seats_away = np.arange(min(1 + n_partners, n_clips))
    return circle[(np.argsort(circle)[:, None] + seats_away) % n_clips]


def draw_partners(rng: np.random.Generator, n_clips: int) -> np.ndarray:
    """(clips,) another row for each clip, and each row once. A clip that is alone gets itself."""
    return draw_sources(rng, n_clips, n_partners=1, allow_self=False)[:, -1]


def mix(audio: Tensor, sources: Tensor) -> Tensor:
    """The unscaled sums of the rows `sources` (clips, n) of `audio` (clips, samples)."""
    mixed = audio.index_select(0, sources[:, 0])
    for partners in sources.unbind(dim=1)[1:]:
        mixed += audio.index_select(0, partners)
    return mixed


def blend(values: Tensor, partners: Tensor, share: float) -> Tensor:
    """`share` of each row of `values` (clips, ...), and the rest of its row in `partners` (clips,)."""
    return values.index_select(0, partners).lerp_(values, share)


def splice(values: Tensor, partners: Tensor, cuts: Tensor) -> Tensor:
    """Each row of `values` (clips, ..., time) until its time in `cuts` (clips,), and then its partner."""
    before_cut = torch.arange(values.shape[-1], device=values.device) < cuts.view(
        -1, *[1] * (values.ndim - 1)
    )
    return torch.where(before_cut, values, values.index_select(0, partners))
