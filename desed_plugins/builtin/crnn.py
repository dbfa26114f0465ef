"""The CRNN and the FDY-CRNN. Parameter names and their order are the hosts', so weights load in both."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from desed_plugins.builtin.network import Network
from desed_plugins.ops.dynamic_convolution import FrequencyDynamicConv
from desed_plugins.ops.gate import Gate


class CRNN(nn.Module):
    def __init__(self, net: Network) -> None:
        super().__init__()
        self.net = net
        self.cnn = nn.Sequential(OrderedDict(cnn=_convolutions(net)))
        gru = nn.GRU(
            net.nb_filters[-1],
            net.n_RNN_cell,
            net.n_layers_RNN,
            batch_first=True,
            dropout=net.dropout_recurrent,
            bidirectional=True,
        )
        self.rnn = nn.ModuleDict({"rnn": gru})
        self.dropout = nn.Dropout(net.dropout)
        self.dense = nn.Linear(2 * net.n_RNN_cell, net.nclass)
        if net.attention:
            self.dense_softmax = nn.Linear(2 * net.n_RNN_cell, net.nclass)
            # Over the classes, not over time: odd, but it is what the baseline's weights were trained with.
            self.softmax = nn.Softmax(dim=-1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled log mel (clips, bands, frames) to (clips, classes, frames) and (clips, classes) scores."""
        if self.training:
            features = _blank_a_stretch(features.mT, self.net.specaugm_f_l, self.net.specaugm_f_p).mT
            features = _blank_a_stretch(features, self.net.specaugm_t_l, self.net.specaugm_t_p)
        sequence = self.cnn(features.mT[:, None]).squeeze(-1).mT
        hidden = self.dropout(self.rnn["rnn"](sequence)[0])
        frames = self.dense(hidden).sigmoid()
        if not self.net.attention:
            return frames.mT, frames.mean(dim=1)
        attention = self.softmax(self.dense_softmax(hidden)).clamp(min=1e-7)
        return frames.mT, (frames * attention).sum(dim=1) / attention.sum(dim=1)


def _convolutions(net: Network) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for n, (n_in, n_out) in enumerate(zip((1, *net.nb_filters), net.nb_filters, strict=False)):
        layers[f"conv{n}"] = (
            FrequencyDynamicConv(n_in, n_out, net.kernel_size[n], net.n_basis_kernels, net.temperature)
            if net.is_dynamic(n)
            else nn.Conv2d(n_in, n_out, net.kernel_size[n], padding=net.padding[n])
        )
        layers[f"batchnorm{n}"] = nn.BatchNorm2d(n_out, eps=0.001, momentum=0.99)
        if net.activation in ("glu", "cg"):
            layers[f"{net.activation}{n}"] = Gate(n_out, context_gating=net.activation == "cg")
        else:
            layers[f"relu{n}"] = nn.ReLU() if net.activation == "relu" else nn.LeakyReLU(0.2)
        layers[f"dropout{n}"] = nn.Dropout(net.dropout)
        layers[f"pooling{n}"] = nn.AvgPool2d(net.pooling[n])
    return nn.Sequential(layers)


def _blank_a_stretch(features: Tensor, max_length: int, max_share: float) -> Tensor:
    """SpecAugment along the last axis, drawn for each clip."""
    size = features.shape[-1]
    longest = min(max_length, int(size * max_share))
    if longest < 1:
        return features
    length = torch.rand(len(features), 1, 1, device=features.device) * longest
    start = torch.rand(len(features), 1, 1, device=features.device) * (size - length)
    offset = torch.arange(size, device=features.device) - start.long()
    return features.masked_fill((offset >= 0) & (offset < length.long()), 0.0)
