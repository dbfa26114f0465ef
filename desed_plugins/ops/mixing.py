"""Hard mixup: sums of waveforms."""

import numpy as np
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


def mix(audio: Tensor, sources: Tensor) -> Tensor:
    """The unscaled sums of the rows `sources` (clips, n) of `audio` (clips, samples)."""
    mixed = audio.index_select(0, sources[:, 0])
    for partners in sources.unbind(dim=1)[1:]:
        mixed += audio.index_select(0, partners)
    return mixed
