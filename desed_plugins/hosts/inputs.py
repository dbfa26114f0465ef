"""What the hosts need of their inputs beyond what our readers check, and tables as they read them."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from desed_plugins.data.durations import durations_table
from desed_plugins.data.other_tables import OtherTables
from desed_plugins.data.split_names import SCORED, TESTING, TRAINING, UNLABELLED
from desed_plugins.data.splits import Split, folders_of
from desed_plugins.data.tables import read_durations
from desed_plugins.errors import UserError, listed
from desed_plugins.hosts.fixes import DONE, Patch, wrap

UNKNOWN_CLASSES = "the script keeps its classes in a place of its own, and the config has no `classes:`"
TEXT_COLUMNS = ("filename", "event_label", "event_labels")


def check_clip_names(splits: Mapping[str, Split]) -> None:
    """The scripts list only `*.wav`, and name each prediction `<stem>.wav`. Other clips would not count."""
    for name in splits.keys() & {*SCORED, *UNLABELLED}:
        if unfit := [clip for clip in splits[name].audio if clip != f"{Path(clip).stem}.wav"]:
            raise UserError(
                f"The script needs its {name} clips as .wav files in one folder, unlike {listed(unfit)}. "
                "Convert them, or use `desed-plugins train`."
            )


def check_batch_sizes(sizes: Sequence[int], available: Sequence[int]) -> None:
    """`available` is each group's number of training clips. The scripts fail obscurely on too few."""
    if 0 in sizes:
        raise UserError(
            "The script needs clips of every group in each batch, but batch_size has a 0. "
            "`desed-plugins train` can do without a group."
        )
    if any(have < need for have, need in zip(available, sizes, strict=True)):
        raise UserError(
            f"batch_size is {list(sizes)}, but these groups have only {list(available)} training clips."
        )


def n_training_clips(split: Split, training: Mapping[str, Any]) -> int:
    """The rest of the weak clips are for validation."""
    return round(len(split.audio) * (training.get("weak_split", 1) if split.name == "weak" else 1))


def typed_path(flag: str, value: str, typed_in: Path) -> Path:
    """An input's path is relative to where it was typed, or else to the script."""
    for path in (typed_in / value, Path(value)):
        if path.exists():
            return path.absolute()
    raise UserError(f"--{flag}: {typed_in / value} does not exist.")


def serve_tables(data: Mapping[str, Any], splits: Mapping[str, Split]) -> Patch:
    """Answer the script's `pd.read_csv` of a split's tables with what our readers made of them.

    Any other table of training clips that it reads lacks the clips that are left out of training.
    """
    # Of splits that share a table the last is served: a test set stays whole, and left-out clips stay out.
    ranked = sorted(splits.values(), key=lambda split: (split.name in TESTING, bool(split.left_out)))
    labels = {Path(path): split for split in ranked if (path := data.get(f"{split.name}_tsv"))}
    others = OtherTables(splits)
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
            # Only now, since the script may have just written it. Hours of clips that are not scored
            # would lower the rate of false alarms.
            written = dict(read_durations(path)[["filename", "duration"]].to_numpy()) if path.exists() else {}
            measured = durations[path].durations_s
            table = durations_table({clip: written.get(clip, known) for clip, known in measured.items()})
        else:
            read = original(source, *args, **options)
            return others.without_left_out(read) if path and isinstance(read, pd.DataFrame) else read
        # Through text, so that further columns get the types that pandas would give them.
        as_written = {
            "sep": "\t",
            "dtype": dict.fromkeys(TEXT_COLUMNS, str),
            "keep_default_na": False,
            "na_values": [""],
        }
        return original(io.StringIO(table.to_csv(sep="\t", index=False)), *args, **options | as_written)

    return wrap(pd, "read_csv", read_csv)


def unlist_missing(owner: Any, data: Mapping[str, Any], splits: Mapping[str, Split]) -> Patch:
    """Keep missing clips, and those left out of training, from the script's listings by `owner.glob`."""
    # The script lists a scored split's folder to measure its clips, and a labelled split may share it.
    scored = {folder for name in splits if name not in TRAINING for folder in folders_of(data, name)}
    unusable = {
        folder / clip
        for name, it in splits.items()
        for folder in folders_of(data, name)
        for clip in (*it.missing, *(it.left_out if name in UNLABELLED or folder not in scored else ()))
    }

    def listing(original: Any, *args: Any, **kwargs: Any) -> list[str]:
        return [path for path in original(*args, **kwargs) if Path(path) not in unusable]

    return wrap(owner, "glob", listing) if unusable and hasattr(owner, "glob") else DONE
