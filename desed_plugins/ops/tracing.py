"""Recording the tensor operations that lead from some tensors to others, to do them again on other values.

A trace keeps the shapes with which it was recorded, and leaves out whatever was random.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, get_overridable_functions, resolve_name

from desed_plugins.errors import UserError

RANDOM = re.compile("rand|normal_?$|bernoulli|uniform|dropout")
STORABLE = re.compile(
    r"torch(\.Tensor|\.functional|\.nn\.functional|\.fft)?\._*r?i?("
    "abs|add|amax|amin|as_strided|cat|clamp|clamp_min|clip|clone|contiguous|conv1d|detach|div|exp|expand|"
    "flatten|float|getitem|interpolate|log|log10|log1p|matmul|max|maximum|mean|min|minimum|mm|mul|neg|pad|"
    "permute|pow|repeat|reshape|rfft|sqrt|square|squeeze|stack|std|stft|sub|sum|to|transpose|truediv|"
    "unbind|unsqueeze|view|where)_*"
)
"""Plain arithmetic. A checkpoint must not be able to name any other function."""


@dataclass(frozen=True)
class Slot:
    """Stands for an input, or for the result of an earlier operation."""

    index: int


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Any]
    args: Any
    kwargs: Any
    results: Any


@dataclass(frozen=True)
class Trace:
    operations: Sequence[Operation]
    outputs: Any
    """Lists and mappings of slots and constants."""
    _moved: dict[tuple[int, torch.device], Tensor] = field(default_factory=dict)
    """Constants that were recorded on another device."""

    def __call__(self, *inputs: Tensor | None) -> Any:
        device = next(it for it in inputs if it is not None).device
        # Copies, since an operation may work in place.
        values = {n: it.clone() for n, it in enumerate(inputs) if it is not None and self.reads(n)}

        def filled(leaf: Any) -> Any:
            if isinstance(leaf, Slot):
                return values[leaf.index]
            if isinstance(leaf, torch.device):
                return device
            if isinstance(leaf, Tensor) and leaf.device != device:
                if (key := (id(leaf), device)) not in self._moved:
                    self._moved[key] = leaf.to(device)
                return self._moved[key]
            return leaf

        for it in self.operations:
            results = it.function(*mapped(filled, it.args), **mapped(filled, it.kwargs))
            values |= {slot.index: value for slot, value in zip(it.results, _tensors(results), strict=True)}
        return mapped(filled, self.outputs)

    def reads(self, index: int) -> bool:
        return Slot(index) in self._read_slots

    @cached_property
    def _read_slots(self) -> set[Slot]:
        return _slots([self.outputs, [(it.args, it.kwargs) for it in self.operations]])

    def stored(self) -> dict[str, Any]:
        """As values that a weights-only checkpoint can hold."""
        names = [resolve_name(it.function) or repr(it.function) for it in self.operations]
        if unfit := [name for name in names if not STORABLE.fullmatch(name)]:
            raise ValueError(f"{unfit[0]} is not plain arithmetic")
        rows = [
            (name, it.args, it.kwargs, it.results) for name, it in zip(names, self.operations, strict=True)
        ]
        return mapped(_plain, {"operations": rows, "outputs": self.outputs})

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "Trace":
        known = (it for group in get_overridable_functions().values() for it in group)
        functions = {name: it for it in known if STORABLE.fullmatch(name := resolve_name(it) or "")}
        rows, outputs = mapped(_unplain, (stored["operations"], stored["outputs"]))
        if unfit := [name for name, *_ in rows if name not in functions]:
            raise UserError(f"The checkpoint names {unfit[0]}, which is not plain arithmetic. It is not run.")
        return cls([Operation(functions[name], *rest) for name, *rest in rows], outputs)


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._log: list[Operation] = []

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        results = function(*args, **(kwargs or {}))
        if tensors := _tensors(results):
            self._log.append(Operation(function, args, kwargs or {}, tensors))
        return results

    @property
    def tensors(self) -> list[Tensor]:
        """Each that an operation took or gave."""
        return list({id(it): it for op in self._log for it in _tensors((op.args, op.results))}.values())

    def trace(self, inputs: Sequence[Sequence[Tensor]], outputs: Any) -> Trace:
        """`inputs` has, for each argument of the trace, the tensors that stood for it."""
        given = {id(it): Slot(n) for n, alike in enumerate(inputs) for it in alike}
        slots, n_slots, operations = dict(given), len(inputs), []
        noise: set[int] = set()

        def slotted(leaf: Any) -> Any:
            return slots.get(id(leaf), leaf) if isinstance(leaf, Tensor) else leaf

        for op in self._log:
            taken, made = _tensors((op.args, op.kwargs)), op.results[0]
            if id(made) in given and not any(made is it for it in taken):
                continue
            traced = [it for it in taken if id(it) in slots]
            if RANDOM.search(op.function.__name__) or noise.intersection(map(id, taken)):
                kept = [it for it in traced if it.shape == made.shape and "_like" not in op.function.__name__]
                if kept:
                    slots[id(made)] = slots[id(kept[0])]
                else:
                    noise.update(map(id, op.results))
            elif traced:
                args, kwargs = mapped(slotted, (op.args, op.kwargs))
                results = [Slot(n_slots + n) for n in range(len(op.results))]
                slots.update(zip(map(id, op.results), results, strict=True))
                n_slots += len(results)
                operations.append(Operation(op.function, args, kwargs, results))
        outputs = mapped(slotted, outputs)
        return Trace(_needed(operations, outputs), outputs)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of each leaf of nested lists, tuples and dicts."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(function, it) for it in value)
    if isinstance(value, dict):
        return {key: mapped(function, it) for key, it in value.items()}
    return function(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for it in value.values() if isinstance(value, dict) else value:
            yield from leaves(it)
    else:
        yield value


def _tensors(value: Any) -> list[Tensor]:
    return [it for it in leaves(value) if isinstance(it, Tensor)]


def _slots(value: Any) -> set[Slot]:
    return {it for it in leaves(value) if isinstance(it, Slot)}


def _needed(operations: Sequence[Operation], outputs: Any) -> list[Operation]:
    wanted, needed = _slots(outputs), []
    for op in reversed(operations):
        if wanted.intersection(op.results):
            needed.append(op)
            wanted |= _slots((op.args, op.kwargs))
    return needed[::-1]


def _plain(leaf: Any) -> Any:
    if isinstance(leaf, Slot):
        return f"slot {leaf.index}"
    if isinstance(leaf, slice):
        return f"slice {leaf.start} {leaf.stop} {leaf.step}"
    if isinstance(leaf, Tensor):
        return leaf.detach().cpu()
    if leaf is Ellipsis:
        return "..."
    if type(leaf) not in (type(None), bool, int, float, str, torch.dtype, torch.device):
        raise ValueError(f"a {type(leaf).__name__} is not a plain value")
    return leaf


def _unplain(leaf: Any) -> Any:
    match leaf.split() if isinstance(leaf, str) else None:
        case ["slot", index]:
            return Slot(int(index))
        case ["slice", *bounds]:
            return slice(*(None if it == "None" else int(it) for it in bounds))
        case ["..."]:
            return Ellipsis
    return leaf
