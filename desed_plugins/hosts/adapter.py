"""What an entry point in the group `desed_plugins.hosts` gives: the class that runs one kind of script."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from desed_plugins.core.registry import ADAPTERS
from desed_plugins.errors import OWN_LOOP, UserError
from desed_plugins.hosts.description import Description

if TYPE_CHECKING:
    from desed_plugins.hosts.session import Session


@dataclass
class Findings:
    """What `doctor` says of one checkout and config, beyond what holds for any host."""

    shims: list[str] = field(default_factory=list)
    repairs: dict[str, str] = field(default_factory=dict)
    """Each one's name and what it does."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The shims and repairs that do not fit the script, and why."""
    missing: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    """From the papers' baseline."""


class Adapter(ABC):
    """Every installed adapter is asked about each script, so its module should import nothing slow."""

    looks_for: ClassVar[str]
    """Ends the sentence "Looked for ...", for a script that no adapter recognises."""
    priority: ClassVar[int] = 0
    """Of several that recognise a script, the highest runs it. The built-in ones are below 0."""
    tested_commits: ClassVar[dict[str, str]] = {}
    takes_trials: ClassVar[bool] = False
    """Whether `prepared` keeps a run short, and inside `session.options.trial_folder`, when that is set."""
    description = Description()
    """What the user has said of the script."""

    def __init__(self, script: Path) -> None:
        self.script = script

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def root(self) -> Path:
        """The checkout's top folder, which goes on the import path."""
        return self.script.parent

    @property
    def packages(self) -> tuple[str, ...]:
        """What must be importable before the script starts."""
        return ()

    @abstractmethod
    def recognises(self) -> bool:
        """Decided without running the script."""

    @abstractmethod
    def prepared(self, session: "Session") -> AbstractContextManager[None]:
        """The script runs inside this, and must open a record in `session` for each training or test."""

    def examine(self, config: Path | None) -> Findings:
        """For `doctor`. `config` is None for the script's default."""
        return Findings()


def find_adapter(script: Path, description: Description = Adapter.description) -> Adapter:
    if not script.is_file():
        raise UserError(f"There is no script {script}.")
    installed: dict[str, Adapter] = {name: ADAPTERS.load(name)(script.resolve()) for name in ADAPTERS.names()}
    for adapter in installed.values():
        adapter.description = description
    willing = {name: adapter for name, adapter in installed.items() if adapter.recognises()}
    if not willing:
        sought = "; and for ".join(adapter.looks_for for adapter in installed.values())
        raise UserError(f"No adapter understands {script.name}. Looked for {sought}. {OWN_LOOP}")
    highest = max(adapter.priority for adapter in willing.values())
    chosen, *rivals = (name for name, adapter in willing.items() if adapter.priority == highest)
    if rivals:
        raise UserError(f"The adapters {chosen} and {rivals[0]} both claim {script.name}. Uninstall one.")
    return willing[chosen]
