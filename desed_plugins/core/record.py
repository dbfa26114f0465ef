"""The run record: `desed_plugins.json` in the host's output folder."""

import json
import platform
from dataclasses import asdict, dataclass, field
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from desed_plugins.files import atomic_path

RECORD_NAME = "desed_plugins.json"
RECORD_FORMAT = 1
LIBRARIES = (
    "desed-plugins",
    "torch",
    "torchaudio",
    "pytorch-lightning",
    "torchmetrics",
    "numpy",
    "pandas",
    "psds-eval",
    "sed-scores-eval",
    "codecarbon",
)


def library_versions() -> dict[str, str]:
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {"python": platform.python_version()} | {name: it.version for name, it in installed.items() if it}


@dataclass
class RunRecord:
    format: int = RECORD_FORMAT
    status: str = "running"
    host: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    classes: list[str] = field(default_factory=list)
    checkpoint: str | None = None
    """The one that the run resumed from, or that it only tested."""
    plugins: dict[str, dict[str, Any]] = field(default_factory=dict)
    activity: dict[str, int] = field(default_factory=dict)
    steps: int = 0
    repairs: list[str] = field(default_factory=list)
    shims: list[str] = field(default_factory=list)
    approximations: list[str] = field(default_factory=list)
    left_alone: list[str] = field(default_factory=list)
    scores: list[dict[str, Any]] = field(default_factory=list)
    post_processing: dict[str, dict[str, Any]] = field(default_factory=dict)
    time_s: dict[str, float] = field(default_factory=dict)
    energy_kwh: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=library_versions)

    def save(self, folder: Path) -> None:
        with atomic_path(folder / RECORD_NAME) as scratch:
            scratch.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")


def set_aside_earlier_record(folder: Path) -> None:
    """Keep the record of an earlier run in the same folder, as `desed_plugins.N.json`."""
    record = folder / RECORD_NAME
    if record.exists():
        record.rename(next(path for n in count(1) if not (path := record.with_suffix(f".{n}.json")).exists()))
