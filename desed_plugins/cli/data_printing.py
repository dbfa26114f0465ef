"""What the `data` commands show."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

from desed_plugins.data.check import Report, class_counts
from desed_plugins.data.splits import Split
from desed_plugins.errors import listed

if TYPE_CHECKING:
    from desed_plugins.experiments.data_sets.download import Outcome

DERIVED = "Event boundaries are derived from the recordings' energy."


def print_check(report: Report) -> None:
    if not report.splits:
        return
    headings = ("split", "clips", "unusable", "audio", "each", "Hz", "channels")
    _print_table(headings, [_split_row(split) for split in report.splits.values()])
    counts = {name: class_counts(it) for name, it in report.splits.items() if it.labels is not None}
    if counts:
        rows = [[label, *(_class_cell(it, label) for it in counts.values())] for label in report.classes]
        _print_table(("class", *counts), rows)
        print("Strong labels: clips / events / their duration. Weak labels: clips.")
    if not report.decoded:
        print("The audio was not decoded. --decode also finds damage inside a file, NaN and silence.")


def print_synth(configs: Sequence[Path], derived: bool) -> None:
    baseline, *fdy_sed = (shlex.quote(str(path)) for path in configs)
    print(*[DERIVED] * derived, "To train:", sep="\n")
    print(f"  desed-plugins train {baseline}")
    if fdy_sed:
        print(f"  desed-plugins run RECIPE/train_sed.py --conf_file {baseline}")
        print(f"  desed-plugins run FDY-SED/main.py --conf_file {fdy_sed[0]}")
    else:
        print("DESED_task and FDY-SED need all five splits, so this set is for the embedded trainer only.")


def print_mismatch(picture: Path, config: Path | None, derived: bool) -> None:
    print(*[DERIVED] * derived, f"How often the classes meet: {picture}", sep="\n")
    if config:
        print(f"Your config, with this set for its test: {config}")
    print("The paper's own set was never released, so scores on this one do not compare with the paper's.")


def print_benchmark(config: Path) -> None:
    print(DERIVED)
    print(f"Run it: desed-plugins recipe run 'esc10_*' --data {shlex.quote(str(config))}")


def print_download(outcomes: Mapping[str, "Outcome"], out: Path) -> None:
    rows = [[folder, str(it.n_clips), str(it.n_gone), str(it.n_failed)] for folder, it in outcomes.items()]
    _print_table(("folder", "clips", "gone", "failed"), rows)
    for outcome in outcomes.values():
        if outcome.missing_list:
            print(f"Listed with the reasons: {outcome.missing_list}")
    if any(outcome.missing_list for outcome in outcomes.values()):
        print("Run this again to retry them, or add `skip_missing: true` beside the config's folders.")
    print(f"Next: desed-plugins data check {shlex.quote(str(out / 'config.yaml'))}")


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    columns = (Column(name, justify="right" if index else "left") for index, name in enumerate(headings))
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    # Names are the user's text: not markup, and never cut to fit.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def _split_row(split: Split) -> list[str]:
    files = split.files.values()
    seconds = [file.duration_s for file in files] or [0.0]
    lengths = "-".join(dict.fromkeys(f"{length:.1f}" for length in (min(seconds), max(seconds))))
    kinds = (Counter(file.sample_rate for file in files), Counter(file.channels for file in files))
    commonest = (listed([str(value) for value, _ in kind.most_common()], limit=3) for kind in kinds)
    return [
        split.name,
        str(len(files)),
        str(len(split.faults)),
        _time(sum(seconds)),
        f"{lengths} s",
        *commonest,
    ]


def _class_cell(counts: pd.DataFrame, label: str) -> str:
    if label not in counts.index:
        return "0"
    if "events" not in counts:
        return str(counts.clips[label])
    return f"{counts.clips[label]} / {counts.events[label]} / {_time(counts.seconds[label])}"


def _time(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 3600 else ("min", 60) if seconds >= 60 else ("s", 1)
    return f"{seconds / size:.1f} {unit}"
