"""Plugins and run records for every `Trainer.fit` and `Trainer.test` of a script."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.record import RECORD_NAME, RunRecord, set_aside_earlier_record
from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task import stamp
from desed_plugins.hosts.desed_task.host import LightningHost, check_config, check_shape
from desed_plugins.hosts.desed_task.scores import logged_scores
from desed_plugins.hosts.desed_task.step import plugged_in
from desed_plugins.hosts.desed_task.trainer_repairs import TRAINER_REPAIRS
from desed_plugins.hosts.energy import measured
from desed_plugins.hosts.fixes import Ledger, Patch, wrap
from desed_plugins.hosts.trainer_calls import TrainerCall, around_trainer_calls
from desed_plugins.messages import say


class Session:
    def __init__(self, request: PluginRequest, host: Mapping[str, Any]) -> None:
        self.shims = Ledger()
        self.repairs = Ledger(announce_as="repair")
        self.records: dict[Path, RunRecord] = {}
        """By output folder."""
        self.tested_checkpoint: Path | None = None
        self._request = request
        self._host = dict(host)
        self._config: Mapping[str, Any] | None = None

    def configure(self, config: Mapping[str, Any]) -> None:
        """Take the config as early as it is known, so that mistakes in it come before the long work."""
        check_config(config)
        self._config = config
        Pipeline(self._request.resolve(config.get("plugins")))

    def attached(self) -> Patch:
        return around_trainer_calls(self._adapted)

    @contextmanager
    def _adapted(self, call: TrainerCall) -> Iterator[None]:
        check_shape(call.module)
        if call.trainer.world_size > 1:
            raise UserError("The plugins run on one device. Further processes would train without them.")
        with ExitStack() as stack:
            self.repairs.apply(stack, TRAINER_REPAIRS, call)
            folder = Path(call.trainer.log_dir)
            record = self._record(folder, call)
            if call.stage == "fit":
                stack.enter_context(self._training(call, record))
            record.status = "running"
            self._save(folder)
            try:
                with measured(record, _stage_name(call)):
                    yield
                record.status = "trained" if call.stage == "fit" else "finished"
            except BaseException:
                record.status = "failed"
                raise
            finally:
                stack.close()
                if record.status == "finished":
                    record.scores = logged_scores(call.trainer)
                self._save(folder)

    def report(self) -> None:
        """The last word, after the host's own output."""
        for folder, record in self.records.items():
            for name, n_steps in record.activity.items():
                if not n_steps:
                    say(f"Warning: {name} was on, but changed nothing in any of the {record.steps} steps.")
            for score in record.scores:
                part = "" if score["whole_test_set"] else ", part of the test set only"
                figures = f"PSDS1 {score['psds1']:.4f}, PSDS2 {score['psds2']:.4f}"
                say(f"{score['model']}: {figures} ({score['convention']}{part})")
            say(f"Run record: {folder / RECORD_NAME}")

    def _record(self, folder: Path, call: TrainerCall) -> RunRecord:
        if folder in self.records:
            return self.records[folder]
        module = call.module
        classes = list(module.encoder.labels)
        if (asked := (self._config or module.hparams).get("classes")) and list(asked) != classes:
            raise UserError(f"The script did not take the config's `classes:`. It uses {classes}.")
        record = RunRecord(host=self._host, seed=module.hparams["training"]["seed"], classes=classes)
        if call.stage == "test":
            say("Nothing is trained, so no plugin acts. The record names those that trained the checkpoint.")
            if self.tested_checkpoint:
                trained = stamp.read_stamp(stamp.load_checkpoint(self.tested_checkpoint), module)
                record.checkpoint = str(self.tested_checkpoint)
                record.plugins, record.activity = trained["plugins"], trained["activity"]
                record.steps = trained["steps"]
        set_aside_earlier_record(folder)
        self.records[folder] = record
        return record

    def _save(self, folder: Path) -> None:
        record = self.records[folder]
        record.repairs, record.shims = list(self.repairs.names), list(self.shims.names)
        record.save(folder)

    @contextmanager
    def _training(self, call: TrainerCall, record: RunRecord) -> Iterator[None]:
        module, trainer = call.module, call.trainer
        pipeline = Pipeline(self._request.resolve((self._config or module.hparams).get("plugins")))
        if pipeline.plugins and (trainer.max_epochs or 0) < 1:
            raise UserError("The plugins need the Trainer's max_epochs, to know how far training is.")
        host = LightningHost(module, trainer.max_epochs, trainer.global_rank)
        record.seed, record.plugins, record.activity = host.seed, pipeline.options, pipeline.activity
        say(f"Plugins: {', '.join(pipeline.plugins) or 'none'}")

        def take_stock() -> None:
            record.activity = pipeline.activity
            record.steps = trainer.fit_loop.epoch_loop.batch_progress.total.processed

        def on_save(original: Any, checkpoint: dict[str, Any]) -> None:
            original(checkpoint)
            take_stock()
            checkpoint[stamp.STAMP_KEY] = stamp.make_stamp(record, module)

        def on_load(original: Any, checkpoint: dict[str, Any]) -> None:
            trained = stamp.read_stamp(checkpoint, module)
            stamp.check_same_plugins(trained["plugins"], pipeline.options)
            pipeline.add_activity(trained["activity"])
            record.checkpoint = str(trainer.ckpt_path)
            original(checkpoint)

        with ExitStack() as stack:
            stack.enter_context(wrap(module, "on_save_checkpoint", on_save))
            stack.enter_context(wrap(module, "on_load_checkpoint", on_load))
            if pipeline.plugins:
                stack.enter_context(plugged_in(host, pipeline))
            stack.callback(take_stock)
            yield


def _stage_name(call: TrainerCall) -> str:
    if call.stage == "fit":
        return "train"
    return "evaluation" if getattr(call.module, "evaluation", False) else "test"
