"""Which layers of a convolutional stack compute what the fused operations do."""

from enum import IntEnum
from typing import Any

from torch import nn

from desed_plugins.hosts.stand_ins.stock import version_of
from desed_plugins.ops.dynamic_convolution import FrequencyDynamicConv
from desed_plugins.ops.fused.block import Activation
from desed_plugins.ops.gate import Gate

LIBRARIES = ("torch.nn.modules.", "torchaudio.transforms.", "desed_plugins.ops.")
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Place(IntEnum):
    """A block has any of these, in this order."""

    CONVOLUTION = 0
    NORMALISATION = 1
    ACTIVATION = 2
    DROPOUT = 3
    POOLING = 4


def is_unchanged(module: nn.Module) -> bool:
    """Whether its class is a library's or a host's as it ships, and runs its own `forward`."""
    kind = type(module)
    return "forward" not in vars(module) and (kind.__module__.startswith(LIBRARIES) or bool(_stock(module)))


def place_in_block(layer: Any) -> Place | None:
    """None for a layer that must be called."""
    if not _may_be_skipped(layer):
        return None
    kind = type(layer)
    if (kind is nn.Conv2d and layer.padding_mode == "zeros") or _mixes_by_band(layer):
        return Place.CONVOLUTION
    if kind is nn.BatchNorm2d and layer.affine and layer.track_running_stats:
        return Place.NORMALISATION
    if activation_of(layer):
        return Place.ACTIVATION
    if kind is nn.Dropout and layer.p < 1:
        return Place.DROPOUT
    if kind is nn.AvgPool2d and pair(layer.stride) == pair(layer.kernel_size):
        whole_windows = pair(layer.padding) == (0, 0) and not (layer.ceil_mode or layer.divisor_override)
        return Place.POOLING if whole_windows else None
    return None


def activation_of(layer: Any) -> Activation | None:
    if type(layer) in (nn.ReLU, nn.LeakyReLU):
        return Activation("relu", getattr(layer, "negative_slope", 0))
    if type(layer) is Gate:
        context_gating = layer.context_gating
    elif _stock(layer) in ("GLU", "ContextGating") and _is_plain(layer.sigmoid, nn.Sigmoid):
        context_gating = _stock(layer) == "ContextGating"
    else:
        return None
    if not _is_plain(linear := layer.linear, nn.Linear) or linear.bias is None:
        return None
    return Activation("cg" if context_gating else "glu", weight=linear.weight, bias=linear.bias)


def pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


def _mixes_by_band(layer: Any) -> bool:
    if _stock(layer) != "Dynamic_conv2d":
        return type(layer) is FrequencyDynamicConv
    keeps_size = layer.stride == 1 and layer.padding == (layer.kernel_size - 1) / 2
    return keeps_size and layer.pool_dim == "time" and layer.bias is None


def _is_plain(module: nn.Module, kind: type) -> bool:
    return type(module) is kind and _may_be_skipped(module)


def _may_be_skipped(module: nn.Module) -> bool:
    return is_unchanged(module) and not any(getattr(module, hooks) for hooks in HOOKS)


def _stock(module: nn.Module) -> str | None:
    """Which of the hosts' layers this is, if any."""
    kind = type(module)
    return None if kind.__module__.startswith(LIBRARIES) else version_of(kind.forward, "forward")
