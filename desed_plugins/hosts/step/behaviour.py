"""What one of a script's functions does to clips, found by trying it on made-up values."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from desed_plugins.hosts.step.calls import SOUNDS, Call, Key, Role, parts_of
from desed_plugins.ops.streams import seeded_streams, stream_states

N_TRIES = 8
MAX_TRIES = 64
"""For a function that draws random numbers, and so far has changed nothing."""


class Effect(Enum):
    """Each value says what the plugins do about it when they make views."""

    SHIFT_OR_MASK = "moves the originals, before views are made"
    MIXUP = "is off"
    RANDOM = "draws the same for a view as for its original"
    BATCH_STATISTICS = "gets each set of views as a batch of its own"
    OTHER_MOVEMENT = "is refused"


@dataclass(frozen=True)
class Behaviour:
    effect: Effect
    sources: tuple[Key | None, ...]
    """For each thing that it returns, the argument that this is a changed copy of."""
    container: type | None
    """Of what it returns. None if it works in place, and `Tensor` for a single one."""

    def unchanged(self, call: Call) -> Any:
        """What the function would return if it left its arguments as they are."""
        if self.container is None:
            return None
        further = parts_of(call.run(_copies(call))) if None in self.sources else self.sources
        parts = [
            it if key is None else call.arguments[key] for key, it in zip(self.sources, further, strict=True)
        ]
        return parts[0] if self.container is Tensor else self.container(parts)

    def results(self, call: Call, given: Mapping[Key, Tensor]) -> dict[Key, Tensor]:
        """Call it with some arguments changed. Returns what it made of each of them."""
        returned = zip(self.sources, parts_of(call.run(given)), strict=True)
        return dict(given) | {key: it for key, it in reversed(list(returned)) if key is not None}


def behaviour_of(call: Call) -> Behaviour | None:
    """None for a function that treats each clip alone and always alike, or that gives no sound back."""
    # A function that cannot take made-up values is left to the check of the whole step.
    with suppress(Exception), torch.no_grad():
        return _Trial(call).behaviour()
    return None


def same_events(labels: Tensor, others: Tensor) -> bool:
    """Label smoothing moves no event."""
    return labels.shape == others.shape and torch.equal(labels > labels.min(), others > others.min())


class _Trial:
    def __init__(self, call: Call) -> None:
        self._call, self._sound = call, call.sound
        self._labels = [key for key, role in call.roles.items() if role is Role.LABELS]
        with seeded_streams(0):
            before, result = _streams(), call.run(_copies(call))
            self._draws = _streams() != before
        self._sources = _sources(call, result)
        self._container = None if result is None else Tensor if isinstance(result, Tensor) else type(result)

    def behaviour(self) -> Behaviour | None:
        if self._container is not None and self._sound not in self._sources:
            return None
        effect = self._effect()
        return effect and self._as(effect)

    def _effect(self) -> Effect | None:
        if self._shifts_or_masks():
            return Effect.SHIFT_OR_MASK
        alike = self._positions(distinct=False).float()
        # The odd rows are louder, which the even ones must not show.
        unlike = alike.clone()
        unlike[1::2] = unlike[1::2].flip(-1) * 3
        coupled, only_mixes, moves_labels = False, True, False
        for seed in range(N_TRIES if self._draws else 1):
            (given, one), (_, other) = self._tried(alike, seed), self._tried(unlike, seed)
            sound = one[self._sound]
            coupled |= not torch.allclose(sound[::2], other[self._sound][::2], 1e-4, 1e-6)
            gain = sound.sum() / alike.sum()
            only_mixes &= bool(gain > 0.4) and torch.allclose(sound, alike * gain, 1e-3)
            moves_labels |= not all(same_events(given[key], one[key]) for key in self._labels)
        if coupled and only_mixes:
            return Effect.MIXUP
        if moves_labels:
            return Effect.OTHER_MOVEMENT
        return Effect.RANDOM if self._draws else Effect.BATCH_STATISTICS if coupled else None

    def _shifts_or_masks(self) -> bool:
        """Whether it only rolls each clip, or silences frames together with their labels."""
        # The script may go on to use a shift that it is told, or further labels that have moved.
        tells_more = self._container is not None and None in self._sources
        if tells_more or len(self._labels) > 1 or self._call.roles[self._sound] is Role.FURTHER_FEATURES:
            return False
        positions, moves = self._positions(distinct=True), False
        n_frames = positions.shape[-1]
        with suppress(RuntimeError):
            for seed in range(MAX_TRIES if self._draws else 1):
                given, made = self._tried(positions, seed)
                sound = made[self._sound].reshape(len(positions), -1, n_frames)
                heard, own = sound[:, 0] != 0, positions.reshape(sound.shape)[:, 0]
                shifts = ((own - sound[:, 0]) % n_frames).masked_fill(~heard, 0).amax(-1, keepdim=True)
                rolled = own.gather(1, (torch.arange(n_frames, device=own.device) - shifts.long()) % n_frames)
                if not (sound == (rolled * heard)[:, None]).all():
                    return False
                moves |= bool(shifts.any()) or not all(
                    same_events(given[it], made[it]) for it in self._labels
                )
                if seed >= N_TRIES and (moves or not heard.all()):
                    break
            return moves
        return False

    def _positions(self, distinct: bool) -> Tensor:
        """A sound whose values count its frames from 1, and on through the rows if those are `distinct`."""
        like = self._call.arguments[self._sound]
        frames = torch.arange(1, like.shape[-1] + 1, dtype=torch.float64, device=like.device)
        rows = torch.arange(len(like), device=like.device).view(-1, *[1] * (like.ndim - 1))
        return (frames + rows * len(frames) * distinct).expand(like.shape)

    def _tried(self, sound: Tensor, seed: int) -> tuple[dict[Key, Tensor], dict[Key, Tensor]]:
        given = _copies(self._call)
        for key, role in self._call.roles.items():
            if role in SOUNDS and given[key].shape == sound.shape:
                given[key] = sound
            elif role is Role.LABELS:
                events = torch.rand(given[key].shape[1:], generator=torch.Generator().manual_seed(0)) < 0.5
                given[key] = events.to(given[key]).expand_as(given[key])
        with seeded_streams(seed):
            copies = {key: it.clone(memory_format=torch.contiguous_format) for key, it in given.items()}
            return given, self._as(Effect.RANDOM).results(self._call, copies)

    def _as(self, effect: Effect) -> Behaviour:
        return Behaviour(effect, self._sources, self._container)


def _copies(call: Call) -> dict[Key, Tensor]:
    return {key: it.detach().clone() for key, it in call.per_clip.items()}


def _sources(call: Call, result: Any) -> tuple[Key | None, ...]:
    """Results follow the order of the arguments of their shape."""
    sources: list[Key | None] = []
    for part in parts_of(result):
        form = (part.shape, part.dtype) if isinstance(part, Tensor) else None
        fitting = [key for key, it in call.per_clip.items() if (it.shape, it.dtype) == form]
        sources.append(next((key for key in fitting if key not in sources), next(iter(fitting), None)))
    return tuple(sources)


def _streams() -> list[Any]:
    return [it.tolist() if isinstance(it, Tensor) else it for it in stream_states().values()]
