"""FDY-SED's config: what the adapter adds to it, and what must hold before any training."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from desed_plugins.data.classes import classes_of
from desed_plugins.data.findings import Findings
from desed_plugins.data.host_configs import data_section, in_own_keys
from desed_plugins.data.split_names import GROUPS, SCORED
from desed_plugins.data.splits import Split, inspect_splits
from desed_plugins.errors import UserError, suggest
from desed_plugins.hosts.inputs import check_batch_sizes, check_clip_names, n_training_clips
from desed_plugins.settings import read_yaml

DEFAULT_CONFIG, SERVER_CONFIG = Path("configs/config.yaml"), Path("configs/config_server.yaml")
SERVER_KEYS = ("batch_size", "batch_size_val", "num_workers")
# What the adapter reads, and what the script would miss only after an epoch or after all of them.
REQUIRED = {
    "generals": ("save_folder",),
    "training": (
        "seed", "n_epochs", "test_only", "median_window", "val_thresholds", "n_test_thresholds",
        "decode_weak_valid", "decode_weak_test",
    ),
    "feature": ("sr", "audio_max_len", "hop_length", "net_subsample", "n_mels"),
    "CRNN": ("n_class",),
    "dataset": (),
    "synth_dataset": (),
}  # fmt: skip


def read_config(path: Path) -> dict[str, Any]:
    config, problems = read_yaml(path), []
    for name, keys in REQUIRED.items():
        if not isinstance(section := config.get(name), dict):
            raise UserError(f"{path} is no config of FDY-SED: it has no `{name}:` section.")
        others = [str(key) for key in section if key not in keys]
        problems += [
            f"{path}: {name}.{key} is missing. Of the keys that are there: {suggest(key, others)}"
            for key in keys
            if key not in section
        ]
    if problems:
        raise UserError("\n".join(problems))
    return config


def checked_classes(config: Mapping[str, Any], stock: Sequence[str]) -> list[str]:
    classes = classes_of(config, default=list(stock))
    if not isinstance(windows := config["training"]["median_window"], list) or len(windows) != len(classes):
        raise UserError(
            f"training.median_window is {windows}. It needs a length for each of {len(classes)} classes."
        )
    return classes


def checked_splits(
    config: Mapping[str, Any], batch_sizes: Sequence[int], classes: list[str]
) -> dict[str, Split]:
    training, data = config["training"], data_section(config)
    names = [*GROUPS, *SCORED]
    if training["test_only"]:
        # The script opens every table even then, but needs only the test set's audio.
        names = [name for name in names if name == "test" or Path(data.get(f"{name}_folder") or "?").is_dir()]
    findings = Findings()
    splits = inspect_splits(data, names, classes, findings)
    findings.reworded(partial(in_own_keys, config)).report()
    check_clip_names(splits)
    if not training["test_only"]:
        if len(batch_sizes) != len(GROUPS):
            raise UserError(
                f"batch_size is {batch_sizes}. It needs a size each for strong, weak and unlabelled clips."
            )
        divisor = training["div_ratio"] if is_partial(training) else 1
        check_batch_sizes(
            batch_sizes, [int(n_training_clips(splits[name], training) / divisor) for name in GROUPS]
        )
    return splits


def is_partial(training: Mapping[str, Any]) -> bool:
    """Whether the script uses only a part of each set."""
    return bool(training.get("div_dataset") or training.get("debug"))
