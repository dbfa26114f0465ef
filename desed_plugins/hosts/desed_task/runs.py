"""Plugins and run records for every `Trainer.fit` and `Trainer.test` of a script."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule

from desed_plugins.core.record import RunRecord
from desed_plugins.errors import UserError
from desed_plugins.hosts import stamp
from desed_plugins.hosts.desed_task.host import LightningHost, check_shape, input_range
from desed_plugins.hosts.desed_task.layouts import check_config
from desed_plugins.hosts.desed_task.predictions import predict
from desed_plugins.hosts.desed_task.scores import logged_scores
from desed_plugins.hosts.desed_task.step import EMBEDDINGS_FOLLOW, plugged_in
from desed_plugins.hosts.desed_task.trainer_repairs import TRAINER_REPAIRS
from desed_plugins.hosts.final_scoring import FinalScoring
from desed_plugins.hosts.fixes import wrap
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.trainer_calls import TrainerCall, around_trainer_calls
from desed_plugins.messages import say

DEFAULT_N_THRESHOLDS = 50


class LightningRuns:
    def __init__(self, session: Session, in_every_process: bool = False) -> None:
        """`in_every_process` promises that each process which Lightning starts gets here too."""
        self._in_every_process = in_every_process
        self._session = session
        self._config: Mapping[str, Any] | None = None
        self._final: dict[Path, FinalScoring] = {}
        self._tested: Path | None = None
        self._tested_stamp: stamp.Stamp | None = None

    def configure(self, config: Mapping[str, Any], tested: Path | None, resumed: Path | None) -> None:
        """Take these as early as they are known, so that mistakes in them come before the long work."""
        check_config(config)
        self._config, self._tested = config, tested
        self._session.pipeline(config)
        if tested:
            self._tested_stamp = stamp.load_checkpoint(tested).get(stamp.STAMP_KEY)
        elif resumed:
            stamp.load_checkpoint(resumed)

    @contextmanager
    def attached(self) -> Iterator[None]:
        with (
            around_trainer_calls(self._adapted),
            wrap(LightningModule, "load_state_dict", self._load_weights),
        ):
            yield

    def _load_weights(self, original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        """A script that only tests loads the weights before it calls the Trainer."""
        if self._tested_stamp and hasattr(module, "sed_student") and not self._session.records:
            check_shape(module)
            stamp.network_plugins(self._tested_stamp).setup(LightningHost(module, n_epochs=0))
        return original(module, *args, **kwargs)

    @contextmanager
    def _adapted(self, call: TrainerCall) -> Iterator[None]:
        check_shape(call.module)
        if call.trainer.world_size > 1 and not self._in_every_process:
            raise UserError("The plugins run on one device. Further processes would train without them.")
        with ExitStack() as stack:
            self._session.repairs.apply(stack, TRAINER_REPAIRS, call)
            folder = Path(call.trainer.log_dir)
            if folder not in self._session.records:
                self._open_record(folder, call)
            with (self._training if call.stage == "fit" else self._testing)(call, folder):
                yield

    def _open_record(self, folder: Path, call: TrainerCall) -> None:
        module = call.module
        classes = list(module.encoder.labels)
        if (asked := (self._config or module.hparams).get("classes")) and list(asked) != classes:
            raise UserError(f"The script did not take the config's `classes:`. It uses {classes}.")
        trained = self._tested and stamp.checked_stamp(self._tested_stamp, classes, input_range(module))
        plugins, target = (
            self._session.plugins(self._config or module.hparams),
            "eval" if _evaluates(module) else "test",
        )
        self._final[folder] = FinalScoring(plugins, module.hparams["data"], classes, target)
        record = self._session.open_record(folder, seed=module.hparams["training"]["seed"], classes=classes)
        if self._tested and isinstance(trained, Mapping):
            stamp.record_tested(record, self._tested, trained)

    @contextmanager
    def _testing(self, call: TrainerCall, folder: Path) -> Iterator[None]:
        module, record = call.module, self._session.records[folder]
        host = LightningHost(module, n_epochs=0)
        with (
            self._session.accelerated(self._config or module.hparams, host, folder),
            self._session.stage(folder, "evaluation" if _evaluates(module) else "test"),
        ):
            yield
            record.scores = logged_scores(call.trainer)
            self._final[folder].complete(
                record,
                folder,
                partial(predict, module, call.trainer.strategy.root_device),
                host.geometry.label_frame_s,
                module.hparams["training"].get("n_test_thresholds", DEFAULT_N_THRESHOLDS),
            )

    @contextmanager
    def _training(self, call: TrainerCall, folder: Path) -> Iterator[None]:
        module, trainer = call.module, call.trainer
        record: RunRecord = self._session.records[folder]
        config = self._config or module.hparams
        plugins, pipeline = self._session.plugins(config), self._session.pipeline(config)
        if pipeline.plugins and (trainer.max_epochs or 0) < 1:
            raise UserError("The plugins need the Trainer's max_epochs, to know how far training is.")
        host = LightningHost(module, trainer.max_epochs, trainer.global_rank)
        record.seed, record.plugins, record.activity = host.seed, pipeline.options, pipeline.activity
        say(f"Plugins: {', '.join(plugins.plugins) or 'none'}")
        if host.uses_embeddings and any(
            map(pipeline.implements, ("edit_audio", "make_views", "edit_features"))
        ):
            record.approximations = [EMBEDDINGS_FOLLOW]

        def take_stock() -> None:
            record.activity = pipeline.activity
            record.steps = trainer.fit_loop.epoch_loop.batch_progress.total.processed

        def on_save(original: Any, checkpoint: dict[str, Any]) -> None:
            original(checkpoint)
            take_stock()
            usage = stamp.for_prediction(host, plugins, module.hparams.get("net", {}))
            checkpoint[stamp.STAMP_KEY] = stamp.make_stamp(record, pipeline, input_range(module)) | usage

        def on_load(original: Any, checkpoint: dict[str, Any]) -> None:
            trained = stamp.checked_stamp(
                checkpoint.get(stamp.STAMP_KEY), record.classes, input_range(module)
            )
            stamp.resume_plugins(pipeline, trained)
            record.checkpoint = str(trainer.ckpt_path)
            original(checkpoint)

        with ExitStack() as stack:
            stack.enter_context(wrap(module, "on_save_checkpoint", on_save))
            stack.enter_context(wrap(module, "on_load_checkpoint", on_load))
            if pipeline.plugins:
                stack.enter_context(host.patches)
                stack.enter_context(plugged_in(host, pipeline))
                record.left_alone = host.left_alone
            stack.enter_context(self._session.stage(folder, "train"))
            stack.callback(take_stock)
            yield


def _evaluates(module: Any) -> bool:
    """Whether its test stage labels the evaluation set."""
    return bool(getattr(module, "evaluation", False))
