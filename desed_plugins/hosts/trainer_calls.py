"""Getting between a script and Lightning's `Trainer.fit` and `Trainer.test`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pytorch_lightning import Trainer

from desed_plugins.hosts.fixes import Patch, wrap


@dataclass(frozen=True)
class TrainerCall:
    stage: Literal["fit", "test"]
    trainer: Any
    module: Any
    """The script's LightningModule."""


@contextmanager
def around_trainer_calls(context: Callable[[TrainerCall], Patch]) -> Iterator[None]:
    def call(
        stage: Any, original: Any, trainer: Trainer, model: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        with context(TrainerCall(stage, trainer, trainer.lightning_module if model is None else model)):
            return original(trainer, model, *args, **kwargs)

    with wrap(Trainer, "fit", partial(call, "fit")), wrap(Trainer, "test", partial(call, "test")):
        yield
