"""The data that recipes run on, checked before any training, and the facts by which it is recognised."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from desed_plugins.data.classes import classes_of
from desed_plugins.data.clip_names import plain
from desed_plugins.data.findings import Findings
from desed_plugins.data.host_configs import (
    LEAVE_OUT,
    SWITCHES,
    data_section,
    named_test_sets,
    names_split,
    paths_of,
    training_splits,
)
from desed_plugins.data.leaks import Leak, find_leaks
from desed_plugins.data.splits import Split, inspect_splits, without_leaks
from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes.naming import digest_of
from desed_plugins.experiments.recipes.results import SplitFacts
from desed_plugins.messages import say
from desed_plugins.settings import read_yaml

SHARED_KEYS = ("audio_max_len", "fs", *SWITCHES)


@dataclass(frozen=True)
class Part:
    keys: dict[str, Any]
    """Those of a config's `data:` that name it."""
    facts: dict[str, SplitFacts]

    @property
    def identity(self) -> Any:
        return [self.keys, {name: it.model_dump() for name, it in self.facts.items()}]


@dataclass(frozen=True)
class DataSet:
    classes: list[str]
    training: Part
    """With the validation set."""
    test_sets: dict[str, Part]
    training_splits: dict[str, Split]
    leaks: dict[str, list[Leak]]
    """For each test set, the few training clips that share its audio."""

    def tested_on(self, names: Iterable[str], allow_leak: bool) -> "DataSet":
        """The data for models that are tested on those sets.

        A run knows of one test set at most, so its config must name the clips to leave out.
        """
        leaks = [(name, leak) for name in names for leak in self.leaks[name]]
        for name, leak in leaks:
            say(f"Test set {name}: {leak.note_if_kept if allow_leak else leak.note_if_left_out}")
        if allow_leak or not leaks:
            return self
        splits = without_leaks(self.training_splits, (leak for _, leak in leaks))
        return replace(self, training=_training_part(self.training.keys, splits), training_splits=splits)


def read_data_set(path: Path, wanted: Iterable[Sequence[str]]) -> DataSet:
    """From a config for any host, of which only the classes and the data are taken.

    `wanted` has each recipe's test sets. Others are not read, and so need not be there.
    """
    config, findings = read_yaml(path), Findings()
    classes, data = classes_of(config), data_section(config)
    names = training_splits(data) + ["synth_val"] * names_split(data, "synth_val")
    if not (test_sets := named_test_sets(config)):
        raise UserError(f"{path} names no test set. Give it data.test_folder and data.test_tsv.")

    shared = {key: data[key] for key in SHARED_KEYS if data.get(key) is not None}
    keys = shared | {key: it for name in names for key, it in _keys(name, paths_of(data, name)).items()}
    trained = inspect_splits(keys | {LEAVE_OUT: data.get(LEAVE_OUT)}, names, classes, findings)
    tested, leaks = {}, {}
    for name in dict.fromkeys(name for it in wanted for name in chosen_test_sets(test_sets, it)):
        own, found = _keys("test", test_sets[name]), Findings()
        split = inspect_splits(shared | own, ["test"], classes, found)
        files = {key: it.files for key, it in (trained | split).items()}
        leaks[name] = find_leaks(files, data.get("allow_leak") is True, found)
        findings.errors += [f"Test set {name}: {error}" for error in found.errors]
        findings.notes += [f"Test set {name}: {note}" for note in found.notes if note not in findings.notes]
        tested[name] = Part(own, _facts(split))
    findings.report()
    return DataSet(classes, _training_part(keys, trained), tested, trained, leaks)


def chosen_test_sets(available: Collection[str], wanted: Sequence[str]) -> list[str]:
    """Those of a recipe that the data has. Data without the first is other data, and uses all its own."""
    if wanted and wanted[0] in available:
        return [name for name in wanted if name in available]
    return list(available)


def _training_part(keys: Mapping[str, Any], splits: Mapping[str, Split]) -> Part:
    left_out = {name: sorted(split.left_out) for name, split in splits.items() if split.left_out}
    return Part({**keys, **({LEAVE_OUT: left_out} if left_out else {})}, _facts(splits))


def _keys(split: str, paths: Mapping[str, str]) -> dict[str, str]:
    """Absolute, since a host runs in its own folder."""
    return {f"{split}_{kind}": str(Path(path).resolve()) for kind, path in paths.items()}


def _facts(splits: Mapping[str, Split]) -> dict[str, SplitFacts]:
    return {
        name: SplitFacts(
            clips=len(split.files),
            missing=len(split.missing),
            labels=labels_digest(split.labels, split.files),
        )
        for name, split in splits.items()
    }


def labels_digest(table: pd.DataFrame | None, clips: Iterable[str] = ()) -> str:
    if table is None:
        return digest_of(sorted(map(plain, clips)))
    labels = table["event_labels" if "event_labels" in table else "event_label"].fillna("")
    return digest_of(sorted(set(zip(map(plain, table.filename), labels, strict=True))))
