"""The global random streams, which belong to the host."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def stream_states() -> dict[str, Any]:
    """As values that a weights-only checkpoint can hold."""
    algorithm, keys, *position = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": (algorithm, np.asarray(keys).tolist(), *position),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
    }


def restore_streams(states: Mapping[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and torch.cuda.is_available():
        torch.cuda.set_rng_state(states["cuda"])


@contextmanager
def seeded_streams(seed: int) -> Iterator[None]:
    """All that the block draws follows from `seed`, and the streams go on afterwards as if it had not."""
    with borrowed_streams(seed):
        random.seed(seed)
        np.random.seed(seed)
        yield


@contextmanager
def borrowed_streams(torch_seed: int | None = None) -> Iterator[None]:
    """Whatever the block draws will be drawn again after it."""
    states = stream_states()
    if torch_seed is not None:
        torch.default_generator.manual_seed(torch_seed)
        if states["cuda"] is not None:
            torch.cuda.manual_seed(torch_seed)
    try:
        yield
    finally:
        restore_streams(states)
