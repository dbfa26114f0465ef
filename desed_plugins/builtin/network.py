"""The config's `net:` section."""

import math
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from desed_plugins.messages import say
from desed_plugins.settings import Settings

FDY_CRNN = {
    "activation": "cg",
    "nb_filters": (32, 64, 128, 256, 256, 256, 256),
    "n_RNN_cell": 256,
    "specaugm_t_p": 0,
    "specaugm_f_p": 0,
}
# FDY-SED's names for these keys.
FDY_SED_KEYS = {
    "n_class": "nclass",
    "conv_dropout": "dropout",
    "kernel": "kernel_size",
    "pad": "padding",
    "n_filt": "nb_filters",
    "n_RNN_layer": "n_layers_RNN",
    "rec_dropout": "dropout_recurrent",
} | {key: key for key in ("activation", "stride", "pooling", "n_basis_kernels", "temperature", "n_RNN_cell")}


class Network(Settings):
    backbone: Literal["crnn", "fdy_crnn"] = "crnn"
    """fdy_crnn has frequency-dynamic convolutions, and FDY-SED's sizes as its defaults."""
    nclass: PositiveInt = 10
    dropout: float = Field(0.5, ge=0, lt=1)
    attention: bool = True
    activation: Literal["glu", "cg", "relu", "leakyrelu"] = "glu"
    kernel_size: tuple[PositiveInt, ...] = (3,) * 7
    padding: tuple[NonNegativeInt, ...] = (1,) * 7
    stride: tuple[Literal[1], ...] = (1,) * 7
    nb_filters: tuple[PositiveInt, ...] = Field((16, 32, 64, 128, 128, 128, 128), min_length=1)
    pooling: tuple[tuple[PositiveInt, PositiveInt], ...] = ((2, 2), (2, 2), *[(1, 2)] * 5)
    n_RNN_cell: PositiveInt = 128
    n_layers_RNN: PositiveInt = 2
    rnn_layers: PositiveInt = 2
    """In the stock configs, but DESED_task ignores it, and so checkpoints need it ignored here."""
    dropout_recurrent: float = Field(0, ge=0, lt=1)
    specaugm_t_p: float = Field(0.2, ge=0, le=1)
    specaugm_t_l: NonNegativeInt = 5
    specaugm_f_p: float = Field(0.2, ge=0, le=1)
    specaugm_f_l: NonNegativeInt = 10
    DY_layers: tuple[Literal[0, 1], ...] | None = None
    """Which convolutions are frequency-dynamic. In fdy_crnn, all but the first by default."""
    n_basis_kernels: PositiveInt = 4
    temperature: float = Field(31, gt=0)
    n_in_channel: Literal[1] = 1
    rnn_type: Literal["BGRU"] = "BGRU"
    use_embeddings: Literal[False] = False

    @model_validator(mode="before")
    @classmethod
    def _with_backbones_defaults(cls, values: Any) -> Any:
        return (
            FDY_CRNN | values if isinstance(values, dict) and values.get("backbone") == "fdy_crnn" else values
        )

    @field_validator("activation", mode="before")
    @classmethod
    def _any_case(cls, name: Any) -> str:
        return str(name).lower()

    @model_validator(mode="after")
    def _layers_agree(self) -> Self:
        if "rnn_layers" in self.model_fields_set and self.rnn_layers != self.n_layers_RNN:
            say(f"net.rnn_layers is ignored, as in DESED_task. net.n_layers_RNN is {self.n_layers_RNN}.")
        n_layers = len(self.nb_filters)
        for name in ("kernel_size", "padding", "stride", "pooling", "DY_layers"):
            if (entries := getattr(self, name)) is not None and len(entries) < n_layers:
                raise ValueError(f"{name} needs an entry for each of the {n_layers} layers of nb_filters.")
        if any(size != 2 * pad + 1 for size, pad in zip(self.kernel_size, self.padding, strict=False)):
            raise ValueError("each kernel_size must be 2 * padding + 1, so that frames keep their times.")
        return self

    def is_dynamic(self, layer: int) -> bool:
        return (
            self.backbone == "fdy_crnn" and layer > 0
            if self.DY_layers is None
            else bool(self.DY_layers[layer])
        )

    @property
    def total_pooling(self) -> tuple[int, int]:
        """In time and in frequency."""
        in_time, in_frequency = zip(*self.pooling[: len(self.nb_filters)], strict=True)
        return math.prod(in_time), math.prod(in_frequency)
