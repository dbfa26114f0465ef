"""Finding the functions with which a script changes its clips on their way to the networks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from desed_plugins.core.batch import Group
from desed_plugins.hosts.fixes import wrap
from desed_plugins.hosts.step.behaviour import Behaviour, Effect, behaviour_of
from desed_plugins.hosts.step.calls import Call, Function, Role, Roles, ScriptFunctions, Site, call_site
from desed_plugins.hosts.step.rehearsal import Rehearsal

MOVEMENTS = (Effect.SHIFT_OR_MASK, Effect.OTHER_MOVEMENT)


@dataclass
class Augmenter:
    """A function, as it is called from one place."""

    name: str
    behaviour: Behaviour
    spans: set[range] = field(default_factory=set)
    """The adjacent groups whose rows it was seen to get."""


class Augmenters:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self._rehearsal = rehearsal
        self.functions = ScriptFunctions(rehearsal.host.namespaces(), _roles(rehearsal))
        self.found: dict[tuple[Function, Site], Augmenter] = {}
        self.shuffles: set[Site] = set()
        """Where the script draws a permutation of rows, as mixup does."""
        self.moves_audio = False
        self.n_mels_made = 0
        self._plain: set[tuple[Function, Site]] = set()
        self._n_met = 0

    def search(self, sizes: Sequence[int], seed: int) -> None:
        """Rehearse one step. Each seed may take the script down other branches."""
        batch, items = self._rehearsal.probe(sizes, seed)
        known = set(self.found)

        def on_shuffle(n_rows: int) -> bool:
            if spans_of(batch.groups, n_rows):
                self.shuffles.add(call_site())
            return False

        with (
            self.functions.intercepted(lambda call: self._observe(call, batch.groups)),
            unshuffled(on_shuffle),
        ):
            passes = self._rehearsal.run(batch, items, seed)
        self.moves_audio |= passes.moved_audio
        self.n_mels_made = max(self.n_mels_made, len(passes.mels))
        for identity in self.found.keys() - known:
            if self.found[identity].behaviour.effect in MOVEMENTS and not self._is_heard(
                identity, sizes, seed
            ):
                del self.found[identity]
                self._plain.add(identity)

    def of(self, call: Call) -> Augmenter | None:
        """Also for a place of call that no rehearsal has reached."""
        if call.identity not in self.found and call.identity not in self._plain:
            n_met = self._n_met
            # A function that calls augmenters is none itself.
            if (behaviour := behaviour_of(call)) and self._n_met == n_met:
                self.found[call.identity] = Augmenter(call.name, behaviour)
            else:
                self._plain.add(call.identity)
        return self.found.get(call.identity)

    def having(self, *effects: Effect) -> set[Function]:
        return {function for (function, _), it in self.found.items() if it.behaviour.effect in effects}

    def _observe(self, call: Call, groups: Sequence[Group]) -> Any:
        n_before = self._n_met + self._rehearsal.passes.n_calls
        result = call.run()
        if self._n_met + self._rehearsal.passes.n_calls > n_before:
            self.found.pop(call.identity, None)
            self._plain.add(call.identity)
        elif augmenter := self.of(call):
            augmenter.spans.update(spans_of(groups, call.n_rows))
            self._n_met += 1
        return result

    def _is_heard(self, identity: tuple[Function, Site], sizes: Sequence[int], seed: int) -> bool:
        """Whether its result reaches the networks' main passes, and not only a further one."""

        def spoil(call: Call) -> Any:
            if call.identity == identity:
                sound = call.arguments[call.sound]
                in_place = self.found[identity].behaviour.container is None
                return call.run({call.sound: sound.fill_(torch.nan) if in_place else sound * torch.nan})
            return call.run()

        with suppress(Exception), self.functions.intercepted(spoil, only=[identity[0]]):
            passes = self._rehearsal.run(*self._rehearsal.probe(sizes, seed), seed)
            # A shift of one network's input alone cannot be made on the originals, and the check refuses it.
            is_shift = self.found[identity].behaviour.effect is Effect.SHIFT_OR_MASK
            return (all if is_shift else any)(map(passes.has_nan, passes.inputs))
        return True


def spans_of(groups: Sequence[Group], n_rows: int) -> set[range]:
    """The runs of adjacent groups that have so many rows."""
    spans = (range(start, stop + 1) for start in range(len(groups)) for stop in range(start, len(groups)))
    return {span for span in spans if sum(groups[n].size for n in span) == n_rows}


@contextmanager
def unshuffled(applies: Callable[[int], bool]) -> Iterator[None]:
    """A permutation of so many things leaves each in its place, where `applies` says so."""

    def permutation(original: Any, n: Any, *args: Any, **kwargs: Any) -> Any:
        drawn = original(n, *args, **kwargs)
        return drawn[drawn.argsort()] if isinstance(n, int) and applies(n) else drawn

    with wrap(torch, "randperm", permutation), wrap(np.random, "permutation", permutation):
        yield


def _roles(rehearsal: Rehearsal) -> Roles:
    host = rehearsal.host
    batch, items = rehearsal.probe([1] * len(host.groups), seed=0)
    with torch.no_grad():
        tensors = [
            (batch.embeddings, Role.EMBEDDINGS),
            *((items[at], Role.FURTHER_FEATURES) for at in host.layout.front_ends),
            (host.mel(batch.audio), Role.MEL),
            (batch.audio, Role.AUDIO),
            (batch.labels, Role.LABELS),
        ]
    return {tuple(it.shape[1:]): role for it, role in tensors if it is not None}
