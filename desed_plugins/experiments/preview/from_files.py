"""Drawing clips from audio files and folders, for a user who has no config."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from desed_plugins.builtin.config import Data, Features
from desed_plugins.data.audio import audio_under
from desed_plugins.data.cells import Sheet, Table, fold
from desed_plugins.data.clip_names import ClipIndex
from desed_plugins.data.probing import AudioFile, Fault, probe
from desed_plugins.data.splits import Split
from desed_plugins.data.tables import read_events, read_tags
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.preview.material import Material, geometry_of

MAX_NAMED = 36
LABEL_COLUMNS = {"synth": "event_label", "weak": "event_labels"}


def draw_from_files(
    sources: Sequence[Path], tables: Sequence[Path], n_clips: int, rng: np.random.Generator
) -> Material:
    """Every file that is named, and `n_clips` of each kind from the folders.

    A clip with strong labels takes the part of a synthetic one, and any other that of a recording.
    """
    named = list(dict.fromkeys(path for path in sources if not path.is_dir()))
    if len(named) > MAX_NAMED:
        raise UserError(f"{len(named)} files are named; the limit is {MAX_NAMED}. Name their folder instead.")
    if faults := [f"{path} is {fault}." for path in named if isinstance(fault := probe(path), Fault)]:
        raise UserError("\n".join(faults))
    listing = list(dict.fromkeys(path for it in sources if it.is_dir() for path in audio_under(it)))
    paths = list(dict.fromkeys(named + [listing[index] for index in rng.permutation(len(listing))]))
    # Two folders may each have a file of one name.
    n_alike = Counter(path.name for path in paths)
    rest = {path.name if n_alike[path.name] == 1 else str(path): path for path in paths}

    labels, classes = _read_labels(tables, rest)
    splits, unusable = [], list[str]()
    for kind, rows in (labels | {"unlabeled": None}).items():
        labelled = rest.keys() if rows is None else set(rows.filename)
        own = {clip: path for clip, path in rest.items() if clip in labelled}
        rest = {clip: path for clip, path in rest.items() if clip not in own}
        n_wanted = n_clips + len(set(named).intersection(own.values()))
        if files := dict(islice(_usable(own, unusable), n_wanted)):
            splits.append(Split.of(kind, files, rows, {}))
    if not splits:
        raise UserError(f"None of the clips can be used: {listed(unusable)}")

    longest_s = max(seconds for split in splits for seconds in split.durations_s.values())
    timing, feats = Data(audio_max_len=min(math.ceil(longest_s), Data().audio_max_len)), Features()
    notes = [f"These clips were passed over: {listed(unusable)}"] if unusable else []
    # Plugins count on at least one class.
    return Material(splits, classes or [""], geometry_of(timing, feats), feats, notes)


def _usable(clips: Mapping[str, Path], unusable: list[str]) -> Iterator[tuple[str, AudioFile]]:
    for clip, path in clips.items():
        if isinstance(file := probe(path), Fault):
            unusable.append(f"{clip} ({file})")
        else:
            yield clip, file


def _read_labels(
    tables: Sequence[Path], clips: Mapping[str, Path]
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Strong labels, then tags, under the clips' names; and the classes, each spelt as it is most often."""
    paths, spellings = dict[str, Path](), Counter[str]()
    for path in tables:
        table = Table([Sheet(path, ["filename"])], is_text=lambda _: True)
        if not (kind := next((it for it, column in LABEL_COLUMNS.items() if column in table.columns), None)):
            raise UserError(f"{path} needs the columns onset, offset and event_label, or else event_labels.")
        if paths.setdefault(kind, path) != path:
            raise UserError(f"--labels takes one table of each kind, unlike {paths[kind]} and {path}.")
        for cell in table.text(LABEL_COLUMNS[kind]):
            spellings.update(map(str.strip, cell.split(",") if kind == "weak" else [cell]))
    classes = sorted({fold(name): name for name, _ in reversed(spellings.most_common()) if name}.values())
    readers = {"synth": read_events, "weak": read_tags}
    return {
        kind: _matched(read(paths[kind], classes), clips, paths[kind])
        for kind, read in readers.items()
        if kind in paths
    }, classes


def _matched(rows: pd.DataFrame, clips: Mapping[str, Path], table: Path) -> pd.DataFrame:
    """A table may name a clip with the folders that it lies in, or with some of them."""
    written = list(rows.filename.unique())
    index, meant = ClipIndex(written), dict[str, str]()
    depth = max(name.count("/") for name in written) + 1
    for clip, path in clips.items():
        parts = path.absolute().parts if depth > 1 else (path.name,)
        found = (index.find(Path(*parts[-n:]).as_posix()) for n in range(depth, 0, -1))
        if (at := next((it for it in found if it is not None), None)) is None:
            continue
        if meant.setdefault(written[at], clip) != clip:
            raise UserError(f"{table}: {written[at]} may be {meant[written[at]]} or {clip}.")
    if not meant:
        raise UserError(f"{table} labels none of the files. It has {listed(written, limit=3)}.")
    return rows.assign(filename=rows.filename.map(meant)).dropna(subset="filename")
