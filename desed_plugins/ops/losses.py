"""Consistency losses, as a mean for each clip so that views of any size can be averaged."""

from torch import Tensor


def squared_error(predicted: Tensor, target: Tensor) -> Tensor:
    """(clips,) mean squared error. Gradients flow through both sides."""
    return (predicted - target).square().flatten(1).mean(dim=1)


def hardened_squared_error(predicted: Tensor, target: Tensor, low: float, high: float) -> Tensor:
    """(clips,) mean squared error against 1 where `target` exceeds `high` and 0 where it is under `low`.

    Other entries add nothing but count towards the mean. The target carries no gradient.
    """
    active = target > high
    confident = active | (target < low)
    return squared_error(predicted * confident, active.to(predicted.dtype))
