"""Plugins and run records for every `Trainer.fit` and `Trainer.test` of a script."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule

from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.errors import UserError
from desed_plugins.hosts import stamp
from desed_plugins.hosts.checkpoint_files import load_checkpoint
from desed_plugins.hosts.desed_task.host import LightningHost, check_shape, input_range
from desed_plugins.hosts.desed_task.layouts import check_config
from desed_plugins.hosts.desed_task.predictions import predict
from desed_plugins.hosts.desed_task.resuming import sigterm_left_alone
from desed_plugins.hosts.desed_task.scores import logged_scores
from desed_plugins.hosts.desed_task.trainer_repairs import TRAINER_REPAIRS
from desed_plugins.hosts.desed_task.training import Training
from desed_plugins.hosts.final_scoring import DEFAULT_N_THRESHOLDS, FinalScoring
from desed_plugins.hosts.fixes import Ledger, wrap
from desed_plugins.hosts.parts import find_classes
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.trainer_calls import TrainerCall, around_trainer_calls


class LightningRuns:
    def __init__(self, session: Session, root: Path | None = None, in_every_process: bool = False) -> None:
        """`in_every_process` promises that each process which Lightning starts gets here too."""
        self._root = root
        self.evaluates = False
        """Whether the script was asked to label the evaluation set."""
        self._in_every_process = in_every_process
        self._session = session
        self._config: Mapping[str, Any] | None = None
        self._plugins: dict[Path, PluginSet] = {}
        self._final: dict[Path, FinalScoring] = {}
        self._tested: Path | None = None
        self._tested_stamp: stamp.Stamp | None = None

    def configure(self, config: Mapping[str, Any], tested: Path | None, resumed: Path | None) -> None:
        """Take these as early as they are known, so that mistakes in them come before the long work."""
        check_config(config)
        self._config, self._tested = config, tested
        self._session.plugins(config)
        if tested:
            self._tested_stamp = load_checkpoint(tested).get(stamp.STAMP_KEY)
        elif resumed:
            load_checkpoint(resumed)

    @contextmanager
    def attached(self) -> Iterator[None]:
        with (
            around_trainer_calls(self._adapted),
            wrap(LightningModule, "load_state_dict", self._load_weights),
        ):
            yield

    def _load_weights(self, original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        """A script that only tests loads the weights before it calls the Trainer."""
        if self._tested_stamp and "feats" in module.hparams and not self._session.records:
            check_shape(module)
            stamp.network_plugins(self._tested_stamp).setup(self._host(module))
        return original(module, *args, **kwargs)

    @contextmanager
    def _adapted(self, call: TrainerCall) -> Iterator[None]:
        check_shape(call.module)
        if call.trainer.world_size > 1 and not self._in_every_process:
            raise UserError("The plugins run on one device. Further processes would train without them.")
        with ExitStack() as stack:
            self._session.repairs.apply(stack, TRAINER_REPAIRS, call)
            Ledger().apply(stack, [sigterm_left_alone], call)
            folder = Path(call.trainer.log_dir)
            if folder not in self._session.records:
                self._open_record(folder, call)
            if call.stage == "fit":
                trainer = call.trainer
                host = self._host(call.module, trainer.max_epochs, trainer.global_rank, call.loader)
                stack.enter_context(
                    Training(call, host, self._session, self._plugins[folder], folder).running()
                )
            else:
                stack.enter_context(self._testing(call, folder))
            yield

    def _host(self, module: Any, n_epochs: int = 0, rank: int = 0, loader: Any = None) -> LightningHost:
        return LightningHost(module, n_epochs, rank, self._root, self._session.options, loader)

    def _open_record(self, folder: Path, call: TrainerCall) -> None:
        module = call.module
        classes = find_classes(vars(module))
        if (asked := (self._config or module.hparams).get("classes")) and list(asked) != classes:
            raise UserError(f"The script did not take the config's `classes:`. It uses {classes}.")
        trained = self._tested and stamp.checked_stamp(self._tested_stamp, classes, input_range(module))
        plugins = self._plugins[folder] = self._session.plugins(self._config or module.hparams)
        target = "eval" if self._evaluates(module) else "test"
        self._final[folder] = FinalScoring(plugins, module.hparams["data"], classes, target)
        # The embedded trainer reads its data itself.
        self._session.left_out_of_training = getattr(
            module, "left_out_of_training", self._session.left_out_of_training
        )
        record = self._session.open_record(folder, seed=module.hparams["training"]["seed"], classes=classes)
        if self._tested and isinstance(trained, Mapping):
            stamp.record_tested(record, self._tested, trained)

    @contextmanager
    def _testing(self, call: TrainerCall, folder: Path) -> Iterator[None]:
        module, record = call.module, self._session.records[folder]
        host = self._host(module)
        with (
            self._session.accelerated(self._plugins[folder], host, folder),
            self._session.stage(folder, "evaluation" if self._evaluates(module) else "test"),
        ):
            yield
            record.scores = logged_scores(call.trainer)
            self._final[folder].complete(
                record,
                folder,
                partial(predict, host, call.trainer.strategy.root_device),
                host.geometry.label_frame_s,
                module.hparams["training"].get("n_test_thresholds", DEFAULT_N_THRESHOLDS),
            )

    def _evaluates(self, module: Any) -> bool:
        """Whether its test stage labels the evaluation set."""
        return self.evaluates or bool(getattr(module, "evaluation", False))
