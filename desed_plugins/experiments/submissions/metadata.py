"""A system's `.meta.yaml`: what it must hold, and writing it so that the organisers read it whole."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from desed_plugins.data.findings import Findings
from desed_plugins.experiments.submissions.years import Year
from desed_plugins.settings import overlaid

ENERGY = "system.complexity.energy_consumption"
BASELINE_ENERGY = "system.complexity.baseline_energy_consumption"
MACS = "system.complexity.macs"
# Keys that are only likely, each with the other form that is accepted.
OTHER_FORMS = {MACS: "system.complexity.MACs"} | {
    f"results.development_dataset.overall.{name}": f"results.devtest.desed.{name}"
    for name in ("PSDS1", "PSDS2")
}
TYPES: dict[str, tuple[Any, str]] = {
    "submission.label": (str, "text"),
    "submission.name": (str, "text"),
    "submission.abbreviation": (str, "text"),
    "system.description.input_sampling_rate": (int | float, "a number"),
    "system.description.acoustic_features": (str | list, "text or a list"),
    "system.complexity.total_parameters": (int, "a whole number"),
}


def inspect_metadata(metadata: Mapping[str, Any], year: Year, findings: Findings) -> None:
    """Errors for what the organisers refuse or call mandatory, and notes for what they ask for."""
    metadata = with_likely_keys(metadata, year)
    figures = dict.fromkeys(year.figures, (float, "a number from 0 to 1"))
    for key, (kind, described) in (TYPES | figures).items():
        if (value := _at(metadata, key)) in (None, ""):
            findings.errors.append(f"{key} is missing.")
        elif not isinstance(value, kind) or (key in figures and not 0 <= value <= 1):
            findings.errors.append(f"{key} is {value!r}. It must be {described}.")
        elif key.startswith("submission") and "baseline" in str(value).lower():
            findings.errors.append(f"{key} must not contain 'baseline'.")
    findings.errors += [
        f"{key} is still that of the organisers' example."
        for key, value in year.example.items()
        if _at(metadata, key) == value
    ]
    findings.errors += _author_problems(_at(metadata, "submission.authors"))
    if isinstance(system := metadata.get("system"), Mapping) and "source_code" not in system:
        findings.errors.append("system.source_code must be there, even if it is null.")
    for key in (f"{ENERGY}.{stage}" for stage in year.energy):
        if not isinstance(_at(metadata, key), int | float):
            lines = findings.errors if year.needs_energy else findings.notes
            lines.append(f"{key} is missing. Give it as a number of kWh.")
    wanted = ("system.source_code", MACS, *(f"{BASELINE_ENERGY}.{stage}" for stage in year.baseline_energy))
    findings.notes += [f"{key} is missing." for key in wanted if _at(metadata, key) is None]
    if estimated := _at(metadata, f"{ENERGY}.estimated"):
        findings.notes.append(f"The energy is an estimate, not a measurement, for: {', '.join(estimated)}.")


def with_likely_keys(metadata: Mapping[str, Any], year: Year) -> dict[str, Any]:
    """What stands only under a key's other form is repeated under the likely one."""
    found = {key: _at(metadata, OTHER_FORMS[key]) for key in (MACS, *year.figures) if key in OTHER_FORMS}
    return overlaid(nested({key: value for key, value in found.items() if value is not None}), metadata)


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} as {"a": {"b": 1}}."""
    sections: dict[str, Any] = {}
    for key, value in values.items():
        *path, name = key.split(".")
        reduce(lambda section, part: section.setdefault(part, {}), path, sections)[name] = value
    return sections


def write_metadata(metadata: Mapping[str, Any], path: Path) -> None:
    """The organisers' validator cuts each line at a #, even within quotes."""
    text = yaml.dump(dict(metadata), Dumper=_Quoting, sort_keys=False, allow_unicode=True, width=math.inf)
    path.write_text(text.replace("#", r"\x23"), encoding="utf-8")


class _Quoting(yaml.SafeDumper):
    """Escapes count only within double quotes."""


_Quoting.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if "#" in text else None),
)


def _author_problems(authors: Any) -> Iterator[str]:
    if not authors or not isinstance(authors, list) or not all(isinstance(it, Mapping) for it in authors):
        yield "submission.authors is missing."
        return
    for number, author in enumerate(authors, start=1):
        yield from (
            f"The {key} of author {number} is missing."
            for key in ("firstname", "lastname")
            if not author.get(key)
        )
    if (n_corresponding := sum(bool(author.get("corresponding")) for author in authors)) != 1:
        yield f"One author must be corresponding, not {n_corresponding}."


def _at(values: Any, key: str) -> Any:
    for name in key.split("."):
        values = values.get(name) if isinstance(values, Mapping) else None
    return values
