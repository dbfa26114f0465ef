"""Working through a batch in parts, so that a CPU's temporaries stay in its cache."""

import torch
from torch import Tensor

ELEMENTS_PER_THREAD = 2**18


def chunks_of(batch: Tensor, growth: float = 1) -> list[slice]:
    """Rows of `batch`, for temporaries that are `growth` times as large. On a GPU, all at once."""
    fitting = int(ELEMENTS_PER_THREAD * torch.get_num_threads() / growth / batch.shape[1:].numel())
    step = max(1, fitting if batch.is_cpu else len(batch))
    return [slice(start, start + step) for start in range(0, len(batch), step)]
