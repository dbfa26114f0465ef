"""The flags that FDY-SED lacks, under DESED_task's names where it has them."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError
from desed_plugins.hosts.inputs import typed_path

MAX_SEED = 2**32 - 1
ARGUMENTS: dict[str, dict[str, Any]] = {
    "conf_file": {"help": "In place of configs/config.yaml."},
    "log_dir": {"help": "In place of the config's generals.save_folder."},
    "seed": {"type": int, "help": "In place of the config's training.seed."},
    "repeats": {"type": int, "help": "Number of runs, each with the next seed. Default: 1."},
    "tested_epoch": {
        "choices": ("best", "last"),
        "help": "Default: best. FDY-SED's published runs had last.",
    },
    "resume_from_checkpoint": {"help": "A run's last.ckpt. A killed run resumes without this flag."},
    "test_from_checkpoint": {"help": "Only test a run's folder (its best weights), or its last.ckpt."},
}


@dataclass(frozen=True)
class Flags:
    conf_file: Path | None = None
    log_dir: Path | None = None
    seed: int | None = None
    repeats: int | None = None
    tested_epoch: str = "best"
    resume_from_checkpoint: Path | None = None
    test_from_checkpoint: Path | None = None

    @classmethod
    def of(cls, parsed: Namespace, typed_in: Path) -> "Flags":
        given = {
            it.name: value for it in fields(cls) if (value := getattr(parsed, it.name, None)) is not None
        }
        for name in given.keys() & {"conf_file", "resume_from_checkpoint", "test_from_checkpoint"}:
            given[name] = typed_path(name, given[name], typed_in)
        if "log_dir" in given:
            given["log_dir"] = typed_in / given["log_dir"]
        return cls(**given)

    def __post_init__(self) -> None:
        if self.repeats is not None and self.repeats < 1:
            raise UserError(f"--repeats {self.repeats}: there must be at least one run.")
        if self.resume_from_checkpoint and self.test_from_checkpoint:
            raise UserError("Give --resume_from_checkpoint or --test_from_checkpoint, not both.")
        if (self.resume_from_checkpoint or self.test_from_checkpoint) and (
            (self.repeats or 1) > 1 or self.seed is not None
        ):
            raise UserError("A checkpoint is one run with its own seed. Leave out --repeats and --seed.")

    def seeds(self, configured: Any) -> list[int]:
        first, n_runs = configured if self.seed is None else self.seed, self.repeats or 1
        if not isinstance(first, int) or not 0 <= first <= MAX_SEED + 1 - n_runs:
            raise UserError(f"The seed is {first!r}. Each run's must be a whole number from 0 to {MAX_SEED}.")
        return list(range(first, first + n_runs))


def add_flags(parser: ArgumentParser) -> None:
    """Those that the script does not define itself."""
    group = parser.add_argument_group("added by desed-plugins")
    for name, options in ARGUMENTS.items():
        if f"--{name}" not in parser._option_string_actions:
            group.add_argument(f"--{name}", **options)
