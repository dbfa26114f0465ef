"""The entry point for FDY-SED's main.py, and for scripts of its shape."""

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from desed_plugins.hosts import checkout
from desed_plugins.hosts.adapter import Adapter, Findings
from desed_plugins.hosts.fdy_sed.outline import Outline
from desed_plugins.hosts.requirements import HOSTS_EXTRA

if TYPE_CHECKING:
    from desed_plugins.hosts.session import Session


class FdySed(Adapter):
    looks_for = (
        "a script like FDY-SED's main.py, with a function that trains for an epoch and is given a dict of "
        "the networks and the loader"
    )
    priority = -10
    takes_trials = True
    tested_commits: ClassVar = {"190bd36": "the head"}

    @property
    def name(self) -> str:
        return "FDY-SED"

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(sorted(checkout.imported_packages(self.script).intersection(HOSTS_EXTRA)))

    def recognises(self) -> bool:
        return not checkout.uses_lightning_trainer(self.script) and bool(self.outline.loops)

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.script, self.description)

    def prepared(self, session: "Session") -> AbstractContextManager[None]:
        from desed_plugins.hosts.fdy_sed.script import prepared

        return prepared(self.script, self.outline, session)

    def examine(self, config: Path | None) -> Findings:
        from desed_plugins.hosts.fdy_sed.examination import examine

        return examine(config)
