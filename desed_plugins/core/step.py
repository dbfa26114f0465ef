"""What a plugin may know of the host and of the moment."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor, nn

from desed_plugins.core.batch import Geometry, Group


class Host(Protocol):
    """A training script, as its adapter presents it."""

    geometry: Geometry
    groups: tuple[Group, ...]
    n_epochs: int
    seed: int
    rank: int
    student: nn.Module
    teacher: nn.Module

    def mel(self, audio: Tensor) -> Tensor:
        """(clips, samples) to the host's (clips, mel bands, input frames) amplitude mel."""

    def frame_scores(self, features: Tensor, dropout_seed: int | None = None) -> Tensor:
        """The student's (clips, classes, label frames) scores for an amplitude mel.

        The pass has no gradient and leaves no trace. It runs in eval mode, with dropout on if given a seed.
        """


@dataclass(frozen=True)
class Progress:
    epoch: int
    batch_index: int
    warmup_fraction: float
    """From 0 at the first step to 1 at the end of the warm-up."""
    ramp: float
    """The factor, up to 1, by which the host scales its own consistency loss."""


@dataclass(frozen=True)
class Step:
    """One plugin's context for one training step."""

    host: Host
    progress: Progress
    rng: np.random.Generator
    """The plugin's own stream, derived from seed, plugin, rank, epoch and batch index."""
    views_follow: bool
    """Whether any plugin makes views, so that an edit which they should share belongs in `edit_audio`."""
