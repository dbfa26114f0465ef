"""Label and duration tables, as people save them. Errors name the file, the row and the cause."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import pandas as pd

from desed_plugins.errors import UserError, suggest
from desed_plugins.files import atomic_path, read_text

EVENT_COLUMNS = ["filename", "onset", "offset", "event_label"]
DELIMITERS = "\t,;"
MAX_TITLE_ROWS = 20


def read_events(path: Path, classes: Sequence[str]) -> pd.DataFrame:
    """Strong labels. A clip without events is one row with only its file name."""
    table = _Table(path, EVENT_COLUMNS)
    rows = table.rows
    is_event = (rows[EVENT_COLUMNS[1:]] != "").any(axis=1)
    onset, offset = table.seconds("onset", is_event), table.seconds("offset", is_event)
    table.refuse(offset < onset, lambda row: f"offset {row.offset} is before onset {row.onset}")
    labels = table.labels(rows.event_label[is_event], classes)
    return rows.assign(onset=onset, offset=offset, event_label=labels).reset_index(drop=True)


def read_tags(path: Path, classes: Sequence[str]) -> pd.DataFrame:
    """Weak labels: `event_labels` holds a clip's classes, joined by commas, or nothing."""
    table = _Table(path, ["filename", "event_labels"])
    tags = table.rows.event_labels.str.split(",").explode().str.strip()
    labels = table.labels(tags[tags != ""], classes)
    joined = labels.groupby(table.rows.filename[labels.index].to_numpy()).agg(",".join)
    by_clip = table.rows.filename.map(joined.to_dict()).fillna("")
    return table.rows.assign(event_labels=by_clip).drop_duplicates("filename").reset_index(drop=True)


def read_durations(path: Path) -> pd.DataFrame:
    table = _Table(path, ["filename", "duration"])
    duration = table.seconds("duration", table.rows.filename != "")
    first = duration.groupby(table.rows.filename).transform("first")
    table.refuse(duration != first, lambda row: f"{row.filename} has another duration in an earlier row")
    return table.rows.assign(duration=duration).drop_duplicates("filename").reset_index(drop=True)


def merge_overlaps(events: pd.DataFrame) -> pd.DataFrame:
    """Join events of one class and clip that overlap or touch. Rows keep their order."""
    ordered = events.dropna(subset="event_label").sort_values(["filename", "event_label", "onset"])
    track = [ordered.filename, ordered.event_label]
    reach = ordered.offset.groupby(track).cummax().groupby(track).shift()
    continues = ordered.onset <= reach
    offset = ordered.offset.groupby((~continues).cumsum()).transform("max")
    return events.assign(offset=offset).drop(ordered.index[continues]).reset_index(drop=True)


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic_path(path) as scratch:
        table.to_csv(scratch, sep="\t", index=False, float_format="%.3f")


class _Table:
    """The cells below a header, as text, indexed by their line in the file."""

    def __init__(self, path: Path, required: Sequence[str]) -> None:
        self._path = path
        lines = io.StringIO(read_text(path)).readlines()
        header_line, delimiter, columns = self._find_header(lines, required)
        reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True)
        cells = {}
        try:
            for row in reader:
                if any(row := [cell.strip() for cell in row]):
                    cells[header_line + reader.line_num] = row + [""] * (len(columns) - len(row))
        except csv.Error as error:
            self._fail(header_line + reader.line_num, f"a quotation mark is out of place ({error})")
        for line, row in cells.items():
            if any(row[max(index for index, name in enumerate(columns) if name) + 1 :]):
                self._fail(line, "more cells than the header has. Quote cells that hold the separator")
        if not cells:
            raise UserError(f"{path} has no rows below its header.")
        named = {
            name: index for index, name in enumerate(columns) if name and not name.startswith("unnamed:")
        }
        self.rows = pd.DataFrame(
            {name: [row[index] for row in cells.values()] for name, index in named.items()}, index=list(cells)
        )
        self.refuse(self.rows.filename == "", lambda _: "the file name is empty")

    def seconds(self, column: str, needed: pd.Series) -> pd.Series:
        text = self.rows[column]
        self.refuse(text.str.contains(","), lambda row: f"{column} {row[column]!r} has a decimal comma")
        values = pd.to_numeric(text, errors="coerce").astype(float)
        valid = values.between(0, math.inf, inclusive="left")
        self.refuse(needed & ~valid, lambda row: f"{column} {row[column]!r} is not a time in seconds")
        return values

    def labels(self, written: pd.Series, classes: Sequence[str]) -> pd.Series:
        """The classes that `written` names, whatever its case and spaces."""
        spelled = {_fold(name): name for name in classes}
        meaning = {text: text if text in classes else spelled.get(_fold(text)) for text in written.unique()}
        labels = written.map(meaning)
        for line, text in written[labels.isna()].items():
            self._fail(line, f"unknown label {text.strip()!r}. {suggest(text, classes)}".removesuffix("."))
        return labels

    def refuse(self, faulty: pd.Series, cause: Callable[[pd.Series], str]) -> None:
        for line, row in self.rows[faulty].head(1).iterrows():
            self._fail(line, cause(row))

    def _find_header(self, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
        for number, line in enumerate(lines[:MAX_TITLE_ROWS], start=1):
            for delimiter in DELIMITERS:
                columns = [_fold(cell.strip().strip('"')) for cell in line.split(delimiter)]
                if set(required) <= set(columns):
                    for name in required:
                        if columns.count(name) > 1:
                            self._fail(number, f"the column '{name}' appears twice")
                    return number, delimiter, columns
        raise UserError(
            f"{self._path} has no header with the columns {', '.join(required)}, "
            "separated by tabs, commas or semicolons."
        )

    def _fail(self, line: int, cause: str) -> NoReturn:
        raise UserError(f"{self._path}, row {line}: {cause}{'' if cause.endswith('?') else '.'}")


def _fold(name: str) -> str:
    return "_".join(name.casefold().split())
