"""Where the plugins meet the inside of a script's step: its mel, its networks' outputs and its weak loss."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

from desed_plugins.core.batch import Batch
from desed_plugins.core.pipeline import StepRunner
from desed_plugins.core.stacking import Predictions
from desed_plugins.errors import OWN_LOOP, UserError
from desed_plugins.hosts.fixes import wrap
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.hosts.step.soft_tags import SoftTags


class Seams:
    """For one step."""

    def __init__(self, runner: StepRunner, host: ScriptHost, batch: Batch, carries_losses: bool) -> None:
        """`carries_losses` is for a step that calls `backward` itself, and so returns no loss to add to."""
        self._runner, self._host, self._batch, self._carries_losses = runner, host, batch, carries_losses
        self._soft_tags = SoftTags(batch) if runner.softens_labels else None
        self._is_editing = False
        self._student: Predictions | None = None
        self._teacher: Predictions | None = None
        self._losses: dict[str, Tensor] | None = None
        self._loss_factor: Tensor | float = 1.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        host = self._host
        with ExitStack() as stack:
            for front_end in host.front_ends.values():
                stack.enter_context(front_end.register_forward_hook(self._on_mel))
            stack.enter_context(host.student.register_forward_hook(self._on_student))
            if host.teacher is not None:
                stack.enter_context(host.teacher.register_forward_hook(self._on_teacher))
            if self._soft_tags:
                stack.enter_context(self._soft_tags)
            if self._carries_losses:
                stack.enter_context(wrap(torch.autograd, "backward", self._backward))
            yield

    def networks_have_run(self) -> bool:
        return self._student is not None and (self._teacher is not None or self._host.teacher is None)

    def losses(self) -> dict[str, Tensor]:
        """After the script's own losses. Ends the step."""
        if self._losses is None:
            self._losses = self._runner.finish(*self._predictions())
        return self._losses

    def _predictions(self) -> tuple[Predictions, Predictions | None]:
        if self._student is None or (self._runner.needs_teacher and self._teacher is None):
            raise not_passed(self._host, "teacher" if self._student else "student")
        if self._soft_tags:
            self._soft_tags.check_used()
        return self._student, self._teacher if self._runner.needs_teacher else None

    def _on_mel(self, _module: Any, _inputs: Any, features: Tensor) -> Tensor:
        if self._is_editing or len(features) != len(self._batch.audio):
            return features
        self._is_editing = True
        try:
            return self._runner.edit_features(features)
        finally:
            self._is_editing = False

    def _on_student(self, _module: Any, _inputs: Any, outputs: Any) -> Any:
        # A pass without gradient is a plugin's own, such as the background detector.
        if self._student is not None or not torch.is_grad_enabled():
            return None
        self._student = self._of_whole_batch(outputs)
        if self._student is None or not self._carries_losses:
            return None
        return type(outputs)((*_Carrying.apply(self._extra_gradients, *outputs[:2]), *outputs[2:]))

    def _on_teacher(self, _module: Any, _inputs: Any, outputs: Any) -> None:
        self._teacher = self._teacher or self._of_whole_batch(outputs)

    def _of_whole_batch(self, outputs: Any) -> Predictions | None:
        labels = self._batch.labels
        found = outputs[:2] if isinstance(outputs, Sequence) else ()
        if [getattr(it, "shape", ())[1:] for it in found] != [labels.shape[1:], labels.shape[1:2]]:
            raise UserError(
                "The plugins need a network that first returns (clips, classes, frames) and (clips, classes) "
                f"probabilities, with {labels.shape[1]} classes and {labels.shape[2]} frames. {OWN_LOOP}"
            )
        return Predictions(*found) if len(found[0]) == len(labels) else None

    def _backward(self, original: Any, loss: Any, *args: Any, **kwargs: Any) -> None:
        """A factor on the script's whole loss, of a GradScaler or for accumulation, is the plugins' too."""

        def note_factor(gradients: Sequence[Tensor]) -> None:
            self._loss_factor = gradients[0]

        if self._losses is None and (node := _unscaled(loss)):
            node.register_prehook(note_factor)
        original(loss, *args, **kwargs)

    def _extra_gradients(self) -> list[Tensor | None]:
        """Of the plugins' losses, by the student's frame and clip predictions."""
        if self._losses is not None:
            # The step calls `backward` more than once.
            return [None, None]
        student, teacher = self._predictions()
        leaves = [scores.detach().requires_grad_() for scores in (student.frames, student.clips)]
        with torch.enable_grad():
            self._losses = self._runner.finish(Predictions(*leaves), teacher)
            extra = sum(self._losses.values()) * self._loss_factor
        if isinstance(extra, Tensor) and extra.requires_grad:
            # A loss may also reach into the network, through which the script's own has yet to go.
            extra.backward(retain_graph=True)
        return [leaf.grad for leaf in leaves]


def not_passed(host: ScriptHost, role: str) -> UserError:
    return UserError(
        f"The plugins cannot act: the script's step did not pass the whole batch through {host.names[role]}."
    )


class _Carrying(torch.autograd.Function):
    """The student's outputs, such that any loss of them is differentiated as if the plugins' were added.

    Those are computed only in the backward pass, since the teacher runs after the student.
    """

    @staticmethod
    def forward(context: Any, extra_gradients: Any, frames: Tensor, clips: Tensor) -> tuple[Tensor, Tensor]:
        context.extra_gradients = extra_gradients
        return frames.clone(), clips.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(gradients, context.extra_gradients(), strict=True)
        return None, *(hosts if extra is None else hosts + extra for hosts, extra in pairs)


def _unscaled(loss: Any) -> Node | None:
    """What computed the loss before it was multiplied or divided by constants, if it was."""
    node = last = getattr(loss, "grad_fn", None)
    while node and node.name().startswith(("MulBackward", "DivBackward")):
        factors = [it for it, _ in node.next_functions if it is not None]
        if len(factors) > 1:
            break
        node = factors[0]
    return None if node is last else node
