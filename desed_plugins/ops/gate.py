"""The activation of the baselines' convolutional blocks."""

from torch import Tensor, nn


class Gate(nn.Module):
    """A linear map of the channels that is gated by its input (GLU), or gates it (context gating)."""

    def __init__(self, n_channels: int, context_gating: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(n_channels, n_channels)
        self.context_gating = context_gating

    def forward(self, x: Tensor) -> Tensor:
        mapped = self.linear(x.movedim(1, -1)).movedim(-1, 1)
        return x * mapped.sigmoid() if self.context_gating else mapped * x.sigmoid()
