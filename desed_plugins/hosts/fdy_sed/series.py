"""The runs of one command: each call of the script's `main` takes the next seed and a folder of its own."""

import hashlib
import json
import random
import shutil
from contextlib import ExitStack
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError, listed
from desed_plugins.files import new_folder
from desed_plugins.hosts import stamp
from desed_plugins.hosts.checkout import local_sources
from desed_plugins.hosts.checkpoint_files import LAST, save_checkpoint
from desed_plugins.hosts.fdy_sed import checkpoint
from desed_plugins.hosts.fdy_sed.flags import Flags
from desed_plugins.hosts.fdy_sed.folders import Folders
from desed_plugins.hosts.fdy_sed.run import Run
from desed_plugins.hosts.fixes import Fix, Patch, Patches, replace, wrap
from desed_plugins.hosts.session import Session
from desed_plugins.messages import say


class Series:
    def __init__(self, script: Any, session: Session, flags: Flags, run_stack: ExitStack) -> None:
        self._script, self._session, self._flags = script, session, flags
        self._run_stack = run_stack
        """Holds the current run's folder and stage."""
        self._sources = [
            path.read_bytes().hex() for path in sorted(local_sources(Path(script.__file__).resolve()))
        ]
        self.pending_seeds: list[int] | None = None
        """None until the config is known."""

    def main(self, original: Any, *args: Any, **kwargs: Any) -> None:
        """The script's own loop has started the first run by now. Its next call does the rest."""
        if self.pending_seeds is None:
            original(*args, **kwargs)
        for _ in list(self.pending_seeds or ()):
            original(*args, **kwargs)

    def get_save_directories(
        self, original: Any, configs: Any, train_cfg: Any, _iteration: Any, args: Any
    ) -> Any:
        self._run_stack.close()
        self._configs, self._run = configs, Run(self._script, self._session, configs, self._run_stack)
        # Told that it only tests, the function names the folder and touches nothing.
        named, probe = original(deepcopy(configs), train_cfg | {"test_only": True}, None, args)
        base = Path(named["generals"]["save_folder"])
        if train_cfg["test_only"]:
            self.pending_seeds = []
            self._start_test(configs, train_cfg, probe, self._flags.test_from_checkpoint or base)
            return configs, train_cfg
        number = self._start_training(train_cfg, Folders(base))
        with replace(shutil, "rmtree", lambda *_, **__: None):
            return original(configs, train_cfg, number, args)

    def to_current_run(self, owner: Any, name: str) -> Patch:
        return wrap(owner, name, lambda *args, **kwargs: getattr(self._run, name)(*args, **kwargs))

    def _start_training(self, train_cfg: dict[str, Any], folders: Folders) -> int:
        if self.pending_seeds is None:
            self.pending_seeds = self._plan(train_cfg, folders)
        seed = train_cfg["seed"] = self.pending_seeds.pop(0)
        random.seed(seed)
        others = [str(folder) for folder in folders.unfinished() if (folder / LAST).exists()]
        number, folder = self._run_stack.enter_context(folders.claimed(self._identity(train_cfg, seed)))
        own = folder / LAST
        resumed = own if own.exists() else self._flags.resume_from_checkpoint
        if others and not resumed:
            say(f"Not resumed, being live or of other code, settings or seeds: {listed(others)}")
        self._run.open_training(folder, seed, resumed, tests_last=self._flags.tested_epoch == "last")
        return number

    def _plan(self, train_cfg: dict[str, Any], folders: Folders) -> list[int]:
        """The seeds that are still to do. If all are done, the user wants them again."""
        if path := self._flags.resume_from_checkpoint:
            stored = checkpoint.load(path)
            stamp.resume_plugins(self._session.pipeline(self._configs), stored[stamp.STAMP_KEY])
            return [stored["seed"]]
        seeds = self._flags.seeds(train_cfg["seed"])
        done = [seed for seed in seeds if folders.is_done(self._identity(train_cfg, seed))]
        if done in ([], seeds):
            return seeds
        say(f"Finished earlier, and skipped: seed {listed(list(map(str, done)))}")
        return [seed for seed in seeds if seed not in done]

    def _identity(self, train_cfg: dict[str, Any], seed: int) -> str:
        # How the clips are loaded may change between a run and its resumption.
        config = {key: value for key, value in self._configs.items() if key not in ("num_workers", "plugins")}
        config["training"] = train_cfg | {"seed": seed}
        flags = [self._flags.tested_epoch, self._flags.resume_from_checkpoint]
        described = json.dumps(
            [config, self._run.pipeline.binding_options, flags, self._sources], default=str
        )
        return hashlib.sha256(described.encode()).hexdigest()

    def _start_test(
        self, configs: Any, train_cfg: dict[str, Any], stock: dict[str, Any], tested: Path
    ) -> None:
        """Read a folder's best weights, or those of its last.ckpt, and write to a new folder inside it."""
        source, names = (
            tested.parent if tested.is_file() else tested,
            [Path(it).name for it in stock["best_paths"]],
        )
        last = source / LAST
        if tested.is_file() and tested.name not in (*names, last.name):
            raise UserError(
                f"FDY-SED tests a run's folder, or its {listed([*names, last.name])}, unlike {tested}."
            )
        if tested != last and (missing := [name for name in names if not (source / name).is_file()]):
            raise UserError(f"{source} has no {' and no '.join(missing)}. Is it a run's folder?")
        stored = checkpoint.load(last) if last.exists() else {}
        trained = stamp.checked_stamp(stored.get(stamp.STAMP_KEY), self._run.classes, None)

        folder = new_folder((self._flags.log_dir or source) / f"test_{n}" for n in count())
        weights = [source / name for name in names]
        if tested == last:
            weights = [folder / "last_student.pt", folder / "last_teacher.pt"]
            for path, network in zip(weights, checkpoint.NETWORKS.values(), strict=True):
                save_checkpoint(stored[network], path)
        configs["generals"]["save_folder"] = str(folder)
        train_cfg["best_paths"] = list(map(str, weights))
        train_cfg["psds_folders"] = [path and str(folder / Path(path).name) for path in stock["psds_folders"]]
        self._run.open_test(folder, train_cfg["seed"], tested, trained)


def each_repeat_seeded(script: Any, series: Series) -> Patches:
    """The script trains --repeats times, not 16, each with the next seed, which Python's random gets too."""
    yield wrap(script, "main", series.main)


def earlier_results_kept(script: Any, series: Series) -> Patches:
    """Each run and each test gets a new folder. No earlier one is deleted or written over."""
    yield wrap(script, "get_save_directories", series.get_save_directories)


def killed_runs_resume(script: Any, series: Series) -> Patches:
    """last.ckpt is written at the start and after every epoch, and the same command goes on from it."""
    yield series.to_current_run(script, "train")
    yield series.to_current_run(script, "validation")


def best_weights_copied(script: Any, series: Series) -> Patches:
    """The best weights are those of the best epoch, not of the last, and are saved at once."""
    yield series.to_current_run(script.BestModels, "update")


SERIES_REPAIRS: tuple[Fix, ...] = (
    each_repeat_seeded,
    earlier_results_kept,
    killed_runs_resume,
    best_weights_copied,
)
