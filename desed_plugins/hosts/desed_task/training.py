"""One `Trainer.fit` of a script: its plugins, and what its checkpoints carry beside the weights."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.errors import UserError
from desed_plugins.hosts import stamp
from desed_plugins.hosts.desed_task.host import LightningHost, input_range
from desed_plugins.hosts.desed_task.resuming import RESUME_REPAIRS, last_checkpoint_every_epoch
from desed_plugins.hosts.desed_task.step import plugged_in
from desed_plugins.hosts.fixes import wrap
from desed_plugins.hosts.non_finite import kept_finite
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.trainer_calls import TrainerCall
from desed_plugins.messages import say


class Training:
    def __init__(
        self, call: TrainerCall, host: LightningHost, session: Session, plugins: PluginSet, folder: Path
    ) -> None:
        self._call, self._host, self._session, self._plugins, self._folder = (
            call,
            host,
            session,
            plugins,
            folder,
        )
        self._record, self._pipeline = session.records[folder], Pipeline.within(plugins)
        if self._pipeline.plugins and (call.trainer.max_epochs or 0) < 1:
            raise UserError("The plugins need the Trainer's max_epochs, to know how far training is.")

    @contextmanager
    def running(self) -> Iterator[None]:
        module, record, pipeline, host = self._call.module, self._record, self._pipeline, self._host
        record.seed, record.plugins, record.activity = host.seed, pipeline.options, pipeline.activity
        say(f"Plugins: {', '.join(self._plugins.plugins) or 'none'}")
        with ExitStack() as stack:
            self._session.repairs.apply(stack, [last_checkpoint_every_epoch], self._call, self._on_saved)
            self._session.repairs.apply(stack, RESUME_REPAIRS, self._call)
            stack.enter_context(wrap(module, "on_save_checkpoint", self._on_save))
            stack.enter_context(wrap(module, "on_load_checkpoint", self._on_load))
            stack.enter_context(wrap(module, "on_validation_model_eval", self._on_validation))
            stack.enter_context(host.patches)
            stack.enter_context(plugged_in(host, pipeline, record))
            record.left_alone = host.left_alone
            self._session.found |= host.description
            self._watch = stack.enter_context(kept_finite(host.student, pipeline, self._position))
            stack.enter_context(self._session.stage(self._folder, "train"))
            yield
            self._watch.check_weights()
            self._take_stock()

    def _position(self) -> tuple[int, int]:
        trainer = self._call.trainer
        return trainer.current_epoch, trainer.fit_loop.epoch_loop.batch_progress.total.processed

    def _take_stock(self) -> None:
        self._record.activity, (_, self._record.steps) = self._pipeline.activity, self._position()
        self._session.read_meter()

    def _on_validation(self, original: Any) -> None:
        self._watch.check_weights()
        original()

    def _on_save(self, original: Any, checkpoint: dict[str, Any]) -> None:
        module = self._call.module
        self._watch.check_weights()
        original(checkpoint)
        self._take_stock()
        usage = stamp.for_prediction(self._host, self._plugins)
        checkpoint[stamp.STAMP_KEY] = (
            stamp.make_stamp(self._record, self._pipeline, input_range(module)) | usage
        )

    def _on_saved(self, last: Path) -> None:
        self._session.checkpointed(self._folder, last, f"--resume_from_checkpoint {shlex.quote(str(last))}")

    def _on_load(self, original: Any, checkpoint: dict[str, Any]) -> None:
        scaled_to = input_range(self._call.module)
        trained = stamp.checked_stamp(checkpoint.get(stamp.STAMP_KEY), self._record.classes, scaled_to)
        stamp.resume_plugins(self._pipeline, trained)
        stamp.record_resumed(self._record, Path(self._call.trainer.ckpt_path), trained)
        original(checkpoint)
