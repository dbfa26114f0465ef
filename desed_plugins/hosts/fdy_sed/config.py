"""FDY-SED's config: what the adapter adds to it, and what must hold before any training."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from desed_plugins.data.classes import classes_of
from desed_plugins.data.findings import Findings
from desed_plugins.data.host_configs import data_section, in_own_keys, names_split, with_usual_sections
from desed_plugins.data.split_names import GROUPS, SCORED
from desed_plugins.data.splits import Split, inspect_splits
from desed_plugins.errors import OWN_LOOP, UserError, suggest
from desed_plugins.hosts.inputs import check_batch_sizes, check_clip_names, n_training_clips

DEFAULT_CONFIG, SERVER_CONFIG = Path("configs/config.yaml"), Path("configs/config_server.yaml")
SERVER_KEYS = ("batch_size", "batch_size_val", "num_workers")
# What the adapter reads.
REQUIRED = {
    "generals": ("save_folder",),
    "training": ("seed", "n_epochs"),
    "feature": ("sr", "audio_max_len", "hop_length", "net_subsample", "n_mels"),
    "dataset": (),
}
READ_LATE = ("median_window", "val_thresholds", "n_test_thresholds", "decode_weak_valid", "decode_weak_test")
"""Keys of `training:` that the script would miss only after an epoch, or after all of them."""


def check_keys(config: Mapping[str, Any], source: object, code: str) -> None:
    """`source` names the config, and `code` is that of the script."""
    config, problems = with_usual_sections(config), []
    for name, keys in REQUIRED.items():
        if not isinstance(section := config.get(name), dict):
            raise UserError(f"{source} is no config of FDY-SED: it has no `{name}:` section. {OWN_LOOP}")
        keys += tuple(key for key in READ_LATE if name == "training" and f'["{key}"]' in code)
        others = [str(key) for key in section if key not in keys]
        problems += [
            f"{source}: {name}.{key} is missing. Of the keys that are there: {suggest(key, others)}"
            for key in keys
            if key not in section
        ]
    if problems:
        raise UserError("\n".join(problems))


def checked_classes(config: Mapping[str, Any], stock: Sequence[str]) -> list[str]:
    classes = classes_of(with_usual_sections(config), default=list(stock))
    if isinstance(windows := config["training"].get("median_window"), list) and len(windows) != len(classes):
        raise UserError(
            f"training.median_window is {windows}. It needs a length for each of {len(classes)} classes."
        )
    return classes


def checked_splits(config: Mapping[str, Any], classes: list[str]) -> dict[str, Split]:
    training, data = config["training"], data_section(config)
    # Forks add the real, strongly labelled clips under a switch of their own naming.
    has_strong = any(it is True and "strong" in key and "real" in key for key, it in training.items())
    names = [name for name in (*GROUPS, *["strong"] * has_strong, *SCORED) if names_split(data, name)]
    if training.get("test_only"):
        # The script opens every table even then, but needs only the test set's audio.
        names = [name for name in names if name == "test" or Path(data.get(f"{name}_folder") or "?").is_dir()]
    findings = Findings()
    splits = inspect_splits(data, names, classes, findings)
    findings.reworded(partial(in_own_keys, config)).report()
    check_clip_names(splits)
    return splits


def check_sizes(batch_sizes: Sequence[int], training: Mapping[str, Any], splits: Mapping[str, Split]) -> None:
    """Where the groups are those of the stock script."""
    if len(batch_sizes) == len(GROUPS) and splits.keys() - SCORED == set(GROUPS):
        divisor = training.get("div_ratio", 1) if is_partial(training) else 1
        check_batch_sizes(
            batch_sizes, [int(n_training_clips(splits[it], training) / divisor) for it in GROUPS]
        )


def is_partial(training: Mapping[str, Any]) -> bool:
    """Whether the script uses only a part of each set."""
    return bool(training.get("div_dataset") or training.get("debug"))
