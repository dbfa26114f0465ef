"""Where each host's config keeps its data."""

import re
from collections.abc import Mapping
from typing import Any

from desed_plugins.data.classes import DESED_CLASSES, MAESTRO_CLASSES
from desed_plugins.settings import Settings, section

FDY_SED_SECTIONS = ("generals", "feature", "CRNN", "dataset", "synth_dataset")
SECTION_KEYS = {
    "feature": "hop_length",
    "CRNN": "n_class",
    "dataset": "weak_tsv",
    "synth_dataset": "synth_train_tsv",
}
"""A key by which each is known under another name."""
SWITCHES = ("skip_missing", "allow_leak")
LEAVE_OUT = "leave_out"
# FDY-SED has neither. DESED_task reads their folders' keys even when a run does not use them.
ONLY_IN_DESED_TASK = ("strong", "eval")


class SplitPaths(Settings):
    """What follows a split's name in the keys of `data:`."""

    folder: str
    folder_44k: str | None = None
    tsv: str
    dur: str | None = None


def is_fdy_sed_config(config: Mapping[str, Any]) -> bool:
    return any(name in config for name in FDY_SED_SECTIONS)


def with_usual_sections(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config of FDY-SED's family, with each section also under the name that FDY-SED gives it.

    Forks rename sections, or have several of a kind and name the one in use under `generals:`.
    """
    chosen = [it for it in section(config, "generals").values() if isinstance(it, str)]
    usual = {}
    for name, key in SECTION_KEYS.items():
        fitting = [it for it, content in config.items() if isinstance(content, Mapping) and key in content]
        if own := [it for it in fitting if it in chosen] or (fitting if name not in config else []):
            usual[name] = config[own[0]]
    return {**config, **usual}


def data_section(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config's splits under the keys of DESED_task's `data:`, whichever host it is for."""
    if not is_fdy_sed_config(config):
        return section(config, "data")
    _, feature, _, real, synthetic = (section(with_usual_sections(config), name) for name in FDY_SED_SECTIONS)
    renamed = {"synth_train_": "synth_", "strong_real_": "strong_", f"{_tested_split(config)}_": "test_"}
    # FDY-SED never reads the 44 kHz folders that its config names.
    data = {str(key): value for key, value in (real | synthetic).items() if not str(key).endswith("_44k")}
    for old, new in renamed.items():
        data |= {new + key.removeprefix(old): data[key] for key in data if key.startswith(old)}
    data.pop("synth_dur", None)
    return data | {"audio_max_len": feature.get("audio_max_len"), "fs": feature.get("sr")}


def timing_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those keys of DESED_task's `data:` that say how long clips and frames are, if the config sets them."""
    given = data_section(config) | (
        section(with_usual_sections(config), "feature") if is_fdy_sed_config(config) else {}
    )
    return {key: given[key] for key in ("fs", "audio_max_len", "net_subsample") if given.get(key) is not None}


def in_own_keys(config: Mapping[str, Any], message: str) -> str:
    """A message about `data_section(config)`, with its keys as the config has them."""

    def own_key(match: re.Match[str]) -> str:
        key = match[1]
        if key.startswith("test_"):
            key = key.replace("test", _tested_split(config), 1)
        if key in ("synth_folder", "synth_tsv"):
            key = key.replace("_", "_train_", 1)
        home = (
            "synth_dataset" if key.startswith("synth") else "feature" if key == "audio_max_len" else "dataset"
        )
        return f"{home}.{key}"

    # Not within a path, such as my/data.tsv.
    keys = r"(?<![^\s'(])data\.([a-z]+_\w+)"
    return re.sub(keys, own_key, message) if is_fdy_sed_config(config) else message


def with_data(config: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """The config with the splits that `data` gives under DESED_task's keys: the inverse of `data_section`."""
    if not is_fdy_sed_config(config):
        return {**config, "data": section(config, "data") | dict(data)}
    real, synthetic = section(config, "dataset"), section(config, "synth_dataset")
    for key, value in data.items():
        split, _, kind = key.rpartition("_")
        if kind not in ("folder", "tsv", "dur") or split in ONLY_IN_DESED_TASK:
            continue
        if split.startswith("synth"):
            synthetic[f"synth_train_{kind}" if split == "synth" else key] = value
        else:
            real[key] = value
    real |= {key: data[key] for key in (*SWITCHES, LEAVE_OUT) if data.get(key)}
    generals = section(config, "generals") | {"test_on_public_eval": False}
    return {**config, "generals": generals, "dataset": real, "synth_dataset": synthetic}


def names_split(data: Mapping[str, Any], split: str) -> bool:
    return any(data.get(f"{split}_{kind}") for kind in ("folder", "folder_44k", "tsv"))


def training_splits(data: Mapping[str, Any]) -> list[str]:
    """Those that it names. Unless a run asks, real strong labels serve only without synthetic ones."""
    strong = "synth" if names_split(data, "synth") else "strong"
    return [name for name in (strong, "weak", "unlabeled") if names_split(data, name)]


def paths_of(data: Mapping[str, Any], split: str) -> dict[str, str]:
    """The fields of `SplitPaths` that the split has."""
    return {kind: str(path) for kind in SplitPaths.model_fields if (path := data.get(f"{split}_{kind}"))}


def named_test_sets(config: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Its `test_sets:`, or else the one test set of its data, which is named `test`."""
    if not (named := section(config, "test_sets")):
        data = data_section(config)
        return {"test": paths_of(data, "test")} if names_split(data, "test") else {}
    return {
        str(name): SplitPaths.parse(section(named, name), f"test_sets.{name}").model_dump(exclude_none=True)
        for name in named
    }


def stock_classes(config: Mapping[str, Any]) -> tuple[str, ...]:
    """Those of the host that the config is for, which apply unless it has `classes:`."""
    has_maestro = any(str(key).startswith("real_maestro") for key in section(config, "data"))
    return DESED_CLASSES + MAESTRO_CLASSES if has_maestro else DESED_CLASSES


def _tested_split(config: Mapping[str, Any]) -> str:
    """What starts the keys of the test set that a config of FDY-SED's family chooses."""
    generals, real = section(config, "generals"), section(with_usual_sections(config), "dataset")
    if generals.get("test_on_public_eval"):
        return "pubeval"
    return next((it for it in generals.values() if isinstance(it, str) and f"{it}_tsv" in real), "test")
