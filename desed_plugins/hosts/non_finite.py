"""Attaching a `FiniteWatch` to a host's training, with plugins or without."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from desed_plugins.core.finiteness import HOSTS_LOSS, FiniteWatch
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.hosts.fixes import replace, wrap


@contextmanager
def kept_finite(
    student: nn.Module, pipeline: Pipeline, position: Callable[[], tuple[int, int]]
) -> Iterator[FiniteWatch]:
    """`position` gives the epochs and the steps that came before the current step."""

    def described() -> str:
        n_epochs, n_steps = position()
        return f"step {n_steps + 1} (epoch {n_epochs + 1})"

    watch = FiniteWatch(student, described)

    def on_outputs(_student: Any, _inputs: Any, outputs: Any) -> None:
        if torch.is_grad_enabled() and isinstance(outputs, Sequence):
            watch.check_outputs(outputs[:2], pipeline.network_plugins)

    def backward(original: Any, loss: Any, *args: Any, **kwargs: Any) -> Any:
        # The one place where every host shows its loss. Any plugin's part of it has been noted before.
        if isinstance(loss, Tensor):
            watch.note_loss(HOSTS_LOSS, loss)
        return original(loss, *args, **kwargs)

    with (
        student.register_forward_hook(on_outputs),
        wrap(torch.autograd, "backward", backward),
        replace(pipeline, "watch", watch),
    ):
        yield watch
