"""What hosts, checkpoints and other plugins rely on in a plugin."""

import json
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool1d

from desed_plugins.core.batch import Batch, Geometry, Supervision
from desed_plugins.core.host import Host
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.plugin import Plugin
from desed_plugins.core.selection import PluginRequest
from desed_plugins.core.stacking import Predictions
from desed_plugins.core.step import Progress
from desed_plugins.ops.streams import borrowed_streams, stream_states
from desed_plugins.testing.editing import check_editing
from desed_plugins.testing.hosts import SHAPES, Shape, make_batch, make_host
from desed_plugins.testing.rules import require

N_EPOCHS = 10
MOMENTS = (Progress(0, 0, 0.1, 0.02), *(Progress(N_EPOCHS - 1, index, 1.0, 1.0) for index in range(4)))
# Of the loudest, and the label frames by which rounding and the STFT's window may move an edge.
LOUD, SLACK_FRAMES = 0.25, 2


def check_plugin(plugin: str | Plugin, *assignments: str, together_with: str = "") -> None:
    """Raise an AssertionError that names the broken rule, if the plugin breaks one.

    `plugin` is an instance, or an installed name with `assignments` as after `--set`. `together_with` names
    installed plugins that it requires.
    """
    named = PluginRequest.from_flags([plugin if isinstance(plugin, str) else "", together_with], assignments)
    plugins = named.resolve() | ({} if isinstance(plugin, str) else {type(plugin).__name__: plugin})
    for name, options in Pipeline(plugins).options.items():
        again = type(plugins[name]).parse(json.loads(json.dumps(options)), where=name)
        require(again == plugins[name], f"{name}'s options must come back the same from a run record.")

    activity = dict.fromkeys(plugins, 0) | check_editing(Pipeline(deepcopy(plugins)))
    for shape in SHAPES:
        try:
            for name, n_steps in _check_on(shape, lambda: Pipeline(deepcopy(plugins))).items():
                activity[name] += n_steps
        except Exception as error:
            error.add_note(f"On a host with {shape.name}.")
            raise
    for name, n_steps in activity.items():
        require(
            n_steps > 0, f"{name} never acted, so nothing was checked. Give it options with which it does."
        )


def check_warp(name: str) -> None:
    """The same, for an installed method of `random_warp`."""
    check_plugin("random_warp", f"random_warp.methods={name}")


@dataclass(frozen=True)
class _Outcome:
    batch: Batch
    losses: dict[str, Tensor]

    @property
    def tensors(self) -> list[Tensor]:
        return [it for it in (*vars(self.batch).values(), *self.losses.values()) if isinstance(it, Tensor)]


def _check_on(shape: Shape, make_pipeline: Callable[[], Pipeline]) -> dict[str, int]:
    pipeline, host = _set_up(shape, make_pipeline)
    for number, moment in enumerate(MOMENTS):
        outcome = _step(pipeline, host, make_batch(shape, np.random.default_rng(number)), moment)
        _check_labels(outcome.batch, shape.geometry)
    activity = pipeline.activity

    with borrowed_streams(1):
        resumed = _step(
            *_set_up(shape, make_pipeline), make_batch(shape, np.random.default_rng(number)), moment
        )
    require(
        _equal(outcome.tensors, resumed.tensors),
        "A step must not depend on earlier ones or on chance beyond step.rng, or a resumed run would differ.",
    )
    silence = make_batch(shape, np.random.default_rng(0))
    silence.audio.zero_()
    _step(pipeline, host, silence, moment)
    return activity


def _set_up(shape: Shape, make_pipeline: Callable[[], Pipeline]) -> tuple[Pipeline, Host]:
    pipeline, host = make_pipeline(), make_host(shape, N_EPOCHS)
    _without_drawing(pipeline.setup, host)
    assert host.teacher
    assert host.optimiser
    optimised = {weight for group in host.optimiser.param_groups for weight in group["params"]}
    shapes = ([weight.shape for weight in network.parameters()] for network in (host.student, host.teacher))
    require(
        optimised == set(host.student.parameters()) and next(shapes) == next(shapes),
        "The optimiser and the teacher must follow a change of the student. Use host.replace_layer.",
    )
    return pipeline, host


def _step(pipeline: Pipeline, host: Host, batch: Batch, moment: Progress) -> _Outcome:
    """A host's step that updates nothing, on copies of the networks."""
    assert host.teacher
    runner, student = StepRunner(pipeline, host, moment), deepcopy(host.student).eval()
    state, modes = deepcopy(host.student.state_dict()), [part.training for part in host.student.modules()]
    shapes = (batch.audio.shape, batch.labels.shape)

    _without_drawing(runner.edit_audio, batch)
    require((batch.audio.shape, batch.labels.shape) == shapes, "edit_audio must keep the batch's shapes.")
    originals = deepcopy(_Outcome(batch, {}).tensors)
    stacked = _without_drawing(runner.make_views, batch)
    require(
        _equal(originals, _Outcome(batch, {}).tensors), "make_views must leave the originals as they are."
    )

    mel = host.mel(stacked.batch.audio)
    features = _without_drawing(runner.edit_features, mel)
    require(
        (features.shape, features.dtype) == (mel.shape, mel.dtype), "edit_features must keep the mel's form."
    )
    teacher = Predictions(*deepcopy(host.teacher).eval()(features)) if runner.needs_teacher else None
    losses = _without_drawing(partial(runner.finish, teacher=teacher), Predictions(*student(features)))
    for name, loss in losses.items():
        require(loss.ndim == 0 and loss.requires_grad, f"{name} must be a scalar with a gradient.")
    if losses:
        torch.stack(list(losses.values())).sum().backward()

    outcome = _Outcome(stacked.batch, losses)
    gradients = [weight.grad for weight in student.parameters() if weight.grad is not None]
    require(
        all(it.isfinite().all() for it in outcome.tensors + gradients),
        "All must stay finite, in silence too.",
    )
    require(
        _equal(state.values(), host.student.state_dict().values())
        and modes == [part.training for part in host.student.modules()],
        "A hook must not change the student's statistics or mode. Use host.frame_scores.",
    )
    return outcome


def _check_labels(batch: Batch, geometry: Geometry) -> None:
    assert batch.features is not None
    require(bool(((batch.labels >= 0) & (batch.labels <= 1)).all()), "Labels must stay between 0 and 1.")
    sound = batch.features[..., : geometry.n_label_frames * geometry.pooling]
    for group in batch.groups:
        labels = batch.labels[group.rows]
        if group.supervision is Supervision.WEAK:
            require(not labels[..., 1:].any(), "A weak clip's tags must stay in frame 0.")
        if group.supervision is not Supervision.STRONG:
            continue
        nearby = [labels.amax(dim=1).roll(n, dims=-1) for n in range(-SLACK_FRAMES, SLACK_FRAMES + 1)]
        unlabelled = torch.stack(nearby).amax(dim=0) == 0
        for name, values in {"sound": sound, "embeddings": batch.embeddings}.items():
            if values is not None:
                level = adaptive_max_pool1d(values[group.rows].amax(dim=1), labels.shape[-1])
                require(
                    not ((level > LOUD * values.amax()) & unlabelled).any(),
                    f"An event's {name} and its label have parted. A view's TargetMap must move both.",
                )


def _without_drawing(hook: Callable[[Any], Any], argument: Any) -> Any:
    before = stream_states()
    result = hook(argument)
    after = stream_states()
    undisturbed = all(before[name] == after[name] for name in ("python", "numpy"))
    require(
        undisturbed and torch.equal(before["torch"], after["torch"]),
        "The global random streams are the host's. Draw from step.rng.",
    )
    return result


def _equal(some: Iterable[Tensor], others: Iterable[Tensor]) -> bool:
    return all(
        torch.equal(one.nan_to_num(), other.nan_to_num()) for one, other in zip(some, others, strict=True)
    )
