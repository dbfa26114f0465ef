"""Tables that the config does not name and that may list left-out clips, such as pseudo-labels."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath

import pandas as pd

from desed_plugins.data.clip_names import plain
from desed_plugins.data.split_names import TRAINING
from desed_plugins.data.splits import Split, left_out_of_training


class OtherTables:
    """A left-out clip often has the same name in the test set, so the table's other clips decide."""

    def __init__(self, splits: Mapping[str, Split]) -> None:
        left_out = _names(left_out_of_training(splits))
        trained: set[str] = set()
        held_out: set[str] = set()
        for split in splits.values() if left_out else ():
            (trained if split.name in TRAINING else held_out).update(_names(split.files))
        # Generated sets number their clips alike, and such a name says nothing.
        self._left_out = left_out - trained
        self._only_trained, self._only_held_out = trained - held_out, held_out - trained

    def without_left_out(self, table: pd.DataFrame) -> pd.DataFrame:
        """Only if most of its other clips are training clips, and none is a test or validation clip."""
        if not self._left_out or "filename" not in list(table.columns):
            return table
        names = table["filename"].map({cell: _name(cell) for cell in table["filename"].unique()})
        others = set(names) - self._left_out
        if others & self._only_held_out or 2 * len(others & self._only_trained) <= len(others):
            return table
        kept = table[~names.isin(self._left_out)]
        return kept.reset_index(drop=True) if isinstance(table.index, pd.RangeIndex) else kept


def _name(cell: object) -> str:
    return plain(PurePath(str(cell)).name)


def _names(cells: Iterable[object]) -> set[str]:
    return set(map(_name, cells))
