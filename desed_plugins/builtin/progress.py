"""One progress bar for a whole run, in place of one for each epoch."""

from typing import Any

import pytorch_lightning as pl

from desed_plugins.messages import progress_bar


class RunProgress(pl.Callback):
    def __init__(self, title: str) -> None:
        self._title = title
        self._bar = progress_bar(disable=True)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        per_epoch = trainer.num_training_batches
        self._bar = progress_bar(
            desc=self._title,
            total=per_epoch * (trainer.max_epochs or 0),
            initial=per_epoch * trainer.current_epoch,
            unit="step",
        )

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self._bar.update()

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        validation = f"{trainer.callback_metrics['val/obj_metric']:.3f}"
        self._bar.set_postfix(epoch=trainer.current_epoch + 1, validation=validation, refresh=False)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._bar.close()

    def on_exception(self, *args: Any) -> None:
        self._bar.close()
