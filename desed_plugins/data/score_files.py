"""Folders of per-clip score files, in the form that sed_scores_eval and the challenge use.

That library allows no other file in the folder, so the clip scores are a table beside it.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from desed_plugins.data.cells import Sheet, Table, fold, read_tables
from desed_plugins.data.clip_names import ClipIndex, stem
from desed_plugins.data.scores import Scores, gather
from desed_plugins.errors import UserError, check_format, listed, suggest
from desed_plugins.files import atomic_path

TABLE_SUFFIXES = (".tsv", ".csv")
FRAME_COLUMNS = ("onset", "offset")
NOT_CLASSES = (*FRAME_COLUMNS, "filename", "index")
# Loosely, so that a column of faulty scores is refused as such and not overlooked.
NUMBER = re.compile(r"[-+.,\de]*|nan|[-+]?inf", re.IGNORECASE)
CLIP_SCORES_FORMAT = 1
CLIP_SCORES_TITLE = "desed-plugins clip scores: format"
# Frames abut, but for the rounding of times that were computed apart.
MAX_GAP_S = 1e-6


def tables_in(folder: Path) -> list[Path]:
    try:
        entries = [folder / name for name in sorted(it.name for it in folder.iterdir()) if name[0] != "."]
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from None
    if paths := [path for path in entries if path.suffix.lower() in TABLE_SUFFIXES]:
        return paths
    inner = [path.name for path in entries if path.is_dir()]
    raise UserError(
        f"{folder} holds no .tsv or .csv file."
        + (f" Name one of its folders: {listed(inner)}." if inner else "")
    )


def clip_scores_path(folder: Path) -> Path:
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.clips.tsv")


def classes_in(path: Path) -> list[str]:
    """The columns of a score file that hold scores, and no index or remark."""
    table = Table([Sheet(path, FRAME_COLUMNS)], is_text=lambda _: True)
    classes = [
        written
        for name, written in table.columns.items()
        if name not in NOT_CLASSES and all(map(NUMBER.fullmatch, table.text(name)[:1]))
    ]
    if not classes:
        raise UserError(f"{path} has neither the column event_label nor a column of scores for each class.")
    return classes


def read_scores(folder: Path, classes: Sequence[str] | None = None) -> list[Scores]:
    """A clip is named as its file is, less the suffix. By default the classes are the first file's."""
    paths = tables_in(folder)
    names = classes_in(paths[0]) if classes is None else classes
    parts = []
    for table in read_tables(paths, FRAME_COLUMNS, is_text=lambda _: False):
        parts += gather(_clips(table, names), names)
    if clip_scores_path(folder).exists():
        _add_clip_scores(clip_scores_path(folder), parts, names)
    return parts


def write_scores(scores: Scores | Sequence[Scores], folder: Path) -> None:
    """Write a file for each clip into a new folder, and the clip scores, if any, beside it."""
    parts = [scores] if isinstance(scores, Scores) else scores
    refuse_to_overwrite(folder)
    stems = [stem(Path(clip).name) for part in parts for clip in part.clips]
    if repeated := [name for name, count in Counter(stems).items() if count > 1]:
        raise UserError(f"Several clips would share each of these score files: {listed(repeated)}.")
    folder.mkdir(parents=True, exist_ok=True)
    files, tags = iter(stems), {}
    for part in parts:
        part.check("The model")
        for row, frames in enumerate(part.frames):
            name = next(files)
            with score_writer(folder / f"{name}.tsv", part.classes) as append:
                append(part.times_s, frames)
            if part.clip_scores is not None:
                tags[name] = part.clip_scores[row]
    if tags:
        write_clip_scores(tags, parts[0].classes, folder)


@contextmanager
def score_writer(
    path: Path, classes: Sequence[str], score_format: str = "%r"
) -> Iterator[Callable[[np.ndarray, np.ndarray], None]]:
    """Gives a function that appends (classes, frames) scores, given their (frames + 1,) times."""
    line = "\t".join(["%r", "%r", *[score_format] * len(classes)]) + "\n"

    def append(times_s: np.ndarray, frames: np.ndarray) -> None:
        cells = np.vstack([times_s[:-1], times_s[1:], frames]).T
        file.write(line * len(cells) % tuple(cells.ravel().tolist()))

    with _table(path, [[*FRAME_COLUMNS, *classes]]) as file:
        yield append


def write_clip_scores(by_stem: Mapping[str, np.ndarray], classes: Sequence[str], folder: Path) -> None:
    """Beside the `folder` of score files."""
    rows = [[name, *scores.tolist()] for name, scores in by_stem.items()]
    title = [f"{CLIP_SCORES_TITLE} {CLIP_SCORES_FORMAT}"]
    with _table(clip_scores_path(folder), [title, ["filename", *classes], *rows]):
        pass


def refuse_to_overwrite(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists. Name a new or empty folder for the scores.")
    if (beside := clip_scores_path(folder)).exists():
        raise UserError(f"{beside} exists, and would be read as the clip scores of {folder}.")


def _clips(table: Table, classes: Sequence[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for sheet in table.sheets:
        if not sheet.rows:
            raise UserError(f"{sheet.path} has no rows below its header.")
    onset, offset = (table.seconds(column) for column in FRAME_COLUMNS)
    table.refuse(offset <= onset, lambda row: f"offset {row['offset']} is not after onset {row['onset']}")
    follows = np.diff(table.sheet, prepend=-1) == 0
    table.refuse(
        follows & (np.abs(onset - np.roll(offset, 1)) > MAX_GAP_S),
        lambda row: f"the frame at {row['onset']} does not start where the one before it ends",
    )
    values = _class_columns(table, classes)
    table.check()
    stop = 0
    for sheet in table.sheets:
        start, stop = stop, stop + len(sheet.rows)
        yield sheet.path.stem, np.append(onset[start:stop], offset[stop - 1]), values[:, start:stop]


def _class_columns(table: Table, classes: Sequence[str]) -> np.ndarray:
    """(classes, rows). Minus infinity is a score: sed_scores_eval's median filter pads with it."""
    for name in classes:
        if fold(name) not in table.columns:
            sheet = table.sheets[0]
            hint = suggest(name, table.columns.values())
            raise UserError(
                f"{sheet.path}, row {sheet.header_line}: no column for the class {name!r}. {hint}"
            )
    return np.array([table.numbers(fold(name), "a score", lambda it: it < np.inf) for name in classes])


def _add_clip_scores(path: Path, parts: Sequence[Scores], classes: Sequence[str]) -> None:
    sheet = Sheet(path, ["filename"])
    if stated := re.search(rf"{CLIP_SCORES_TITLE} (\d+)", sheet.title):
        check_format(path, int(stated[1]), CLIP_SCORES_FORMAT)
    table = Table([sheet], is_text=lambda name: name == "filename")
    names, values = pd.Series(table.text("filename")), _class_columns(table, classes).T
    table.refuse(names.duplicated().to_numpy(), lambda row: f"{row['filename']} has an earlier row")
    table.check()
    index = ClipIndex(list(names))
    if lacking := [clip for part in parts for clip in part.clips if index.find(clip) is None]:
        raise UserError(f"{path} lacks the clip scores of {listed(lacking)}.")
    for part in parts:
        part.clip_scores = values[np.array([index.find(clip) for clip in part.clips])]


@contextmanager
def _table(path: Path, rows: Iterable[Iterable[object]]) -> Iterator[TextIO]:
    """Starts with `rows`, which may hold text that needs quotes."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)
        yield file
