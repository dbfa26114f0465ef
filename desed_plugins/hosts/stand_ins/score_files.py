"""The stand-in for sed_scores_eval's writing of a file for each clip, which is most of a test stage."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def write_sed_scores(original: Callable[..., None], scores: Any, folder: Any, **checks: Any) -> None:
    """The same bytes, for tables that are known to be valid and to share their columns."""
    if not isinstance(scores, dict) or not all(set(it.dtypes) == {np.dtype(float)} for it in scores.values()):
        return original(scores, folder, **checks)
    Path(folder).mkdir(parents=True, exist_ok=True)
    header = next(iter(scores.values()))[:0].to_csv(sep="\t", index=False, lineterminator="\n")
    for clip, table in scores.items():
        Path(folder, f"{clip}.tsv").write_text(header + _rows(table), encoding="utf-8")
    return None


def _rows(table: pd.DataFrame) -> str:
    """Finding a number's digits is the slow part, and a median filter repeats many numbers."""
    places, distinct = pd.factorize(table.to_numpy().view(np.int64).ravel())
    texts = np.array(list(map(repr, distinct.view(float).tolist())), dtype=object)
    return "\n".join(map("\t".join, texts[places].reshape(table.shape).tolist())) + "\n"
