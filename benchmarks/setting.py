"""What a section is given."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]


class Missing(Exception):
    """What a section needs and lacks."""


@dataclass(frozen=True)
class Setting:
    device: str
    quick: bool
    scratch: Path
    """An empty folder, removed after the section."""
    published: Path | None
    soundbank: Path | None

    def soundbank_for_scaper(self) -> Path:
        if not self.soundbank or not find_spec("scaper"):
            raise Missing("--soundbank and the extra `synth`")
        return self.soundbank.resolve()


def clone_of(host: str) -> Path:
    variable = f"{host.upper().replace('-', '_')}_DIR"
    clone = Path(os.environ.get(variable) or REPOSITORY / "third_party" / host).resolve()
    if not clone.is_dir():
        raise Missing(f"a clone of {host} in {variable}")
    return clone


def script_of_2023() -> Path:
    return clone_of("DESED_task") / "recipes/dcase2023_task4_baseline/train_sed.py"
