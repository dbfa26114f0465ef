from pydantic import Field, PositiveInt
from torch import nn

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Plugin
from desed_plugins.errors import UserError
from desed_plugins.ops.dynamic_convolution import FrequencyDynamicConv, is_convolution
from desed_plugins.ops.streams import borrowed_streams


class FrequencyDynamic(Plugin):
    """The CRNN's convolutions become frequency-dynamic ones, as in FDY-SED."""

    first_layer: int = Field(1, ge=0, description="Convolutions before this one, counted from 0, stay plain.")
    n_basis_kernels: PositiveInt = Field(4, description="Kernels that each band mixes.")
    temperature: float = Field(31, gt=0, description="Of the softmax that mixes them.")

    @hookimpl
    def setup(self, host: Host) -> None:
        blocks = {name: part for name, part in host.student.named_modules() if is_convolution(part)}
        if len(blocks) <= self.first_layer:
            raise UserError(
                f"fdy.first_layer is {self.first_layer}, but there are {len(blocks)} convolutions."
            )
        with borrowed_streams(host.seed):
            for name, block in list(blocks.items())[self.first_layer :]:
                # The others are dynamic already.
                if isinstance(block, nn.Conv2d):
                    host.replace_layer(name, self._dynamic(name, block))

    def _dynamic(self, name: str, plain: nn.Conv2d) -> FrequencyDynamicConv:
        size = plain.kernel_size[0]
        found = (plain.kernel_size, plain.padding, plain.stride, plain.dilation, plain.groups)
        if size % 2 == 0 or found != ((size, size), (size // 2, size // 2), (1, 1), (1, 1), 1):
            raise UserError(
                f"fdy needs square kernels of stride 1 that keep the size, unlike {name}: {plain}."
            )
        return FrequencyDynamicConv(
            plain.in_channels, plain.out_channels, size, self.n_basis_kernels, self.temperature
        )
