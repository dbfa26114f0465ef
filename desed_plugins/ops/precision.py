"""Products in 16 bits, also on a CPU that has no instructions for them."""

from functools import cache

import torch
from torch import Tensor


@cache
def cpu_has_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def product_type(x: Tensor) -> torch.dtype:
    """What autocast asks for, if it is on."""
    device = x.device.type
    is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_on else x.dtype


def rounded(operand: Tensor, dtype: torch.dtype) -> Tensor:
    """`operand` as `dtype`, or as those values in float32 where torch's own emulation would be far slower.

    The hardware too multiplies rounded operands and sums in float32.
    """
    emulated = dtype.itemsize == 2 and operand.is_cpu and not (dtype == torch.bfloat16 and cpu_has_bf16())
    return operand.to(dtype).float() if emulated else operand.to(dtype)
