"""Where the plugins meet the inside of a host's step: its mel, its networks' outputs and its weak loss."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from desed_plugins.core.batch import Batch
from desed_plugins.core.host import Host
from desed_plugins.core.pipeline import StepRunner
from desed_plugins.core.stacking import Predictions
from desed_plugins.errors import UserError
from desed_plugins.hosts.batches import SoftTags


class Seams:
    """For one step."""

    def __init__(self, runner: StepRunner, batch: Batch) -> None:
        self._runner = runner
        self._n_clips = len(batch.audio)
        self._soft_tags = SoftTags(batch) if runner.softens_labels else None
        self._saw_mel = False
        self._student: Predictions | None = None
        self._teacher: Predictions | None = None

    @contextmanager
    def watching(
        self, mel: nn.Module, host: Host, on_student: Callable[[Predictions], Any] = lambda _: None
    ) -> Iterator[None]:
        """`on_student` may return what the host is to get in place of the student's outputs."""
        with ExitStack() as stack:
            stack.enter_context(mel.register_forward_hook(self._on_mel))
            stack.enter_context(host.student.register_forward_hook(partial(self._on_student, on_student)))
            if self._runner.needs_teacher and host.teacher is not None:
                stack.enter_context(host.teacher.register_forward_hook(self._on_teacher))
            if self._soft_tags:
                stack.enter_context(self._soft_tags)
            yield

    def predictions(self, mel: str, student: str, teacher: str) -> tuple[Predictions, Predictions | None]:
        """After the host's losses: the student's, and the teacher's if needed. The names are the host's."""
        if self._student is None or (self._runner.needs_teacher and self._teacher is None):
            raise UserError(
                f"The plugins cannot act: the host's step did not pass the whole batch through {mel} and "
                f"then {teacher if self._student else student}."
            )
        if self._soft_tags:
            self._soft_tags.check_used()
        return self._student, self._teacher

    def _on_mel(self, _module: Any, _inputs: Any, features: Tensor) -> Tensor:
        if self._saw_mel or len(features) != self._n_clips:
            return features
        self._saw_mel = True
        return self._runner.edit_features(features)

    def _on_student(
        self, tell: Callable[[Predictions], Any], _module: Any, _inputs: Any, outputs: Sequence[Tensor]
    ) -> Any:
        # A pass without gradient is a plugin's own, such as the background detector.
        if self._student is not None or not (torch.is_grad_enabled() and self._is_whole_batch(outputs)):
            return None
        self._student = Predictions(outputs[0], outputs[1])
        return tell(self._student)

    def _on_teacher(self, _module: Any, _inputs: Any, outputs: Sequence[Tensor]) -> None:
        if self._teacher is None and self._is_whole_batch(outputs):
            self._teacher = Predictions(outputs[0], outputs[1])

    def _is_whole_batch(self, outputs: Sequence[Tensor]) -> bool:
        return self._saw_mel and len(outputs[0]) == self._n_clips
