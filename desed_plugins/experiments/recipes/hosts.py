"""What a recipe needs to know of each host: its script, its config, and how it is started."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from desed_plugins.builtin.config import Config
from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.host_configs import ONLY_IN_DESED_TASK, names_split
from desed_plugins.data.split_names import GROUPS, VALIDATION
from desed_plugins.data.splits import folders_of
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.data_sets import ready_configs
from desed_plugins.experiments.recipes.naming import digest_of
from desed_plugins.files import digest
from desed_plugins.hosts import checkout
from desed_plugins.hosts.adapter import find_adapter
from desed_plugins.hosts.launcher import run_script
from desed_plugins.hosts.requirements import require_packages
from desed_plugins.messages import say
from desed_plugins.settings import read_yaml

# Each one's script, and the commit that its paper had.
SCRIPTS = {
    "dcase2021": ("recipes/dcase2021_task4_baseline/train_sed.py", "7011829"),
    "dcase2022": ("recipes/dcase2022_task4_baseline/train_sed.py", "ffb3d49"),
    "fdy_sed": ("main.py", "190bd36"),
}
NEEDED_SPLITS = (*GROUPS, VALIDATION)


@dataclass(frozen=True)
class Runner:
    """The embedded trainer, or a host's script in one of the user's checkouts."""

    name: str = "embedded"
    script: Path | None = None
    commit: str | None = None
    code: str | None = None
    """A digest, so that an edited host is another one."""

    @property
    def title(self) -> str:
        return f"{self.name} at {self.commit[:7]}" if self.commit else self.name

    @property
    def is_fdy_sed(self) -> bool:
        return self.name == "fdy_sed"

    def check(self, config: Config) -> None:
        if self.script and (lacking := [name for name in NEEDED_SPLITS if not config.data.has(name)]):
            raise UserError(
                f"{self.name} needs the splits {listed(lacking)} too. Without --checkout, the embedded "
                "trainer runs the recipe on the data that there is."
            )
        if self.script and not self.is_fdy_sed and any(_dynamic_layers(config)):
            raise UserError(
                f"{self.name} has no frequency-dynamic layers, and would train a plain CRNN. "
                "Add the plugin fdy to a plain one, or use `host: fdy_sed`."
            )

    def own_config(self, config: Config) -> dict[str, Any]:
        """In the keys that this host reads."""
        if not self.script:
            return config.model_dump(mode="json")
        settings = ready_configs.for_desed_task(config)
        data = settings["data"]
        for split in filter(lambda name: names_split(data, name), (*NEEDED_SPLITS, "test")):
            folders = folders_of(data, split)
            data[f"{split}_folder_44k"] = str(folders[-1] if folders[-1].is_dir() else folders[0])
            # Only DESED_task fills a folder with resampled clips.
            if self.is_fdy_sed:
                data[f"{split}_folder"] = data[f"{split}_folder_44k"]
        for split in ONLY_IN_DESED_TASK:
            data[f"{split}_folder"] = data[f"{split}_folder_44k"] = data["test_folder"]
        if not self.is_fdy_sed:
            return settings
        # A plain CRNN is an FDY-CRNN without dynamic layers, and must not give way to the published one.
        settings["net"] |= {"backbone": "fdy_crnn", "DY_layers": _dynamic_layers(config)}
        return ready_configs.fdy_sed_config(settings)

    def start(self, config: Path, log_dir: Path, checkpoints: Mapping[str, Path]) -> None:
        """In this process. `checkpoints` are by the flag that takes them."""
        # Lightning takes seconds to import, and the process that plans the steps does not need it.
        from desed_plugins.builtin.script import Flags
        from desed_plugins.experiments.training import train

        if not self.script:
            flags: dict[str, Any] = dict(checkpoints)
            # The config names every plugin, and so fast too if it is wanted.
            train(read_yaml(config), PluginRequest(), Flags(log_dir, **flags), str(config))
            return
        flags = {"conf_file": config, "log_dir": log_dir, **checkpoints}
        if not self.is_fdy_sed:
            flags["gpus"] = int(torch.cuda.is_available())
        run_script(self.script, [f"--{name}={value}" for name, value in flags.items()], PluginRequest())


def find_runner(host: str, checkouts: Sequence[Path]) -> Runner:
    """Of the checkouts that have the host's script, the one at its paper's commit is preferred."""
    if not checkouts or host not in SCRIPTS:
        return Runner()
    script, commit = SCRIPTS[host]
    if not (found := [_runner_of(host, it / script) for it in checkouts if (it / script).is_file()]):
        raise UserError(f"No --checkout has {script}, which the host {host} is.")
    for runner in found:
        if str(runner.commit).startswith(commit):
            return runner
    say(f"Running {found[0].title}. The paper had {commit}; `desed-plugins doctor` names the differences.")
    return found[0]


def _dynamic_layers(config: Config) -> list[int]:
    return [int(config.net.is_dynamic(layer)) for layer in range(len(config.net.nb_filters))]


def _runner_of(host: str, script: Path) -> Runner:
    adapter = find_adapter(script)
    require_packages(adapter.name, adapter.packages)
    sources = checkout.local_sources(adapter.script) | set(adapter.root.glob("desed_task/**/*.py"))
    code = digest_of(sorted(map(digest, sources)))
    return Runner(host, adapter.script, checkout.describe(adapter)["commit"], code)
