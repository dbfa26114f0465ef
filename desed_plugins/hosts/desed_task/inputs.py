"""What DESED_task needs of its data beyond what our readers check, and tables in the form that it reads."""

import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from desed_plugins.data.splits import SCORED, UNLABELLED, Split
from desed_plugins.data.tables import read_durations
from desed_plugins.errors import UserError, listed
from desed_plugins.hosts.fixes import Patch, wrap

TEXT_COLUMNS = ("filename", "event_label", "event_labels")


def check_clip_names(splits: Mapping[str, Split]) -> None:
    """The scripts list only `*.wav`, and name each prediction `<stem>.wav`. Other clips would not count."""
    for name in splits.keys() & {*SCORED, *UNLABELLED}:
        if unfit := [clip for clip in splits[name].audio if clip != f"{Path(clip).stem}.wav"]:
            raise UserError(
                f"DESED_task needs its {name} clips as .wav files in one folder, unlike {listed(unfit)}. "
                "Convert them, or use `desed-plugins train`."
            )


def check_training(training: Mapping[str, Any], splits: Mapping[str, Split]) -> None:
    """Settings on which the scripts fail obscurely, or only after the last epoch."""
    n_clips = {name: len(split.audio) for name, split in splits.items()}
    if 0 in training.get("batch_size", ()):
        raise UserError(
            "DESED_task needs strong, weak and unlabelled clips in each batch, but training.batch_size has "
            "a 0. `desed-plugins train` can do without a group."
        )
    if training.get("validation_interval", 1) > training.get("n_epochs", sys.maxsize):
        raise UserError("training.validation_interval exceeds n_epochs, so there would be no best model.")
    if {"synth", "weak", "unlabeled"} <= n_clips.keys() and len(training.get("batch_size", ())) == 3:
        n_weak = round(n_clips["weak"] * training.get("weak_split", 1))
        available = [n_clips["synth"] + n_clips.get("strong", 0), n_weak, n_clips["unlabeled"]]
        if any(have < need for have, need in zip(available, training["batch_size"], strict=True)):
            raise UserError(
                f"training.batch_size is {training['batch_size']}, but there are only {available} strong, "
                "weak and unlabelled training clips."
            )


def serve_tables(data: Mapping[str, Any], splits: Mapping[str, Split]) -> Patch:
    """Answer the script's `pd.read_csv` of a split's tables with what our readers made of them."""
    labels = {Path(path): split for name, split in splits.items() if (path := data.get(f"{name}_tsv"))}
    durations = {Path(path): split for name, split in splits.items() if (path := data.get(f"{name}_dur"))}

    def read_csv(original: Any, source: Any, *args: Any, **options: Any) -> pd.DataFrame:
        path = Path(source) if isinstance(source, str | Path) else None
        if path in labels and (table := labels[path].labels) is not None:
            # The host drops each row with an empty cell, even in a column that it does not use.
            gaps = [
                name
                for name in table
                if name not in (*TEXT_COLUMNS, "confidence") and (table[name] == "").any()
            ]
            table = table.drop(columns=gaps)
        elif path in durations:
            # Read only now, since the script may have just written it. Hours of clips that are not
            # scored would lower the rate of false alarms.
            table = read_durations(path)
            table = table[table.filename.isin(durations[path].audio)]
        else:
            return original(source, *args, **options)
        # Through text, so that further columns get the types that pandas would give them.
        as_written = {
            "sep": "\t",
            "dtype": dict.fromkeys(TEXT_COLUMNS, str),
            "keep_default_na": False,
            "na_values": [""],
        }
        return original(io.StringIO(table.to_csv(sep="\t", index=False)), *args, **options | as_written)

    return wrap(pd, "read_csv", read_csv)
