"""The embedded trainer's config. Its keys are DESED_task's and its defaults the 2023 baseline's."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from desed_plugins.builtin.network import Network
from desed_plugins.data.classes import classes_of
from desed_plugins.data.host_configs import names_split
from desed_plugins.data.split_names import GROUPS
from desed_plugins.settings import Settings, section


class Training(Settings):
    batch_size: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt] = (12, 12, 24)
    """Strong, weak and unlabelled clips. By default, a group without data has size 0."""
    batch_size_val: PositiveInt = 24
    const_max: float = Field(2, ge=0)
    n_epochs_warmup: NonNegativeInt = 50
    num_workers: NonNegativeInt = 0
    n_epochs: PositiveInt = 200
    early_stop_patience: PositiveInt = 200
    accumulate_batches: PositiveInt = 1
    gradient_clip: float = Field(0, ge=0)
    median_window: PositiveInt = 7
    val_thresholds: tuple[float, ...] = Field((0.5,), min_length=1)
    n_test_thresholds: int = Field(50, ge=1, le=50)
    ema_factor: float = Field(0.999, ge=0, le=1)
    self_sup_loss: Literal["mse", "bce"] = "mse"
    backend: Literal["dp", "auto"] | None = None
    validation_interval: PositiveInt = 1
    weak_split: float = Field(0.9, gt=0, le=1)
    seed: int | None = Field(42, ge=0, lt=2**32)
    deterministic: bool = False
    precision: Literal[16, 32, "16", "32", "bf16", "32-true", "16-mixed", "bf16-mixed"] = 32
    mixup: Literal["soft", "hard"] | None = "soft"
    obj_metric_synth_type: Literal["intersection", "psds"] | None = "intersection"
    enable_progress_bar: bool = True

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if not any(self.batch_size[:2]):
            raise ValueError("batch_size needs strong or weak clips; unlabelled ones alone teach nothing.")
        if self.validation_interval > self.n_epochs:
            raise ValueError("validation_interval exceeds n_epochs, so there would be no best model.")
        return self


class Scaler(Settings):
    statistic: Literal["instance"] = "instance"
    normtype: Literal["minmax", "standard", "mean"] = "minmax"
    dims: tuple[Literal[1, 2], ...] = Field((1, 2), min_length=1)
    minmax_range: tuple[Literal[-1, 0], Literal[1]] = (-1, 1)
    """DESED_task scaled to [0, 1] until April 2024."""
    savepath: str | None = None


class Data(Settings):
    synth_folder: str | None = None
    synth_folder_44k: str | None = None
    synth_tsv: str | None = None
    strong_folder: str | None = None
    strong_folder_44k: str | None = None
    strong_tsv: str | None = None
    weak_folder: str | None = None
    weak_folder_44k: str | None = None
    weak_tsv: str | None = None
    unlabeled_folder: str | None = None
    unlabeled_folder_44k: str | None = None
    synth_val_folder: str | None = None
    synth_val_folder_44k: str | None = None
    synth_val_tsv: str | None = None
    synth_val_dur: str | None = None
    test_folder: str | None = None
    test_folder_44k: str | None = None
    test_tsv: str | None = None
    test_dur: str | None = None
    eval_folder: str | None = None
    eval_folder_44k: str | None = None
    audio_max_len: int | float = Field(10, gt=0, le=3600)
    fs: PositiveInt = 16000
    net_subsample: PositiveInt = 4
    skip_missing: bool = False
    allow_leak: bool = False
    leave_out: dict[str, list[str]] | None = None

    def has(self, split: str) -> bool:
        return names_split(self.model_dump(), split)


class Optimiser(Settings):
    lr: float = Field(0.001, gt=0)


class Features(Settings):
    n_mels: PositiveInt = 128
    n_filters: PositiveInt = 2048
    hop_length: PositiveInt = 256
    n_window: PositiveInt = 2048
    sample_rate: PositiveInt = 16000
    f_min: float = Field(0, ge=0)
    f_max: float = Field(8000, gt=0)

    @classmethod
    def of_host(cls, values: Mapping[str, Any], where: str) -> Self:
        """A host's section may have keys of its own."""
        return cls.parse({key: it for key, it in values.items() if key in cls.model_fields}, where)


class Config(Settings):
    training: Training = Training()
    scaler: Scaler = Scaler()
    data: Data
    opt: Optimiser = Optimiser()
    feats: Features = Features()
    net: Network = Network()
    classes: tuple[str, ...]
    plugins: Any = None
    test_sets: Any = None
    """For recipes."""

    @model_validator(mode="before")
    @classmethod
    def _with_classes(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        classes = classes_of(values)
        return {**values, "classes": classes, "net": {"nclass": len(classes), **section(values, "net")}}

    @model_validator(mode="before")
    @classmethod
    def _with_batches_for_the_data(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        data = section(values, "data")
        strong, weak, unlabelled = (names_split(data, name) for name in GROUPS)
        present = (strong or names_split(data, "strong"), weak, unlabelled)
        sizes = [size * is_there for size, is_there in zip(Training().batch_size, present, strict=True)]
        # Without any labels the usual sizes stay, and the error is that the data is missing.
        sizes = sizes if any(present[:2]) else list(Training().batch_size)
        return {**values, "training": {"batch_size": sizes, **section(values, "training")}}

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        in_time, in_frequency = self.net.total_pooling
        if self.feats.sample_rate != self.data.fs:
            raise ValueError(f"feats.sample_rate is {self.feats.sample_rate}, but data.fs is {self.data.fs}.")
        if not self.feats.f_min < self.feats.f_max <= self.data.fs / 2:
            raise ValueError("feats.f_max must lie above f_min and at most at half the sample rate.")
        if in_time != self.data.net_subsample:
            raise ValueError(f"net.pooling pools time by {in_time}; set data.net_subsample to that.")
        if self.feats.n_mels // in_frequency != 1:
            raise ValueError(
                f"net.pooling must pool the {self.feats.n_mels} bands to 1, not by {in_frequency}."
            )
        return self

    @property
    def n_samples(self) -> int:
        return round(self.data.audio_max_len * self.data.fs)

    @property
    def label_hop_length(self) -> int:
        return self.feats.hop_length * self.data.net_subsample

    @property
    def n_label_frames(self) -> int:
        return self.n_samples // self.label_hop_length
