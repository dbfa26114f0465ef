"""The runs of one command: each call of the script's `main` takes the next seed and a folder of its own."""

import hashlib
import inspect
import json
import random
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from torch import nn

from desed_plugins.errors import OWN_LOOP, UserError, listed
from desed_plugins.files import new_folder
from desed_plugins.hosts import stamp
from desed_plugins.hosts.checkpoint_files import LAST, save_checkpoint
from desed_plugins.hosts.fdy_sed import checkpoint
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fdy_sed.flags import Flags
from desed_plugins.hosts.fdy_sed.folders import Folders
from desed_plugins.hosts.fdy_sed.loading import ConfigLoading
from desed_plugins.hosts.fdy_sed.naming import MARK, FolderCall
from desed_plugins.hosts.fdy_sed.run import Run, State
from desed_plugins.hosts.fdy_sed.training import MODELS
from desed_plugins.hosts.fixes import DONE, DoesNotFit, Fix, Patches, wrap
from desed_plugins.hosts.session import Session
from desed_plugins.messages import say
from desed_plugins.ops.tracing import mapped


class Series:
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
            self._start_test(run, call)
            return call.config, call.state
        prefix, _, suffix = str(call.paths(MARK)[0]).rpartition(str(MARK))
        if not prefix:
            # The script gives all its runs one folder.
            prefix, suffix = f"{suffix}_iter_", ""
            call.config["generals"]["save_folder"] += "_iter_{}"
        number, folder = self._start_training(run, Folders(prefix, suffix))
        call.config["generals"]["save_folder"] = call.config["generals"]["save_folder"].replace(
            "{}", str(number)
        )
        made = call.run(number)
        call.config["generals"]["save_folder"] = str(folder)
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
        if run.training and not self._has(best_weights_copied):
            run.training.save()
        return figures

    def _validate(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        validate = partial(original, *args, **kwargs)
        is_training = self._session.is_training
        return (
            self._run.training.validation(validate)
            if is_training and self._run and self._run.training
            else validate()
        )

    def _test(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return self._current_run(original, args, kwargs, trains=False).test(
            partial(original, *args, **kwargs)
        )

    def _current_run(self, function: Any, args: Any, kwargs: Any, trains: bool) -> Run:
        """A run begins here if the script makes its folder in a way of its own."""
        dicts = (it for it in (*args, *kwargs.values()) if isinstance(it, dict))
        state = next((it for it in dicts if any(isinstance(part, nn.Module) for part in it.values())), None)
        if self._run and ((not trains and state is None) or state is self._run.state):
            return self._run
        if state is None or not self._loading.current:
            raise UserError(
                f"The plugins cannot reach inside {function.__name__}(). They need it to be given one dict "
                "with the networks, the front end and the loader, and the script to read a config like "
                f"FDY-SED's. {OWN_LOOP}"
            )
        if self._run and self._has(earlier_results_kept) and not self._run.training:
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

    def _has(self, repair: Fix) -> bool:
        return repair in self._session.repairs.fixes

    def _start_training(self, run: Run, folders: Folders) -> tuple[int, Path]:
        if self.pending_seeds is None:
            self.pending_seeds = self._plan(run, folders)
        seed = run.state["seed"] = self.pending_seeds.pop(0)
        self._n_runs += 1
        random.seed(seed)
        # A run that cannot be resumed is like no other.
        identity = self._identity(run, seed) if self._has(killed_runs_resume) else uuid4().hex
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
            if reason := self._session.skipped.get(killed_runs_resume.__name__):
                raise UserError(f"This script cannot be resumed: {reason}.")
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

    def _start_test(self, run: Run, call: FolderCall) -> None:
        """Read a folder's best weights, or those of its last.ckpt, and write to a new folder inside it."""
        tested = self._flags.test_from_checkpoint or call.tested_folder()
        source = tested.parent if tested.is_file() else tested
        last, weights = (
            source / LAST,
            [checkpoint.best_weights_in(source, role) for role in checkpoint.NETWORKS],
        )
        names = list(checkpoint.BEST_WEIGHTS.values())
        if tested.is_file() and tested not in (*weights, last):
            raise UserError(
                f"FDY-SED tests a run's folder, or its {listed([*names, LAST])}, unlike {tested}."
            )
        if tested != last and (missing := [name for name, it in zip(names, weights, strict=True) if not it]):
            raise UserError(f"{source} has no {' and no '.join(missing)}. Is it a run's folder?")
        stored = checkpoint.load(last) if last.exists() else {}
        trained = stamp.checked_stamp(stored.get(stamp.STAMP_KEY), run.classes, None)

        stock_folder, paths = call.paths(None)
        home = self._session.options.trial_folder or self._flags.log_dir or source
        folder = new_folder(home / f"test_{n}" for n in count())
        if tested == last:
            weights = [folder / f"last_{role}.pt" for role in checkpoint.NETWORKS]
            for role, network in checkpoint.NETWORKS.items():
                save_checkpoint(stored[network], folder / f"last_{role}.pt")
        call.config["generals"]["save_folder"] = str(folder)
        call.state |= mapped(lambda path: path and path.replace(str(stock_folder), str(folder), 1), paths)
        call.state["best_paths"] = list(map(str, weights))
        run.open_test(folder, call.state["seed"], tested, trained)


def earlier_results_kept(code: ScriptCode, series: Series) -> Patches:
    """Each run and each test gets a new folder. No earlier one is deleted or written over."""
    FolderCall.check_fits(code.get(code.outline.folder_maker))
    yield code.wrapped(code.outline.folder_maker, series.make_folder)


def each_repeat_seeded(code: ScriptCode, series: Series) -> Patches:
    """The script trains --repeats times, not 16, each with the next seed, which Python's random gets too."""
    FolderCall.check_fits(code.get(code.outline.folder_maker))
    yield code.wrapped(code.outline.main, series.main, "that does one run")


def best_weights_copied(code: ScriptCode, series: Series) -> Patches:
    """The best weights are those of the best epoch, not of the last, and are saved at once."""
    yield wrap(_keeper_of_best_models(code), "update", series.end_epoch)


def killed_runs_resume(code: ScriptCode, _series: Series) -> Patches:
    """last.ckpt is written at the start and after every epoch, and the same command goes on from it."""
    FolderCall.check_fits(code.get(code.outline.folder_maker))
    _keeper_of_best_models(code)
    if not code.outline.validation:
        raise DoesNotFit("the script has no function that validates")
    yield DONE


def _keeper_of_best_models(code: ScriptCode) -> type:
    """The class that FDY-SED calls BestModels."""
    wanted = {f"{model}_best_{what}" for model in MODELS for what in ("state_dict", "val_metric")}
    classes = (it for namespace in code.namespaces for it in namespace.values() if isinstance(it, type))
    for it in classes:
        if inspect.isfunction(update := vars(it).get("update")) and wanted <= set(update.__code__.co_names):
            return it
    raise DoesNotFit("the script does not keep its best models as FDY-SED does")


SERIES_REPAIRS: tuple[Fix, ...] = (
    each_repeat_seeded,
    earlier_results_kept,
    killed_runs_resume,
    best_weights_copied,
)
