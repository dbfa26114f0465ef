"""How a script gets from a clip to the student's inputs, where that is not the way of the stock scripts."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from desed_plugins.hosts.script_host import Route
from desed_plugins.hosts.step.augmenters import Augmenters, unshuffled
from desed_plugins.hosts.step.behaviour import Effect
from desed_plugins.hosts.step.calls import Call, call_site
from desed_plugins.hosts.step.rehearsal import Rehearsal
from desed_plugins.ops.tracing import Recorder, Trace, leaves

AUGMENTING = [effect for effect in Effect if effect is not Effect.BATCH_STATISTICS]
SEEDS = (0, 1, 2)


def find_route(rehearsal: Rehearsal, augmenters: Augmenters, sizes: Sequence[int]) -> Route | None:
    """None if the stock way gives the same inputs, or if the script's own is random."""
    host = rehearsal.host
    batch, _ = rehearsal.probe(sizes, seed=0)
    traces = [_traced(rehearsal, augmenters, sizes, seed) for seed in SEEDS]
    with torch.no_grad():
        mel = host.mel(batch.audio)
        first, *others = (it(mel, batch.audio, batch.embeddings, batch.class_mask) for it in traces)
        with suppress(Exception):
            if _agree(first, host.stock_inputs(batch, slice(None))):
                return None
    if not all(_agree(first, it) for it in others):
        return None
    whole, one = [group.size for group in host.groups], [1] + [0] * (len(host.groups) - 1)
    return Route({sum(it): _traced(rehearsal, augmenters, it, seed=0) for it in (whole, one)})


def hears_past_mel(rehearsal: Rehearsal, augmenters: Augmenters, sizes: Sequence[int]) -> bool:
    """Whether either network gets anything of the audio that has not been through a known front end."""
    roles = list(rehearsal.passes.inputs)
    return any(_traced(rehearsal, augmenters, sizes, 0, role).reads(Route.AUDIO) for role in roles)


def _traced(
    rehearsal: Rehearsal, augmenters: Augmenters, sizes: Sequence[int], seed: int, role: str = "student"
) -> Trace:
    """From the arguments of a `Route` to the network's, without augmentation."""

    def skip(call: Call) -> Any:
        augmenter = augmenters.found.get(call.identity)
        if augmenter and augmenter.behaviour.effect in AUGMENTING:
            return augmenter.behaviour.unchanged(call)
        return call.run()

    batch, items = rehearsal.probe(sizes, seed=0)
    with (
        augmenters.functions.intercepted(skip, augmenters.having(*AUGMENTING)),
        unshuffled(lambda _: call_site() in augmenters.shuffles),
        Recorder() as recorder,
    ):
        passes = rehearsal.run(batch, rehearsal.host.layout.updated(items, batch), seed)
    further = ([] if it is None else [it] for it in (batch.audio, batch.embeddings, batch.class_mask))
    return recorder.trace([passes.mels, *further], passes.inputs[role])


def _agree(one: Any, other: Any) -> bool:
    ours, theirs = ([it for it in leaves(inputs) if isinstance(it, Tensor)] for inputs in (one, other))
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and torch.allclose(a.float(), b.float(), 1e-3, 1e-3)
        for a, b in zip(ours, theirs, strict=True)
    )
