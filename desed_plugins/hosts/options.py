"""How a script is to be run, beside its own flags and the plugins."""

from dataclasses import dataclass, field
from pathlib import Path

from desed_plugins.hosts.description import Description


@dataclass(frozen=True)
class LaunchOptions:
    description: Description = field(default_factory=Description)
    lists_repairs: bool = False
    trial_folder: Path | None = None
    """If set, the script takes one step, validates and tests on a few clips, and writes only here."""

    @classmethod
    def of(
        cls, script: Path, description: Path | None = None, lists_repairs: bool = False
    ) -> "LaunchOptions":
        """From the flags. Without a `description`, the file beside the script counts, if there is one."""
        return cls(Description.of(script, description), lists_repairs)
