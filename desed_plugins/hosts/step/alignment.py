"""Keeping each view aligned with its original through a script's own augmentation and scaling.

A shift or a time mask treats each row on its own, so it is applied to the originals before views are made.
The calls that a step makes are thus carried out in the next one. Mixup is off. Any other function sees one
layer of views at a time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from desed_plugins.core.batch import Batch, Supervision
from desed_plugins.core.stacking import StackedBatch
from desed_plugins.errors import UserError
from desed_plugins.hosts.step.augmenters import Augmenter, Augmenters, spans_of, unshuffled
from desed_plugins.hosts.step.behaviour import Behaviour, Effect
from desed_plugins.hosts.step.calls import Call, Key, Role, call_site, parts_of
from desed_plugins.ops.streams import borrowed_streams

KEPT_ALIGNED = (
    "The plugins keep views aligned through a function that only shifts clips in a circle, silences frames "
    "with their labels, or mixes clips. Turn this one off while plugins make views, or split it into those."
)


@dataclass(frozen=True)
class _Movement:
    """A call of a shift or a mask, which is yet to be carried out."""

    call: Call
    behaviour: Behaviour
    first_rows: Mapping[int, int]
    """Where each of the groups that it was given began in its arguments."""


class Alignment:
    def __init__(self, augmenters: Augmenters, hop_length: int, effects: Sequence[Effect]) -> None:
        """Only the functions with these `effects` are touched."""
        self._augmenters, self._hop_length, self._effects = augmenters, hop_length, effects
        self._movements: list[_Movement] = []

    def move_originals(self, batch: Batch) -> None:
        """Call the script's functions on the waveform, folded so that a hop stands for a mel frame."""
        n_hops = batch.audio.shape[1] // self._hop_length
        frames = batch.audio[:, : n_hops * self._hop_length].unflatten(1, (n_hops, self._hop_length)).mT
        for movement in self._movements:
            call, groups = movement.call, [batch.groups[n] for n in movement.first_rows]
            rows, labels = slice(groups[0].start, groups[-1].rows.stop), batch.labels.clone()
            fields = {Role.AUDIO: batch.audio, Role.MEL: frames, Role.LABELS: labels}
            fields |= {} if batch.embeddings is None else {Role.EMBEDDINGS: batch.embeddings}
            own = {key: fields[role][rows] for key, role in call.roles.items() if role in fields}
            # A further argument with a row for each clip is a group's mask, or is made of the audio again.
            like = [row for n, row in movement.first_rows.items() for _ in range(batch.groups[n].size)]
            further = {key: it[like] for key, it in call.per_clip.items() if key not in own}
            moved = movement.behaviour.results(call, further | {key: it.clone() for key, it in own.items()})
            for key in reversed(own):
                own[key].copy_(moved[key])
            # Weak tags stay in frame 0.
            for group in groups:
                if group.supervision is Supervision.STRONG:
                    batch.labels[group.rows] = labels[group.rows]

    @contextmanager
    def kept(self, stacked: StackedBatch, is_over: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """For the length of the script's step. Once it `is_over`, the networks have had the batch."""
        self._movements = []
        augmenters, is_inside = self._augmenters, False

        def handle(call: Call) -> Any:
            nonlocal is_inside
            if is_inside or is_over():
                return call.run()
            is_inside = True
            try:
                augmenter = augmenters.of(call)
                if augmenter and augmenter.behaviour.effect in self._effects:
                    return self._aligned(call, augmenter, stacked)
            finally:
                is_inside = False
            return call.run()

        with ExitStack() as stack:
            stack.enter_context(augmenters.functions.intercepted(handle, augmenters.having(*self._effects)))
            if augmenters.shuffles:
                stack.enter_context(
                    unshuffled(lambda _: not is_over() and call_site() in augmenters.shuffles)
                )
            yield

    def _aligned(self, call: Call, augmenter: Augmenter, stacked: StackedBatch) -> Any:
        behaviour = augmenter.behaviour
        if behaviour.effect is Effect.MIXUP:
            return behaviour.unchanged(call)
        if behaviour.effect is Effect.OTHER_MOVEMENT:
            raise UserError(f"The script's {call.name}() moves labels in a way of its own. {KEPT_ALIGNED}")
        fitting = spans_of(stacked.batch.groups, call.n_rows)
        spans = sorted(fitting & augmenter.spans or fitting, key=lambda span: span.start)
        if behaviour.effect is not Effect.SHIFT_OR_MASK:
            return _by_layer(call, behaviour, _layers(stacked, spans[0])) if spans else call.run()
        if len(spans) != 1:
            raise UserError(
                f"The script's {call.name}() shifts or masks {call.n_rows} clips, and the plugins cannot "
                "tell which. To keep views aligned, they need it to get the same whole groups at each call."
            )
        first_rows = {n: rows.start for n, rows in zip(spans[0], _layers(stacked, spans[0])[0], strict=True)}
        self._movements.append(_Movement(call, behaviour, first_rows))
        return behaviour.unchanged(call)


def _layers(stacked: StackedBatch, span: range) -> list[list[slice]]:
    """The layers of some groups, counted from the first of their rows."""
    start = stacked.batch.groups[span.start].start
    return [[slice(layer[n].start - start, layer[n].stop - start) for n in span] for layer in stacked.layers]


def _by_layer(call: Call, behaviour: Behaviour, layers: Sequence[Sequence[slice]]) -> Any:
    """Give the function batches of the usual shape, all with the same random draws."""
    if len(layers) == 1:
        return call.run()
    whole: dict[int, Tensor] = {}
    before = {key: it.clone() if behaviour.container is None else it for key, it in call.per_clip.items()}
    in_place: dict[Key, Tensor] = {}
    # The originals come last, so that theirs are the results that stay, and the draws that count.
    for depth, layer in reversed(list(enumerate(layers))):
        given = {key: torch.cat([it[rows] for rows in layer]) for key, it in before.items()}
        with borrowed_streams() if depth else nullcontext():
            parts = parts_of(call.run(given))
        for n, part in enumerate(parts):
            if isinstance(part, Tensor) and part.shape[:1] == given[call.sound].shape[:1]:
                _scatter(part, layer, whole.setdefault(n, part.new_empty(call.n_rows, *part.shape[1:])))
                in_place |= {key: whole[n] for key, it in given.items() if it is part}
        if behaviour.container is None:
            for key, it in given.items():
                _scatter(it, layer, call.arguments[key])
    for key, values in in_place.items():
        call.arguments[key].copy_(values)
    if behaviour.container is None:
        return None
    parts = [whole.get(n, part) for n, part in enumerate(parts)]
    return parts[0] if behaviour.container is Tensor else behaviour.container(parts)


def _scatter(values: Tensor, layer: Sequence[slice], into: Tensor) -> None:
    for rows, part in zip(layer, values.split([rows.stop - rows.start for rows in layer]), strict=True):
        into[rows] = part
