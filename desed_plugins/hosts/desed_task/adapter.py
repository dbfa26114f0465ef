"""The entry point for DESED_task's scripts, and for others of their shape."""

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from desed_plugins.hosts import checkout
from desed_plugins.hosts.adapter import Adapter, Findings
from desed_plugins.hosts.requirements import HOSTS_EXTRA

if TYPE_CHECKING:
    from desed_plugins.hosts.session import Session


class DesedTask(Adapter):
    looks_for = (
        "a script like DESED_task's train_sed.py, which gives a pytorch_lightning Trainer a module with a "
        "student, a mel front end and the baseline's config"
    )
    # The lowest, since it takes any script with Lightning and checks the rest only when that runs.
    priority = -20
    takes_trials = True
    tested_commits: ClassVar = {
        "c6bcb45": "the head",
        "ffb3d49": "as the BDS paper had it",
        "7011829": "as the RCT paper had it",
    }

    @cached_property
    def clone(self) -> Path | None:
        """The clone that holds the script. Its recipes import `desed_task` from there."""
        return next(
            (folder for folder in self.script.parents if (folder / "desed_task/dataio").is_dir()), None
        )

    @property
    def name(self) -> str:
        return "DESED_task" if self.clone else super().name

    @property
    def root(self) -> Path:
        return self.clone or super().root

    @property
    def packages(self) -> tuple[str, ...]:
        return HOSTS_EXTRA if self.clone else ()

    def recognises(self) -> bool:
        return "pytorch_lightning" in checkout.imported_packages(self.script)

    def prepared(self, session: "Session") -> AbstractContextManager[None]:
        from desed_plugins.hosts.desed_task.script import prepared

        return prepared(self.script, self.root, session)

    def examine(self, config: Path | None) -> Findings:
        from desed_plugins.hosts.desed_task.examination import examine

        return examine(self, config)
