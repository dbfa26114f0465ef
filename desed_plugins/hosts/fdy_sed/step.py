"""Runs the plugins around each step of FDY-SED's own `train`, which is a whole epoch."""

import logging
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.stacking import Predictions
from desed_plugins.errors import UserError
from desed_plugins.hosts.batches import WatchedSizes, checked_batch, refuse_misaligning, with_rows_for_views
from desed_plugins.hosts.fdy_sed.alignment import Alignment
from desed_plugins.hosts.fdy_sed.host import LoopHost
from desed_plugins.hosts.fixes import rebound, replace, wrap
from desed_plugins.hosts.seams import Seams

SEAM_NAMES = ("train_cfg['feat_ext']", "train_cfg['net']", "train_cfg['ema_net']")


class PluggedEpoch:
    """Stands in for the script's loader while its `train` runs."""

    def __init__(self, host: LoopHost, pipeline: Pipeline, host_train: Any) -> None:
        self._host, self._pipeline, self._host_train = host, pipeline, host_train
        self._loader = host.train_cfg["trainloader"]
        self._alignment = Alignment(host, host_train) if pipeline.implements("make_views") else None
        # `train` reads the sizes once. Tensors can still change under it if a step has more or fewer views.
        self._sizes = [torch.tensor(group.size) for group in host.groups]
        self._watched_sizes = WatchedSizes(self._sizes)
        self._loss_sums: dict[str, Any] = defaultdict(float)

    def run(self) -> tuple[Any, ...]:
        """What `train` returns, with the plugins' losses in its first item, the total."""
        train_cfg = self._host.train_cfg
        with closing(self._steps()) as steps, ExitStack() as stack:
            # The first step is prepared now, so that the sizes are right by the time that they are read.
            self._prepared = chain([next(steps)], steps)
            stack.enter_context(rebound(train_cfg, trainloader=self))
            if self._alignment:
                stack.enter_context(rebound(train_cfg, batch_sizes=self._watched_sizes))
            if self._pipeline.replaces_mixup:
                stack.enter_context(rebound(train_cfg, mixup_type=None))
            if self._pipeline.implements("extra_losses"):
                stack.enter_context(wrap(torch.amp.GradScaler, "scale", _refuse_scaling))
                if self._alignment:
                    stack.enter_context(
                        replace(self._host.script, "mixup", partial(refuse_misaligning, "mixup"))
                    )
            total, *others = self._host_train(train_cfg)
        means = {name: float(summed) / len(self) for name, summed in self._loss_sums.items()}
        figures = [f"{name}: {mean:.3g}" for name, mean in means.items()]
        figures += [f"{name}/activity: {n_steps}" for name, n_steps in self._pipeline.activity.items()]
        logging.getLogger().info("        " + ", ".join(figures))
        return (total + sum(means.values()), *others)

    def __iter__(self) -> Iterator[list[Any]]:
        return self._prepared

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def _steps(self) -> Generator[list[Any], None, None]:
        """The script's step runs while this is suspended."""
        host, train_cfg = self._host, self._host.train_cfg
        for index, (audio, labels, *further) in enumerate(self._loader):
            batch = checked_batch(audio.to(train_cfg["device"]), labels.to(train_cfg["device"]), host)
            runner = StepRunner(self._pipeline, host, host.progress(index))
            runner.edit_audio(batch)
            if self._alignment:
                self._alignment.move_originals(batch)
            stacked = runner.make_views(batch)
            for size, group in zip(self._sizes, stacked.batch.groups, strict=True):
                size.fill_(group.size)

            seams = Seams(runner, stacked.batch)
            with ExitStack() as stack:
                on_student = partial(self._with_extra_losses, runner, seams)
                stack.enter_context(seams.watching(train_cfg["feat_ext"], host, on_student))
                if self._alignment:
                    stack.enter_context(self._alignment.kept(stacked))
                yield [
                    stacked.batch.audio,
                    stacked.batch.labels,
                    *(with_rows_for_views(it, stacked) for it in further),
                ]
            predictions = seams.predictions(*SEAM_NAMES)
            if not self._pipeline.implements("extra_losses"):
                runner.finish(*predictions)
            if self._alignment:
                self._watched_sizes.check_read("train_cfg['batch_sizes']")

    def _with_extra_losses(self, runner: StepRunner, seams: Seams, student: Predictions) -> Any:
        if not self._pipeline.implements("extra_losses"):
            return None
        return _Carrying.apply(partial(self._extra_gradients, runner, seams), student.frames, student.clips)

    def _extra_gradients(self, runner: StepRunner, seams: Seams) -> list[Tensor | None]:
        """Of the plugins' losses, by the student's frame and clip predictions."""
        student, teacher = seams.predictions(*SEAM_NAMES)
        leaves = [scores.detach().requires_grad_() for scores in (student.frames, student.clips)]
        with torch.enable_grad():
            losses = runner.finish(Predictions(*leaves), teacher)
            extra = sum(losses.values())
        for name, loss in losses.items():
            self._loss_sums[name] = self._loss_sums[name] + loss.detach()
        if isinstance(extra, Tensor) and extra.requires_grad:
            # A loss may also reach into the network, through which the script's own has yet to go.
            extra.backward(retain_graph=True)
        return [leaf.grad for leaf in leaves]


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


def _refuse_scaling(original: Any, scaler: torch.amp.GradScaler, loss: Tensor) -> Any:
    if scaler.is_enabled():
        raise UserError(
            "The script scales its loss with a GradScaler, which would leave the plugins' losses out."
        )
    return original(scaler, loss)
