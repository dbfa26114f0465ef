"""Calls the plugins' hooks in stage order, and counts the steps in which each one changed something."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from desed_plugins.core.batch import Batch
from desed_plugins.core.finiteness import FiniteWatch
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Plugin
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.selection import PluginRequest
from desed_plugins.core.stacking import Predictions, StackedBatch
from desed_plugins.core.step import Progress, Step
from desed_plugins.core.views import View
from desed_plugins.errors import UserError, listed


class Pipeline(PluginSet):
    """Plugins that take part in training."""

    def __init__(self, plugins: Mapping[str, Plugin]) -> None:
        super().__init__(plugins)
        self._activity: dict[str, int | Tensor] = dict.fromkeys(self.plugins, 0)
        self.network_plugins: list[str] = []
        """Those whose `setup` changed the student's layers. Its weights do not load without them."""
        self.watch: FiniteWatch | None = None
        """Is shown what each plugin makes."""

    @classmethod
    def within(cls, plugins: PluginSet) -> "Pipeline":
        return cls({name: it for name, it in plugins.plugins.items() if not plugins.only_edits_scores(name)})

    @classmethod
    def of(cls, plugins: str, *assignments: str) -> "Pipeline":
        """From what would follow `--plugins` and each `--set`."""
        return cls(PluginRequest.from_flags([plugins], assignments).resolve())

    @property
    def activity(self) -> dict[str, int]:
        """Steps in which each plugin changed something. Reading this waits for the device."""
        return {name: int(count) for name, count in self._activity.items()}

    @property
    def running_activity(self) -> Mapping[str, int | Tensor]:
        """The same counts, as they lie on the device."""
        return self._activity

    @property
    def replaces_mixup(self) -> bool:
        return any(plugin.replaces_mixup for plugin in self.plugins.values())

    @property
    def teacher_readers(self) -> list[str]:
        return [name for name, plugin in self.plugins.items() if plugin.needs_teacher]

    def add_activity(self, counts: Mapping[str, int | Tensor]) -> None:
        for name, count in counts.items():
            self._activity[name] = self._activity[name] + count

    def setup(self, host: Host) -> None:
        if self.teacher_readers and host.teacher is None:
            raise UserError(f"The host has no teacher for {listed(self.teacher_readers)}.")
        for name, call in self.callers("setup"):
            layers = list(host.student.modules())
            call(host=host)
            if layers != list(host.student.modules()):
                self.network_plugins.append(name)


class StepRunner:
    """One training step through the hooks: call `prepare`, `edit_features`, then `finish`."""

    def __init__(self, pipeline: Pipeline, host: Host, progress: Progress, on_waveform: bool = False) -> None:
        """`on_waveform` is for a host whose networks hear the audio by more ways than through one mel."""
        self._pipeline = pipeline
        views_follow = on_waveform or pipeline.implements("make_views")
        self._steps = {
            name: Step(host, progress, _stream(name, host, progress), views_follow)
            for name in pipeline.plugins
        }
        # Flags stay on the device, so that counting never makes the step wait for it.
        self._acted: dict[str, bool | Tensor] = {
            name: name in pipeline.network_plugins for name in pipeline.plugins
        }
        self._views: dict[str, list[View]] = {name: [] for name in pipeline.plugins}
        self._before_features: tuple[Tensor, dict[str, Any]] | None = None

    @property
    def needs_teacher(self) -> bool:
        """Whether `finish` must be given the teacher's predictions."""
        return bool(self._pipeline.teacher_readers)

    @property
    def softens_labels(self) -> bool:
        """Once the views are made: whether weak tags may lie between 0 and 1 in this step."""
        views = chain.from_iterable(self._views.values())
        return self._pipeline.replaces_mixup or any(view.target_map.softens_labels for view in views)

    def prepare(self, batch: Batch) -> StackedBatch:
        """Run `edit_audio` and `make_views`. The host trains on the result."""
        self.edit_audio(batch)
        return self.make_views(batch)

    def edit_audio(self, batch: Batch) -> None:
        self._note("the host's own batch", batch.audio, batch.labels, batch.embeddings)
        self._edit("edit_audio", batch, "audio")

    def make_views(self, batch: Batch) -> StackedBatch:
        for name, call in self._pipeline.callers("make_views"):
            for made in call(batch=batch, step=self._steps[name]):
                _check_views(name, made, batch)
                self._mark(name, bool(made))
                self._views[name] += made
                for view in made if self._pipeline.watch else ():
                    self._note(f"the views of {name}", view.audio, view.labels(batch))
        self._stacked = StackedBatch(batch, list(chain.from_iterable(self._views.values())))
        return self._stacked

    def edit_features(self, features: Tensor) -> Tensor:
        """Take the host's amplitude mel of the prepared batch; return the one to go on with.

        Each further mel of the same batch gets the same edits.
        """
        batch = self._stacked.batch
        if self._before_features is None:
            draws = {name: step.rng.bit_generator.state for name, step in self._steps.items()}
            self._before_features = batch.labels.clone(), draws
        else:
            # The labels and embeddings have been edited already, so these edits go to copies.
            labels, draws = self._before_features
            embeddings = None if batch.embeddings is None else batch.embeddings.clone()
            batch = replace(batch, labels=labels.clone(), embeddings=embeddings)
            for name, step in self._steps.items():
                step.rng.bit_generator.state = draws[name]
        self._note("the host's own features", features)
        self._stacked.apply_feature_edits(features)
        if editors := [name for name, views in self._views.items() if any(it.feature_edits for it in views)]:
            self._note(f"the views of {' or '.join(editors)}", features)
        batch.features, held = features, {"labels": batch.labels, "embeddings": batch.embeddings}
        self._edit("edit_features", batch, "features")
        # The host already holds these, so a replacement must reach its tensor.
        for field, tensor in held.items():
            if tensor is not None and getattr(batch, field) is not tensor:
                tensor.copy_(getattr(batch, field))
        return batch.features

    def finish(self, student: Predictions, teacher: Predictions | None = None) -> dict[str, Tensor]:
        """End the step. Returns the losses to add, named `plugin/loss`."""
        if self.needs_teacher and teacher is None:
            raise UserError(
                f"Pass the teacher's predictions to finish(), for {listed(self._pipeline.teacher_readers)}."
            )
        outputs = self._stacked.outputs(student, teacher and teacher.detach())
        losses = {}
        for name, call in self._pipeline.callers("extra_losses"):
            own = (each for each in outputs.views if any(each.view is view for view in self._views[name]))
            for named in call(outputs=replace(outputs, own_views=tuple(own)), step=self._steps[name]):
                for key, loss in named.items():
                    losses[f"{name}/{key}"] = loss
                    self._mark(name, loss.detach() != 0)
                    if self._pipeline.watch:
                        self._pipeline.watch.note_loss(f"the loss {name}/{key}", loss)
        self.count_activity()
        return losses

    def count_activity(self) -> None:
        """`finish` does this. It alone ends a step in which no plugin has a loss."""
        self._pipeline.add_activity(self._acted)

    def _edit(self, hook: str, batch: Batch, field: str) -> None:
        for name, call in self._pipeline.callers(hook):
            before = {key: getattr(batch, key).clone() for key in (field, "labels")}
            call(batch=batch, step=self._steps[name])
            for key, old in before.items():
                self._mark(name, torch.ne(getattr(batch, key), old).any())
            for key in (*before, "embeddings"):
                self._note(f"the {key} that {name} edited", getattr(batch, key))

    def _note(self, source: str, *values: Tensor | None) -> None:
        if self._pipeline.watch:
            self._pipeline.watch.note(source, *values)

    def _mark(self, name: str, acted: bool | Tensor) -> None:
        self._acted[name] = self._acted[name] | acted


def _stream(name: str, host: Host, progress: Progress) -> np.random.Generator:
    key = (zlib.crc32(name.encode()), host.rank, progress.epoch, progress.batch_index)
    return np.random.default_rng(np.random.SeedSequence(host.seed, spawn_key=key))


def _check_views(name: str, views: list[View], batch: Batch) -> None:
    for view in views:
        expected = (view.group.size, batch.audio.shape[-1])
        if view.group not in batch.groups or view.audio.shape != expected:
            raise UserError(
                f"{name} made a view of shape {tuple(view.audio.shape)}; "
                f"expected {expected}, for one of the batch's groups."
            )
