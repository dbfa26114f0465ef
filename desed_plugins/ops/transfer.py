"""Moving drawn parameters to the data."""

import numpy as np
import torch
from torch import Tensor


def beside(data: Tensor, drawn: np.ndarray) -> Tensor:
    """`drawn` on the device of `data`. Drawing on the CPU gives every device the same numbers."""
    return torch.from_numpy(drawn).to(data.device, non_blocking=True)
