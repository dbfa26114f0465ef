"""The run record: `desed_plugins.json` in the host's output folder."""

import json
import platform
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from desed_plugins.files import atomic_path, read_versioned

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
    left_out_of_training: list[str] = field(default_factory=list)
    """The names of training clips that are test clips too, or that the config's `leave_out` names."""
    checkpoint: str | None = None
    """The one that the run resumed from, or that it only tested."""
    plugins: dict[str, dict[str, Any]] = field(default_factory=dict)
    activity: dict[str, int] = field(default_factory=dict)
    steps: int = 0
    repairs: list[str] = field(default_factory=list)
    shims: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The repairs and shims that did not fit the script, each with the reason."""
    augmentations: dict[str, str] = field(default_factory=dict)
    """What was done about each of the script's own, to keep views aligned."""
    approximations: list[str] = field(default_factory=list)
    left_alone: list[str] = field(default_factory=list)
    scores: list[dict[str, Any]] = field(default_factory=list)
    post_processing: dict[str, dict[str, Any]] = field(default_factory=dict)
    time_s: dict[str, float] = field(default_factory=dict)
    energy_kwh: dict[str, float] = field(default_factory=dict)
    energy_estimated: dict[str, list[str]] = field(default_factory=dict)
    """For each stage, which of cpu, gpu and ram had no energy counter."""
    lacks_earlier_costs: bool = False
    """Whether training went on from a checkpoint that did not say what time and energy it had taken."""
    versions: dict[str, str] = field(default_factory=library_versions)

    def add_costs(self, stage: str, time_s: float, energy_kwh: float, estimated: Iterable[str]) -> None:
        self.time_s[stage] = self.time_s.get(stage, 0) + time_s
        self.energy_kwh[stage] = self.energy_kwh.get(stage, 0) + energy_kwh
        self.energy_estimated[stage] = sorted({*self.energy_estimated.get(stage, ()), *estimated})

    def costs(self, stage: str) -> dict[str, Any]:
        """As `add_costs` takes them."""
        return {
            "time_s": self.time_s.get(stage, 0.0),
            "energy_kwh": self.energy_kwh.get(stage, 0.0),
            "estimated": self.energy_estimated.get(stage, []),
        }

    def save(self, folder: Path) -> None:
        with atomic_path(folder / RECORD_NAME, durable=True) as scratch:
            scratch.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")


def read_record(folder: Path) -> dict[str, Any]:
    """Empty if the folder has none."""
    return read_versioned(path, RECORD_FORMAT) if (path := folder / RECORD_NAME).exists() else {}


def set_aside_earlier_record(folder: Path) -> None:
    """Keep the record of an earlier run in the same folder, as `desed_plugins.N.json`."""
    record = folder / RECORD_NAME
    if record.exists():
        record.rename(next(path for n in count(1) if not (path := record.with_suffix(f".{n}.json")).exists()))
