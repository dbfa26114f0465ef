"""Tables for the terminal."""

import inspect
import shlex
from collections.abc import Mapping
from pathlib import Path

from rich import box
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from desed_plugins.cli.console import console
from desed_plugins.core.plugin import Bundle, Plugin
from desed_plugins.core.record import RunRecord
from desed_plugins.core.registry import PLUGINS, WARPS
from desed_plugins.hosts.adapter import Findings
from desed_plugins.hosts.description import FILE_NAME
from desed_plugins.settings import typed


def print_plugins() -> None:
    entries = {name: PLUGINS.load(name) for name in PLUGINS.names()}
    bundles = {name: entry for name, entry in entries.items() if isinstance(entry, Bundle)}
    for name in sorted(entries.keys() - bundles, key=lambda name: (entries[name].stage, name)):
        _heading(name, (inspect.getdoc(entries[name]) or "").partition("\n")[0])
        console.print(Padding(_options(entries[name]), (0, 0, 1, 2), expand=False))
    for name, bundle in bundles.items():
        _heading(name, bundle.summary)
        presets = [
            f"{member}.{key}={typed(value)}"
            for member, it in bundle.members.items()
            for key, value in it.items()
        ]
        console.print("  " + " --set ".join([f"--plugins {','.join(bundle.members)}", *presets]) + "\n")
    console.print(f"Warps for random_warp.methods: {', '.join(WARPS.names())}")


def print_demo(records: Mapping[str, RunRecord], picture: Path, config: Path) -> None:
    table = Table("run", "model", "PSDS1", "PSDS2", "convention", "training", box=box.SIMPLE_HEAD)
    for name, record in records.items():
        for score in record.scores:
            figures = (f"{score[key]:.3f}" for key in ("psds1", "psds2"))
            table.add_row(
                name, score["model"], *figures, score["convention"], f"{record.time_s['train']:.0f} s"
            )
    console.print(table)
    print("One seed on a small set: this shows that training works, not how much the plugins gain.")
    print(f"What the plugins did to a clip: {picture}")
    print(f"Try others: desed-plugins train {shlex.quote(str(config))} --plugins bi_bds")


def print_diagnosis(facts: Mapping[str, str], findings: Findings, found: str) -> None:
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for row in {**facts, "Shims": ", ".join(findings.shims)}.items():
        table.add_row(*row)
    console.print(table)
    sections = {
        "Repairs": [f"{name}: {effect}" for name, effect in findings.repairs.items()],
        "Skipped, as they do not fit this script": [
            f"{name}: {why}" for name, why in findings.skipped.items()
        ],
        f"Found in the script, as {FILE_NAME} would say it": found.splitlines(),
        "Beside the papers' baseline": findings.differences,
        "Missing or wrong": findings.missing or ["Nothing."],
    }
    for title, lines in sections.items():
        if lines:
            console.print(Text(f"\n{title}", "bold"))
            print("\n".join(f"  {line}" for line in lines))


def _heading(name: str, summary: str) -> None:
    console.print(Text.assemble((name, "bold"), "  ", summary))


def _options(plugin: type[Plugin]) -> Table:
    table = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
    for name, field in plugin.model_fields.items():
        default = "(required)" if field.is_required() else typed(field.get_default(call_default_factory=True))
        table.add_row(f"{name}={default}", field.description or "")
    return table
