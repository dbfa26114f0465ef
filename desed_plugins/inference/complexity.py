"""A model's size and cost, as the challenge counts them."""

import warnings
from copy import deepcopy

import torch
from torch import Tensor, nn

from desed_plugins.hosts.fingerprint import embedding_shape
from desed_plugins.inference.model import Model
from desed_plugins.ops.dynamic_convolution import is_convolution

DURATION_S = 10


def n_parameters(model: Model) -> int:
    return sum(weights.numel() for weights in model.host.student.parameters())


def n_macs(model: Model) -> int:
    """THOP's count for 10 s, and the frequency-dynamic convolutions, which it cannot see."""
    # THOP leaves its counters in the layers.
    network, geometry = deepcopy(model.host.student).cpu(), model.host.geometry
    mel = torch.zeros(1, geometry.n_mels, DURATION_S * geometry.sample_rate // geometry.hop_length + 1)
    shape = embedding_shape(model.stored.net)
    unseen = []

    def count_basis_kernels(layer: nn.Module, _: object, output: Tensor) -> None:
        unseen.append(layer.get_parameter("weight").numel() * output.shape[2:].numel())

    for layer in network.modules():
        if is_convolution(layer) and not isinstance(layer, nn.Conv2d | nn.Conv3d):
            layer.register_forward_hook(count_basis_kernels)
    with warnings.catch_warnings(action="ignore"):
        from thop import profile

        seen, _ = profile(
            _Called(network, {"embeddings": torch.zeros(shape)} if shape else {}), [mel], verbose=False
        )
    return int(seen) + sum(unseen)


class _Called(nn.Module):
    """THOP passes no keyword arguments."""

    def __init__(self, network: nn.Module, further: dict[str, Tensor]) -> None:
        super().__init__()
        self.network, self._further = network, further

    def forward(self, mel: Tensor) -> object:
        return self.network(mel, **self._further)
