"""The runs of one command: each call of the script's `main` takes the next seed and a folder of its own."""

import hashlib
import inspect
import json
import random
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from torch import nn

from desed_plugins.errors import OWN_LOOP, UserError, listed
from desed_plugins.hosts import stamp
from desed_plugins.hosts.checkpoint_files import LAST
from desed_plugins.hosts.fdy_sed import checkpoint
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fdy_sed.flags import Flags
from desed_plugins.hosts.fdy_sed.folders import Folders
from desed_plugins.hosts.fdy_sed.loading import ConfigLoading
from desed_plugins.hosts.fdy_sed.naming import MARK, FolderCall
from desed_plugins.hosts.fdy_sed.run import Run, State
from desed_plugins.hosts.fdy_sed.testing import start_test
from desed_plugins.hosts.session import Session
from desed_plugins.messages import say


class Series:
    # Each is turned on by a repair, if that fits the script.
    makes_folders = sees_epochs_end = can_resume = False

    def __init__(
        self, code: ScriptCode, session: Session, flags: Flags, loading: ConfigLoading, stack: ExitStack
    ) -> None:
        self._code, self._session, self._flags, self._loading = code, session, flags, loading
        self._run_stack = stack.enter_context(ExitStack())
        """Holds the current run's folder and stage."""
        self._sources = [path.read_bytes().hex() for path in code.sources]
        self._run: Run | None = None
        self._n_runs = 0
        self.pending_seeds: list[int] | None = None
        """None until the config is known."""
        outline = code.outline
        session.found |= {"validation": outline.validation, "test": outline.test}
        for name in outline.loops:
            stack.enter_context(code.wrapped(name, self._train))
        for stage, wrapper in ((outline.validation, self._validate), (outline.test, self._test)):
            if stage:
                stack.enter_context(code.wrapped(stage, wrapper))
        # A script that has read its flags before its first run may have one for the number of runs.
        main = getattr(code.get(outline.main), "__code__", None)
        self._counts_runs = flags.repeats is None and all(
            it.frame.f_code is not main for it in inspect.stack(0)
        )

    def main(self, original: Any, *args: Any, **kwargs: Any) -> None:
        """The script's own loop may have started the first run by now. Its next call does the rest."""
        if self._counts_runs and not self._flags.resume_from_checkpoint:
            self.pending_seeds = None
        if self.pending_seeds is None:
            original(*args, **kwargs)
        for _ in list(self.pending_seeds or ()):
            original(*args, **kwargs)

    def make_folder(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        call = FolderCall(original, *args, **kwargs)
        run = self._new_run(call.state)
        if call.state.get("test_only"):
            self.pending_seeds = []
            home = self._session.options.trial_folder or self._flags.log_dir
            start_test(run, call, self._flags.test_from_checkpoint, home)
            return call.config, call.state
        generals, numbered = call.config["generals"], str(call.paths(MARK)[0])
        # A script may give all its runs one folder.
        suffix = "" if str(MARK) in numbered else f"_iter_{MARK}"
        number, folder = self._start_training(run, Folders(*(numbered + suffix).rsplit(str(MARK), 1)))
        generals["save_folder"] += suffix.replace(str(MARK), str(number))
        made = call.run(number)
        generals["save_folder"] = str(folder)
        return made

    def end_epoch(self, original: Any, bests: Any, *args: Any, **kwargs: Any) -> Any:
        """Around `BestModels.update`, which the script calls at the end of each epoch."""
        assert self._run
        assert self._run.training
        update = partial(original, bests, *args, **kwargs)
        return self._run.training.end_epoch(update, bests, tests_last=self._flags.tested_epoch == "last")

    def _train(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        run = self._current_run(original, args, kwargs, trains=True)
        self._session.found["loop"] = original.__name__
        figures = run.train(partial(original, *args, **kwargs))
        if run.training and not self.sees_epochs_end:
            run.training.save()
        return figures

    def _validate(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        validate = partial(original, *args, **kwargs)
        training = self._run and self._run.training
        return (
            training.validation(validate) if training and self._session.stage_name == "train" else validate()
        )

    def _test(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return self._current_run(original, args, kwargs, trains=False).test(
            partial(original, *args, **kwargs)
        )

    def _current_run(self, function: Any, args: Any, kwargs: Any, trains: bool) -> Run:
        """A run begins here if the script makes its folder in a way of its own."""
        dicts = (it for it in (*args, *kwargs.values()) if isinstance(it, dict))
        state = next((it for it in dicts if any(isinstance(part, nn.Module) for part in it.values())), None)
        if self._run and (state is self._run.state or (not trains and state is None)):
            return self._run
        if state is None or not self._loading.current:
            raise UserError(
                f"The plugins cannot reach inside {function.__name__}(). They need it to be given one dict "
                "with the networks, the front end and the loader, and the script to read a config like "
                f"FDY-SED's. {OWN_LOOP}"
            )
        if self._run and self.makes_folders:
            self._run.state = state
            return self._run
        for flag in ("resume_from_checkpoint", "test_from_checkpoint", "repeats", "seed"):
            if getattr(self._flags, flag) is not None:
                raise UserError(f"--{flag} needs a script that makes its folders as FDY-SED does.")
        run = self._new_run(state)
        folder, seed = Path(run.config["generals"]["save_folder"]), run.config["training"]["seed"]
        if trains:
            run.open_training(folder, seed, resumed=None)
        else:
            run.open_test(folder, seed, folder, stamp.UNSTAMPED)
        return run

    def _new_run(self, state: State) -> Run:
        self._run_stack.close()
        self._run = Run(self._code, self._session, self._loading, state, self._run_stack)
        return self._run

    def _start_training(self, run: Run, folders: Folders) -> tuple[int, Path]:
        if self.pending_seeds is None:
            self.pending_seeds = self._plan(run, folders)
        seed = run.state["seed"] = self.pending_seeds.pop(0)
        self._n_runs += 1
        random.seed(seed)
        # A run that cannot be resumed is like no other.
        identity = self._identity(run, seed) if self.can_resume else uuid4().hex
        others = [str(folder) for folder in folders.unfinished() if (folder / LAST).exists()]
        number, folder = self._run_stack.enter_context(folders.claimed(identity))
        own = folder / LAST
        resumed = own if own.exists() else self._flags.resume_from_checkpoint
        if others and not resumed:
            say(f"Not resumed, being live or of other code, settings or seeds: {listed(others)}")
        run.open_training(folder, seed, resumed)
        return number, folder

    def _plan(self, run: Run, folders: Folders) -> list[int]:
        """The seeds that are still to do. If all are done, the user wants them again."""
        if path := self._flags.resume_from_checkpoint:
            if not self.can_resume:
                raise UserError(
                    "This script cannot be resumed. --list-repairs says why, at killed_runs_resume."
                )
            stored = checkpoint.load(path)
            stamp.resume_plugins(self._session.pipeline(run.config), stored[stamp.STAMP_KEY])
            return [stored["seed"]]
        seeds = [seed + self._n_runs for seed in self._flags.seeds(run.state["seed"])]
        done = [seed for seed in seeds if folders.is_done(self._identity(run, seed))]
        if done in ([], seeds):
            return seeds
        say(f"Finished earlier, and skipped: seed {listed(list(map(str, done)))}")
        return [seed for seed in seeds if seed not in done]

    def _identity(self, run: Run, seed: int) -> str:
        # How the clips are loaded may change between a run and its resumption.
        config = {key: value for key, value in run.config.items() if key not in ("num_workers", "plugins")}
        config["training"] = {key: it for key, it in run.state.items() if key != "num_workers"} | {
            "seed": seed
        }
        flags = [self._flags.tested_epoch, self._flags.resume_from_checkpoint]
        described = json.dumps([config, run.pipeline.binding_options, flags, self._sources], default=str)
        return hashlib.sha256(described.encode()).hexdigest()
