"""Runs the plugins around the host's own training step."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from desed_plugins.core.batch import Batch, Supervision
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.stacking import Predictions, StackedBatch
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.domains import flag_domains
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.hosts.fixes import replace, wrap
from desed_plugins.messages import say

# The functions of desed_task.data_augm that move clips or frames.
MISALIGNING = ("mixup", "frame_shift")


@contextmanager
def plugged_in(host: LightningHost, pipeline: Pipeline) -> Iterator[None]:
    """While this lasts, the module's `training_step` runs through the pipeline."""
    module = host.module
    pipeline.setup(host)
    if pipeline.implements("make_views") and module.hparams["training"].get("mixup"):
        say("The host's own mixup is off, because it would misalign the views.")
    with ExitStack() as stack:
        if flagged := flag_domains(module):
            stack.enter_context(replace(module, "train_data", flagged))
        stack.enter_context(wrap(module, "training_step", _Step(host, pipeline, flagged is not None)))
        yield


class _Step:
    def __init__(self, host: LightningHost, pipeline: Pipeline, has_domain_flags: bool) -> None:
        self._host = host
        self._pipeline = pipeline
        self._has_domain_flags = has_domain_flags

    def __call__(self, host_step: Any, items: Sequence[Any], batch_index: int) -> Any:
        batch, other_items = self._read(items)
        runner = StepRunner(self._pipeline, self._host, self._host.progress(batch_index))
        stacked = runner.prepare(batch)
        items = [stacked.batch.audio, stacked.batch.labels, *(_repeat(it, stacked) for it in other_items)]

        seams = _Seams(runner, n_clips=len(stacked.batch.audio))
        with seams.watching(self._host), self._told_of_views(stacked, batch):
            result = host_step(items, batch_index)
        if result is None:
            return None

        losses = runner.finish(seams.student_predictions())
        for name, loss in losses.items():
            self._host.module.log(f"train/plugins/{name}", loss.detach())
        if isinstance(result, Mapping):
            return {**result, "loss": sum(losses.values(), result["loss"])}
        return sum(losses.values(), result)

    def _read(self, items: Sequence[Any]) -> tuple[Batch, list[Any]]:
        audio, labels, *other_items = items
        groups, geometry = self._host.groups, self._host.geometry
        n_clips = sum(group.size for group in groups)
        if audio.shape != (n_clips, geometry.n_samples) or labels.shape[-1] != geometry.n_label_frames:
            raise UserError(
                f"The config promises audio of shape {(n_clips, geometry.n_samples)} and "
                f"{geometry.n_label_frames} label frames, but the host's batch has {tuple(audio.shape)} and "
                f"{labels.shape[-1]}. Check batch_size, fs, audio_max_len, hop_length and net_subsample."
            )
        if self._has_domain_flags:
            real = other_items.pop()
        else:
            n_synthetic = sum(group.size for group in groups if group.supervision is Supervision.STRONG)
            real = torch.arange(n_clips, device=audio.device) >= n_synthetic
        return Batch(audio, labels, real, groups), other_items

    @contextmanager
    def _told_of_views(self, stacked: StackedBatch, originals: Batch) -> Iterator[None]:
        """Give the host the enlarged group sizes, and keep it from moving rows or frames."""
        if stacked.batch is originals:
            yield
            return
        module = self._host.module
        by_kind = {group.supervision: group.size for group in stacked.batch.groups}
        sizes = _WatchedSizes(by_kind.get(kind, 0) for kind in Supervision)
        with ExitStack() as stack:
            # Rebound, never edited: the sampler and the checkpoint share the host's list.
            stack.enter_context(mock.patch.dict(module.hparams["training"], batch_size=sizes, mixup=None))
            if self._pipeline.implements("extra_losses"):
                for owner in type(module).__mro__:
                    names = getattr(vars(owner).get("training_step"), "__globals__", {})
                    for name in names.keys() & MISALIGNING:
                        stack.callback(names.__setitem__, name, names[name])
                        names[name] = partial(_refuse_misaligning, name)
            yield
        if not sizes.were_read:
            raise UserError(
                "The host's step did not read hparams['training']['batch_size'], "
                "so it cannot know where the groups of the enlarged batch begin."
            )


class _Seams:
    """Where the plugins meet the inside of the host's step: its mel, and the student's output."""

    def __init__(self, runner: StepRunner, n_clips: int) -> None:
        self._runner = runner
        self._n_clips = n_clips
        self._saw_mel = False
        self._student: Predictions | None = None

    @contextmanager
    def watching(self, host: LightningHost) -> Iterator[None]:
        with (
            host.module.mel_spec.register_forward_hook(self._on_mel),
            host.student.register_forward_hook(self._on_student),
        ):
            yield

    def student_predictions(self) -> Predictions:
        if not self._saw_mel or self._student is None:
            raise UserError(
                "The plugins cannot act: the host's step did not pass the whole batch through "
                "self.mel_spec and then self.sed_student."
            )
        return self._student

    def _on_mel(self, _module: Any, _inputs: Any, features: Tensor) -> Tensor:
        if self._saw_mel or len(features) != self._n_clips:
            return features
        self._saw_mel = True
        return self._runner.edit_features(features)

    def _on_student(self, _module: Any, _inputs: Any, outputs: Sequence[Tensor]) -> None:
        # A pass without gradient is a plugin's own, such as the background detector.
        if self._student is None and torch.is_grad_enabled() and len(outputs[0]) == self._n_clips:
            self._student = Predictions(outputs[0], outputs[1])


class _WatchedSizes(list[int]):
    """Group masks are positional, so a step that keeps its old sizes would train wrongly without a sign."""

    were_read = False

    def __iter__(self) -> Iterator[int]:
        self.were_read = True
        return super().__iter__()

    def __getitem__(self, index: Any) -> Any:
        self.were_read = True
        return super().__getitem__(index)


def _refuse_misaligning(name: str, *_args: Any, **_kwargs: Any) -> None:
    raise UserError(
        f"The host's step calls {name}(), which would misalign the views that a consistency loss compares. "
        "Leave it out when these plugins are on."
    )


def _repeat(item: Any, stacked: StackedBatch) -> Any:
    """One of the batch's further items, as the loader collated it, with rows for the views."""
    if isinstance(item, Tensor):
        return stacked.repeat(item)
    if isinstance(item, Mapping):
        return {key: _repeat(value, stacked) for key, value in item.items()}
    if all(isinstance(value, str) for value in item):
        return list(chain.from_iterable(item[rows] for rows in stacked.source_rows))
    return [_repeat(value, stacked) for value in item]
