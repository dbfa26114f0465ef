"""What a plugin may know of the moment."""

from dataclasses import dataclass

import numpy as np

from desed_plugins.core.host import Host


@dataclass(frozen=True)
class Progress:
    epoch: int
    batch_index: int
    warmup_fraction: float
    """From 0 at the first step to 1 at the end of the warm-up."""
    ramp: float
    """The factor, up to 1, by which the host scales its own consistency loss."""


def warmup_fraction(step: int, n_steps: int) -> float:
    return min(1.0, step / n_steps) if n_steps else 1.0


@dataclass(frozen=True)
class Step:
    """One plugin's context for one training step."""

    host: Host
    progress: Progress
    rng: np.random.Generator
    """The plugin's own stream, derived from seed, plugin, rank, epoch and batch index."""
    views_follow: bool
    """Whether views or further features are made of the waveform, so that edits belong in `edit_audio`."""
