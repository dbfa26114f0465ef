"""Training in several processes. They share each batch, so that it is the same experiment as in one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Sampler, Subset

from desed_plugins.builtin.datasets import GroupSampler, Item
from desed_plugins.errors import UserError
from desed_plugins.ops.processes import gathered

Collected = TypeVar("Collected")


@dataclass(frozen=True)
class Share:
    """One process's part of the work."""

    rank: int = 0
    n_processes: int = 1

    def batch_sizes(self, whole: Sequence[int]) -> list[int]:
        if any(size % self.n_processes for size in whole):
            raise UserError(
                f"{self.n_processes} processes share each batch, so they must divide each entry of "
                f"training.batch_size, {list(whole)}."
            )
        return [size // self.n_processes for size in whole]

    def batches(self, whole: GroupSampler, seed: int, epoch: Callable[[], int]) -> Sampler[list[int]]:
        return whole if self.n_processes == 1 else _SharedBatches(self, whole, seed, epoch)

    def clips(self, whole: ConcatDataset[Item]) -> Subset[Item]:
        """Adjacent ones, so that `gathered` restores their order."""
        if len(whole) < self.n_processes:
            raise UserError(f"{self.n_processes} processes cannot share {len(whole)} validation clips.")
        return Subset(whole, np.array_split(range(len(whole)), self.n_processes)[self.rank].tolist())

    def gathered(self, own: list[Collected]) -> list[Collected]:
        return [item for items in gathered(own) for item in items]


@dataclass
class _SharedBatches(Sampler[list[int]]):
    """All processes draw the same batch, and each takes every nth clip of each group."""

    share: Share
    whole: GroupSampler
    seed: int
    epoch: Callable[[], int]

    def __len__(self) -> int:
        return len(self.whole)

    def __iter__(self) -> Iterator[list[int]]:
        (state,) = np.random.SeedSequence([self.seed, self.epoch()]).generate_state(1)
        for batch in self.whole.drawn(torch.Generator().manual_seed(int(state))):
            yield batch[self.share.rank :: self.share.n_processes]
