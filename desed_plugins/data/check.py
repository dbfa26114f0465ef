"""`data check`: the checks that precede every run, and the slower or stricter ones."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from desed_plugins.data.classes import classes_of
from desed_plugins.data.clips import describe_faults
from desed_plugins.data.findings import Findings
from desed_plugins.data.host_configs import (
    LEAVE_OUT,
    SWITCHES,
    data_section,
    in_own_keys,
    names_split,
    stock_classes,
)
from desed_plugins.data.probing import Fault, has_sound
from desed_plugins.data.split_names import ALL_SPLITS, GROUPS, SCORED
from desed_plugins.data.splits import Split, folders_of, inspect_splits
from desed_plugins.data.tables import merge_overlaps
from desed_plugins.errors import listed
from desed_plugins.settings import section

DECODED_UNASKED_SAMPLES = 500_000_000
SPLIT_KEYS = [f"{name}_{kind}" for name, kind in product(ALL_SPLITS, ("folder", "folder_44k", "tsv", "dur"))]
KEYS = (*SPLIT_KEYS, "audio_max_len", "fs", "net_subsample", *SWITCHES, LEAVE_OUT)
KEYS_OF_HOSTS = ("synth_train_", "pubeval_", "synth_maestro_")


@dataclass(frozen=True)
class Report:
    classes: list[str]
    splits: dict[str, Split]
    findings: Findings
    decoded: bool


def check_data(config: Mapping[str, Any], decode: bool | None = None) -> Report:
    """By default the audio is decoded if that takes only seconds."""
    findings, data, classes = Findings(), data_section(config), None
    _check_keys(data, findings)
    with findings.collecting():
        classes = classes_of(config, stock_classes(config))
    splits = inspect_splits(data, _splits_to_check(config, findings), classes, findings)

    if decode is None:
        files = [file for split in splits.values() for file in split.files.values()]
        decode = sum(file.n_frames * file.channels for file in files) <= DECODED_UNASKED_SAMPLES
    for split in splits.values():
        _note_sample_rates(split, data.get("fs") or 16000, findings)
        _note_training_overlaps(split, findings)
        if decode:
            _decode(split, findings)
    _note_absent_classes(splits, classes or [], findings)
    return Report(classes or [], splits, findings.reworded(partial(in_own_keys, config)), decode)


def class_counts(split: Split) -> pd.DataFrame:
    """For each class that occurs: its `clips` and, from strong labels, its `events` and their `seconds`."""
    if split.labels is None:
        return pd.DataFrame({"clips": []})
    if split.name == "weak":
        tags = Counter(tag for row in split.labels.event_labels for tag in set(row.split(",")) if tag)
        return pd.DataFrame({"clips": tags})
    events = merge_overlaps(split.labels).assign(length=lambda events: events.offset - events.onset)
    return events.groupby("event_label").agg(
        clips=("filename", "nunique"), events=("length", "size"), seconds=("length", "sum")
    )


def misspelling_of(key: str, known: Iterable[str], given: Container[str]) -> str | None:
    """An edited host may have keys of its own, so only one that is nearly an unset one is a mistake."""
    nearest = get_close_matches(key.casefold(), list(known), n=1, cutoff=0.8)
    return nearest[0] if nearest and nearest[0] not in given else None


def _check_keys(data: Mapping[str, Any], findings: Findings) -> None:
    for key in (str(key) for key in data if key not in KEYS and not str(key).startswith(KEYS_OF_HOSTS)):
        if meant := misspelling_of(key, KEYS, data):
            findings.errors.append(f"unknown key 'data.{key}'. Did you mean '{meant}'?")
        else:
            findings.notes.append(f"data.{key} is not a key of the stock hosts, and was not checked.")


def _splits_to_check(config: Mapping[str, Any], findings: Findings) -> list[str]:
    """All that the config names, except absent ones that an ordinary run does without."""
    data = data_section(config)
    sizes = section(config, "training").get("batch_size")
    sizes = sizes if isinstance(sizes, list) and len(sizes) == 3 else [1, 1, 1]
    optional = {name for name, size in zip(GROUPS, sizes, strict=True) if size == 0}
    optional |= {"eval", "strong"} if "real_maestro_train_folder" not in data else {"eval"}

    named = [name for name in ALL_SPLITS if names_split(data, name)]
    absent = [name for name in named if not any(folder.is_dir() for folder in folders_of(data, name))]
    for name in sorted(optional.intersection(absent)):
        if data.get(f"{name}_tsv"):
            findings.notes.append(f"data.{name}_folder is absent. Only a run that uses that split needs it.")
    if not (names := [name for name in named if name not in optional or name not in absent]):
        findings.errors.append(
            "The config names no clips. Give `data:` keys such as synth_folder and synth_tsv."
        )
    return names


def _note_sample_rates(split: Split, rate: Any, findings: Findings) -> None:
    if others := [clip for clip, file in split.files.items() if file.sample_rate != rate]:
        rates = sorted({split.files[clip].sample_rate for clip in others})
        findings.notes.append(
            f"{len(others)} {split.name} clips are at {listed(list(map(str, rates)))} Hz, and will be "
            f"resampled to {rate} Hz: {listed(others, limit=3)}"
        )


def _note_training_overlaps(split: Split, findings: Findings) -> None:
    # MAESTRO's labels are touching segments by design, and the scored splits are merged already.
    if split.name not in ("synth", "strong") or split.labels is None:
        return
    if n_merged := len(split.labels) - len(merge_overlaps(split.labels)):
        findings.notes.append(
            f"{n_merged} {split.name} events overlap or touch another of their class, and merge with it."
        )


def _decode(split: Split, findings: Findings) -> None:
    # Threads only slow WAV files down, which take no time to decode.
    is_compressed = any(path.suffix.lower() != ".wav" for path in split.audio.values())
    with ThreadPoolExecutor() as pool:
        verdicts = (pool.map if is_compressed else map)(has_sound, split.audio.values())
        found = dict(zip(split.audio, verdicts, strict=True))
    if faults := {clip: verdict for clip, verdict in found.items() if isinstance(verdict, Fault)}:
        # Errors even with `skip_missing`: a run does not decode beforehand, and would meet them in training.
        findings.errors += describe_faults(faults, len(found), split.name, split.audio[min(faults)].parent)
    if silent := [clip for clip, verdict in found.items() if verdict is False]:
        findings.notes.append(f"{len(silent)} {split.name} clips are all silence: {listed(silent)}")


def _note_absent_classes(splits: Mapping[str, Split], classes: Sequence[str], findings: Findings) -> None:
    # After an error some labels are unread, and MAESTRO's classes are in splits of their own.
    if findings.errors or any(name.startswith("real_maestro") for name in splits):
        return
    present = {name: set(class_counts(it).index) for name, it in splits.items() if it.labels is not None}
    groups = {name: present[name] for name in SCORED if name in present}
    if trained := [found for name, found in present.items() if name not in SCORED]:
        groups = {"training": set().union(*trained), **groups}
    for name, found in groups.items():
        if absent := [label for label in classes if label not in found]:
            findings.notes.append(f"No {name} clip is labelled with {listed(absent)}.")
