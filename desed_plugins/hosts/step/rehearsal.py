"""Running a script's step on made-up clips, as far as its networks, and leaving no trace of it."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from itertools import accumulate, combinations, count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from desed_plugins.core.batch import Batch, Supervision, lay_out
from desed_plugins.hosts.fixes import replace, wrap
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.hosts.step.items import Items, rows_of
from desed_plugins.hosts.step.sizes import GroupSizes
from desed_plugins.ops.streams import seeded_streams
from desed_plugins.ops.tracing import leaves, mapped

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
QUIET, LOUD = 0.01, 0.3
BLOCK_HOPS = 8


class _Enough(BaseException):
    """Ends the script's step. It is no `Exception`, which the script might catch."""


@dataclass
class Passes:
    """What the script's step did with one batch."""

    inputs: dict[str, Arguments] = field(default_factory=dict)
    """Of the student's and the teacher's first pass over the whole batch."""
    mels: list[Tensor] = field(default_factory=list)
    moved_audio: bool = False
    """Whether a front end got anything but the batch's audio as it was given."""
    n_calls: int = 0
    """Of networks and front ends."""

    def tensors(self, role: str) -> list[Tensor]:
        return [it for it in leaves(self.inputs[role]) if isinstance(it, Tensor) and it.is_floating_point()]

    def has_nan(self, role: str) -> bool:
        return any(it.isnan().any() for it in self.tensors(role))


class Rehearsal:
    def __init__(self, host: ScriptHost, step: Callable[[Any], Any], items: Items) -> None:
        """`step` runs the script's on one collated batch. `items` is a real batch."""
        self.host, self._step, self._items = host, step, items
        self.sizes = GroupSizes(host.state, [group.size for group in host.groups])
        self.passes = Passes()
        self._outputs: dict[Any, Any] = {}

    def probe(self, sizes: Sequence[int], seed: int, inverted: Tensor | None = None) -> tuple[Batch, Items]:
        """Noise that is loud and quiet in turn, in each row at times of its own, or `inverted` there."""
        host, geometry, layout = self.host, self.host.geometry, self.host.layout
        starts = [
            it.start + n % it.size for it, size in zip(host.groups, sizes, strict=True) for n in range(size)
        ]
        items = {at: rows_of(it, [slice(n, n + 1) for n in starts]) for at, it in self._items.items()}
        groups = lay_out((group.supervision, size) for group, size in zip(host.groups, sizes, strict=True))
        batch = host.batch_of(items, groups)

        rng, block = np.random.default_rng(seed), BLOCK_HOPS * geometry.hop_length
        turns = np.arange(-(-geometry.n_samples // block)) % 2 == 0
        loud = torch.from_numpy(rng.permuted(np.tile(turns, (len(starts), 1)), axis=1))
        level = torch.where(loud if inverted is None else loud ^ inverted[:, None], LOUD, QUIET)
        noise = torch.from_numpy(rng.random(geometry.n_samples, dtype=np.float32) * 2 - 1)
        batch.audio = (level.repeat_interleave(block, dim=1)[:, : len(noise)] * noise).to(batch.audio)
        for group in groups:
            if group.supervision is Supervision.STRONG:
                batch.labels[group.rows] = torch.from_numpy(rng.random(batch.labels[group.rows].shape) < 0.5)
        return batch, layout.updated(items, batch)

    def run(self, batch: Batch, items: Items, seed: int) -> Passes:
        host, passes, audio = self.host, Passes(), batch.audio.clone()
        self.passes = passes
        roles = {network: role for role, network in host.networks.items()}

        def on_mel(_module: Any, inputs: Sequence[Tensor], mel: Tensor) -> None:
            passes.n_calls += 1
            passes.moved_audio |= not (inputs and torch.equal(inputs[0], audio))
            if len(mel) == len(audio):
                passes.mels.append(mel)

        def call(original: Any, network: nn.Module, *args: Any, **kwargs: Any) -> Any:
            if not (role := roles.get(network)):
                return original(network, *args, **kwargs)
            passes.n_calls += 1
            tensors = [it for it in leaves((args, kwargs)) if isinstance(it, Tensor)]
            if len(tensors[0]) == len(audio) and (role == "teacher" or torch.is_grad_enabled()):
                passes.inputs.setdefault(role, (args, kwargs))
            if len(passes.inputs) == len(roles):
                raise _Enough
            return self._answer(network, (args, kwargs), tuple(it.shape for it in tensors))

        sizes = [group.size for group in batch.groups] + [0] * (len(host.groups) - len(batch.groups))
        with ExitStack() as stack:
            stack.enter_context(self._without_trace(seed))
            stack.enter_context(self.sizes.changed_to(sizes))
            for front_end in host.front_ends.values():
                stack.enter_context(front_end.register_forward_hook(on_mel))
            for kind in set(map(type, roles)):
                stack.enter_context(wrap(kind, "__call__", call))
            with suppress(_Enough):
                self._step(host.layout.collated(items))
        return passes

    @property
    def gives_probabilities(self) -> bool:
        """Whether the first two outputs of each network that has answered lie from 0 to 1."""
        answers = (islice(leaves(outputs), 2) for outputs in self._outputs.values())
        return not any(
            ((it < 0) | (it > 1)).any() for first in answers for it in first if isinstance(it, Tensor)
        )

    def _answer(self, network: nn.Module, arguments: Arguments, shapes: Any) -> Any:
        """Only its form matters, so one pass serves every rehearsal."""
        if (network, shapes) not in self._outputs:
            with torch.no_grad(), seeded_streams(0):
                self._outputs[network, shapes] = network.forward(*arguments[0], **arguments[1])
        outputs = self._outputs[network, shapes]
        return mapped(lambda it: it.clone() if isinstance(it, Tensor) else it, outputs)

    @contextmanager
    def _without_trace(self, seed: int) -> Iterator[None]:
        def stop(*_args: Any, **_kwargs: Any) -> None:
            raise _Enough

        state, before = self.host.state, dict(self.host.state)
        try:
            with (
                seeded_streams(seed),
                redirect_stdout(io.StringIO()),
                redirect_stderr(io.StringIO()),
                replace(torch.autograd, "backward", stop),
            ):
                yield
        finally:
            for key in state.keys() - before.keys():
                del state[key]
            state.update(before)
            torch.clear_autocast_cache()


@contextmanager
def training_state_kept(host: ScriptHost) -> Iterator[None]:
    """Around rehearsals. A step may begin by moving its teacher or its schedule on."""
    tensors = [it for module in host.modules for it in module.buffers()]
    tensors += [] if host.teacher is None else host.teacher.parameters()
    settings = [
        *([vars(host.warmup)] if host.warmup else ()),
        *(host.optimiser.param_groups if host.optimiser else ()),
    ]
    values, entries = [it.detach().clone() for it in tensors], list(map(dict, settings))
    try:
        yield
    finally:
        for tensor, value in zip(tensors, values, strict=True):
            tensor.detach().copy_(value)
        for setting, before in zip(settings, entries, strict=True):
            setting.update(before)


def distinct_sizes(n_groups: int) -> list[int]:
    """Small group sizes, such that a number of rows tells which adjacent groups a function was given."""
    sizes: list[int] = []
    for size in count(2):
        sums = [stop - start for start, stop in combinations(accumulate([*sizes, size], initial=0), 2)]
        if len(set(sums)) == len(sums):
            sizes.append(size)
        if len(sizes) == n_groups:
            break
    return sizes
