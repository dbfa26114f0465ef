"""Dropout masks of one bit an element."""

import math

import numpy as np
import torch
from torch import Tensor

PROBABILITY_BITS = 24
"""As many as a float32 has."""


def draw_bits(n_rows: int, n_columns: int, probability: float) -> Tensor:
    """Packed (rows, bytes) bits, each 1 with `probability`. They follow torch's global seed."""
    source = np.random.SFC64(int(torch.randint(2**63 - 1, ())))
    shape = (n_rows, math.ceil(n_columns / 64))
    bits = np.zeros(shape, np.uint64)
    # With a fair bit, OR takes a probability q to (1 + q) / 2 and AND to q / 2. That spells out any
    # probability from its last binary digit to its first, and a half takes a single draw.
    numerator = min(int(probability * 2**PROBABILITY_BITS), 2**PROBABILITY_BITS - 1)
    for digit in reversed(f"{numerator:0{PROBABILITY_BITS}b}".rstrip("0")):
        (np.bitwise_or if digit == "1" else np.bitwise_and)(bits, source.random_raw(shape), out=bits)
    return torch.from_numpy(bits.view(np.uint8))


def unpacked(bits: Tensor, shape: torch.Size) -> Tensor:
    """Zeros and ones of `shape`, whose first axis is the rows."""
    return torch.from_numpy(np.unpackbits(bits.numpy(), axis=1, count=shape[1:].numel())).view(shape)
