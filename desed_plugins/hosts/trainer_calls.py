"""Getting between a script and Lightning's `Trainer.fit` and `Trainer.test`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

from desed_plugins.hosts.fixes import Patch, wrap


@dataclass(frozen=True)
class TrainerCall:
    stage: Literal["fit", "test"]
    trainer: Any
    module: Any
    """The script's LightningModule."""
    loader: Any = None
    """The one that the script passed, if any."""


@contextmanager
def around_trainer_calls(context: Callable[[TrainerCall], Patch]) -> Iterator[None]:
    def call(
        stage: Any, original: Any, trainer: Trainer, model: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        module = trainer.lightning_module if model is None else model
        loader = next((it for it in (*args, *kwargs.values()) if isinstance(it, DataLoader)), None)
        with context(TrainerCall(stage, trainer, module, loader)):
            return original(trainer, model, *args, **kwargs)

    with wrap(Trainer, "fit", partial(call, "fit")), wrap(Trainer, "test", partial(call, "test")):
        yield
