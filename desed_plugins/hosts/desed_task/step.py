"""Runs the plugins around the host's own training step."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from desed_plugins.core.batch import Batch
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.stacking import StackedBatch
from desed_plugins.errors import UserError
from desed_plugins.hosts.batches import WatchedSizes, checked_batch, refuse_misaligning, with_rows_for_views
from desed_plugins.hosts.desed_task.domains import flag_domains
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.hosts.desed_task.layouts import MAESTRO
from desed_plugins.hosts.desed_task.predictions import are_embeddings
from desed_plugins.hosts.fixes import rebound, replace, wrap
from desed_plugins.hosts.seams import Seams
from desed_plugins.messages import say

# The functions of desed_task.data_augm that move clips or frames.
MISALIGNING = ("mixup", "frame_shift")
EMBEDDINGS_FOLLOW = (
    "Stored embeddings are not computed again. Their frames follow shifts, masks, cuts and switched "
    "backgrounds, a mix takes their mean, weighted if it is convex, and any other change, such as of pitch, "
    "leaves them as they are."
)


@contextmanager
def plugged_in(host: LightningHost, pipeline: Pipeline) -> Iterator[None]:
    """While this lasts, the module's `training_step` runs through the pipeline."""
    module = host.module
    pipeline.setup(host)
    if module.hparams["training"].get("mixup"):
        if pipeline.implements("make_views"):
            say("The host's own mixup is off, because it would misalign the views.")
        elif pipeline.replaces_mixup:
            say("The host's own mixup is off, because a plugin mixes in its place.")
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
        audio, labels, *further = items
        batch = checked_batch(audio, labels, self._host)
        if self._has_domain_flags:
            batch.real = further.pop()
        fields = self._known_items(further, batch)
        for place, field in fields.items():
            setattr(batch, field, further[place])

        runner = StepRunner(self._pipeline, self._host, self._host.progress(batch_index))
        stacked = runner.prepare(batch)
        further = [
            getattr(stacked.batch, fields[place]) if place in fields else with_rows_for_views(item, stacked)
            for place, item in enumerate(further)
        ]

        seams = Seams(runner, stacked.batch)
        mixup_off = {"mixup": None} if self._pipeline.replaces_mixup else {}
        with (
            seams.watching(self._host.module.mel_spec, self._host),
            rebound(self._host.module.hparams["training"], **mixup_off),
            self._told_of_views(stacked, batch),
        ):
            result = host_step([stacked.batch.audio, stacked.batch.labels, *further], batch_index)
        if result is None:
            return None

        losses = runner.finish(*seams.predictions("self.mel_spec", "self.sed_student", "self.sed_teacher"))
        for name, loss in losses.items():
            self._host.module.log(f"train/plugins/{name}", loss.detach())
        for name, n_steps in self._pipeline.running_activity.items():
            self._host.module.log(f"train/plugins/{name}/activity", n_steps * 1.0)
        if isinstance(result, Mapping):
            return {**result, "loss": sum(losses.values(), result["loss"])}
        return sum(losses.values(), result)

    def _known_items(self, further: Sequence[Any], batch: Batch) -> dict[int, str]:
        """Where the batch's embeddings and class mask are. Their places differ between the recipes."""
        tensors = {place: item for place, item in enumerate(further) if isinstance(item, Tensor)}
        candidates = {}
        if self._host.uses_embeddings:
            candidates["embeddings"] = [at for at, it in tensors.items() if are_embeddings(it)]
        if MAESTRO in self._host.layout:
            per_class = (torch.bool, batch.labels.shape[:2])
            candidates["class_mask"] = [at for at, it in tensors.items() if (it.dtype, it.shape) == per_class]
        for field, places in candidates.items():
            if len(places) != 1:
                raise UserError(
                    f"The plugins need the batch's {field}, but {len(places)} of its items look like it."
                )
        return {place: field for field, (place,) in candidates.items()}

    @contextmanager
    def _told_of_views(self, stacked: StackedBatch, originals: Batch) -> Iterator[None]:
        """Give the host the enlarged group sizes, and keep it from moving rows or frames."""
        if stacked.batch is originals:
            yield
            return
        module = self._host.module
        enlarged = (group.size for group in stacked.batch.groups)
        sizes = WatchedSizes(size and next(enlarged) for size in module.hparams["training"]["batch_size"])
        with ExitStack() as stack:
            # Rebound, never edited: the sampler and the checkpoint share the host's list.
            stack.enter_context(rebound(module.hparams["training"], batch_size=sizes, mixup=None))
            if self._pipeline.implements("extra_losses"):
                for owner in type(module).__mro__:
                    names = getattr(vars(owner).get("training_step"), "__globals__", {})
                    guards = {name: partial(refuse_misaligning, name) for name in names.keys() & MISALIGNING}
                    stack.enter_context(rebound(names, **guards))
            yield
        sizes.check_read("hparams['training']['batch_size']")
