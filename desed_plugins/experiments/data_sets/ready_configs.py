"""Whole configs for a data set, with each host's published settings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from desed_plugins.builtin.config import Config, Data, Features, Training
from desed_plugins.builtin.network import FDY_SED_KEYS, Network
from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.host_configs import with_data
from desed_plugins.data.split_names import GROUPS
from desed_plugins.errors import UserError
from desed_plugins.experiments.shipped import CONFIGS
from desed_plugins.settings import overlaid, read_yaml, section

BASELINE, FDY_SED = "config.yaml", "fdy_sed.yaml"
N_WORKERS = 4
# FDY-SED's names for DESED_task's keys.
FDY_SED_TRAINING = {"w_cons_max": "const_max", "mixup_type": "mixup"} | {
    key: key
    for key in (
        "seed", "weak_split", "n_epochs", "n_epochs_warmup", "ema_factor", "val_thresholds",
        "n_test_thresholds",
    )
}  # fmt: skip


def baseline_config(
    classes: Sequence[str], data: Mapping[str, Any], n_clips: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """For the embedded trainer, and for DESED_task's train_sed.py."""
    settings = {"classes": list(classes), "data": data, "training": {"num_workers": N_WORKERS}}
    return for_desed_task(fitted_config(settings, n_clips, BASELINE))


def fitted_config(
    settings: Mapping[str, Any], n_clips: Mapping[str, int] | None, where: str, for_hosts: bool = True
) -> Config:
    """The settings, changed only as far as the data's sample rate, clip length and size demand."""

    def parsed(model: Any, name: str) -> Any:
        return model.parse(section(settings, name), f"{where}, {name}")

    data, feats, training = parsed(Data, "data"), parsed(Features, "feats"), parsed(Training, "training")
    f_max = min(feats.f_max if "f_max" in feats.model_fields_set else math.inf, data.fs / 2)
    changes = {
        "training": {"batch_size": _batch_sizes(training, n_clips) if n_clips else training.batch_size},
        "feats": {"sample_rate": data.fs, "f_max": f_max}
        | ({"hop_length": _hop(feats, data)} if for_hosts else {}),
    }
    return Config.parse(overlaid(settings, changes), where)


def for_desed_task(config: Config) -> dict[str, Any]:
    """With every key, since its scripts have no defaults."""
    # It ignores these two, so they would mislead.
    ignored = {"scaler": {"minmax_range"}, "net": {"rnn_layers"}}
    settings = config.model_dump(mode="json", exclude=ignored)
    settings["data"] = {key: value for key, value in settings["data"].items() if value is not None}
    return {name: settings[name] for name in ("classes", "data", "training", "scaler", "opt", "feats", "net")}


def fdy_sed_config(baseline: Mapping[str, Any]) -> dict[str, Any]:
    """`baseline` in FDY-SED's keys. A plain CRNN gives way to the published FDY-CRNN."""
    classes, data, training, feats = (baseline[name] for name in ("classes", "data", "training", "feats"))
    is_dynamic = baseline["net"]["backbone"] == "fdy_crnn"
    network = Network.parse(
        baseline["net"] if is_dynamic else {"backbone": "fdy_crnn", "nclass": len(classes)}, FDY_SED
    )
    net = network.model_dump(mode="json")
    translated = {
        "training": {own: training[key] for own, key in FDY_SED_TRAINING.items()},
        "opt": baseline["opt"],
        "CRNN": {own: net[key] for own, key in FDY_SED_KEYS.items()},
        "feature": {key: value for key, value in feats.items() if key != "n_filters"}
        | {key: data[key] for key in ("audio_max_len", "net_subsample")}
        | {"frame_length": feats["n_window"], "sr": data["fs"]},
    }
    translated["CRNN"]["DY_layers"] = [int(network.is_dynamic(n)) for n in range(len(network.nb_filters))]
    if tuple(classes) != DESED_CLASSES:
        translated["training"]["median_window"] = [training["median_window"]] * len(classes)
    loading = {key: training[key] for key in ("batch_size", "batch_size_val", "num_workers")}
    config = overlaid(read_yaml(CONFIGS / "hosts" / FDY_SED), translated)
    return with_data({"classes": classes, **loading, **config}, data)


def _batch_sizes(training: Training, n_clips: Mapping[str, int]) -> list[int]:
    """Those asked for, or as many clips as a small split has to train on."""
    available = {
        **n_clips,
        "synth": n_clips.get("synth") or n_clips.get("strong", 0),
        "weak": round(n_clips.get("weak", 0) * training.weak_split),
    }
    return [min(size, available.get(name, 0)) for name, size in zip(GROUPS, training.batch_size, strict=True)]


def _hop(feats: Features, data: Data) -> int:
    """That asked for, or the next at which both hosts count as many label frames as their networks give."""
    n_samples, pooling = round(data.audio_max_len * data.fs), data.net_subsample

    def fits(hop: int) -> bool:
        predicted = (n_samples // hop + 1) // pooling
        return predicted == n_samples // hop // pooling == 2 * math.ceil(n_samples / 2 / hop) // pooling

    if hop := next(filter(fits, range(feats.hop_length, 2 * feats.hop_length)), None):
        return hop
    raise UserError(
        f"No feats.hop_length near {feats.hop_length} gives the hosts as many labels as predictions in a "
        f"clip of {data.audio_max_len} s, with data.net_subsample {pooling}."
    )
