"""Finding the networks, the front end and the like among the things that a script holds, by what they are."""

import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from desed_plugins.core.batch import Geometry
from desed_plugins.errors import OWN_LOOP, UserError, suggest
from desed_plugins.hosts.description import FILE_NAME, Description, undecided
from desed_plugins.ops.streams import borrowed_streams

Members = Mapping[str, Any]
"""A LightningModule's attributes, or the dict that a loop is given."""
MAX_DEPTH = 3
STOCK_NAMES = {
    "student": ("sed_student", "net"),
    "teacher": ("sed_teacher", "ema_net"),
    "front_end": ("mel_spec", "feat_ext"),
}
"""They settle what the parts themselves leave open."""


def members_of(module: nn.Module) -> dict[str, Any]:
    return {**vars(module), **dict(module.named_children())}


def named(members: Members, key: str, name: str) -> Any:
    """What the description's `key` points to."""
    if name not in members:
        raise UserError(f"{FILE_NAME}: the script has no {key} '{name}'. {suggest(name, map(str, members))}")
    return members[name]


def find_networks(members: Members, told: Description) -> tuple[str, str | None]:
    """The names of the student and of the teacher, which has the same layers and is not trained."""
    layers = {
        name: [key for key, _ in it.named_parameters()]
        for name, it in members.items()
        if isinstance(it, nn.Module) and any(True for _ in it.parameters())
    }
    for key, name in (("student", told.student), ("teacher", told.teacher)):
        if name:
            named(layers, key, name)
    optimiser = find_optimiser(members)
    stepped = {id(it) for group in optimiser.param_groups for it in group["params"]} if optimiser else set()

    def twins(name: str) -> list[str]:
        return [it for it in layers if layers[it] == layers[name] and members[it] is not members[name]]

    optimised = [name for name in layers if stepped.intersection(map(id, members[name].parameters()))]
    learning = [name for name in layers if any(it.requires_grad for it in members[name].parameters())]
    trained = [told.student] if told.student else optimised or learning or list(layers)
    students = [name for name in trained if twins(name)] or trained
    if not students:
        raise UserError(f"The script holds no network where the plugins look for one. {OWN_LOOP}")
    # Without an optimiser, a teacher whose weights are not detached looks trained. It is made second.
    students = _stock("student", students)
    if len(students) > 1 and (optimised or students[1:] != twins(students[0])):
        raise undecided(f"Which of {', '.join(students)} is the student?", f"student: {students[0]}")
    teachers = [told.teacher] if told.teacher else _stock("teacher", twins(students[0]))
    teachers = teachers or [name for name in layers if name in STOCK_NAMES["teacher"]]
    if len(teachers) > 1:
        raise undecided(f"Which of {', '.join(teachers)} is the teacher?", f"teacher: {teachers[0]}")
    return students[0], next(iter(teachers), None)


def find_front_ends(
    members: Members, geometry: Geometry, networks: Sequence[str | None], told: Description
) -> dict[str, nn.Module]:
    """The modules that turn a batch of clips into its amplitude mel. The first is the main one."""
    found = {told.front_end: named(members, "front_end", told.front_end)} if told.front_end else {}
    for name, member in members.items():
        if isinstance(member, nn.Module) and name not in (*networks, *found):
            # The innermost, since a module around it may go on to take the logarithm.
            parts = reversed(list(member.modules()))
            if mel := next((it for it in parts if _makes_mel(it, geometry)), None):
                found[name] = mel
            elif name in STOCK_NAMES["front_end"]:
                found[name] = member
    return (
        found if told.front_end else {name: found[name] for name in _stock("front_end", list(found))} | found
    )


def find_optimiser(members: Members) -> torch.optim.Optimizer | None:
    return _first(members, lambda it: isinstance(it, torch.optim.Optimizer))


def find_warmup(members: Members) -> Any:
    """The baseline's scheduler, which also ramps up the weight of the consistency loss."""
    return _first(members, lambda it: hasattr(it, "_get_scaling_factor") and hasattr(it, "step_num"))


def find_classes(members: Members) -> list[str]:
    """Those of the script's label encoder."""
    encoder = _first(members, lambda it: isinstance(getattr(it, "labels", None), list))
    if encoder is None:
        raise UserError(f"The script holds no encoder with a list of `labels`. {OWN_LOOP}")
    return list(encoder.labels)


def places_of(
    state: MutableMapping[Any, Any], sizes: Sequence[int]
) -> list[tuple[MutableMapping[Any, Any], Any]]:
    """Each mapping and key under which the list of the groups' sizes stands."""
    places = list(_places_of(state, list(sizes), MAX_DEPTH))
    # Another setting may have the same numbers by chance.
    return [(holder, key) for holder, key in places if re.search("batch|bs", str(key))] or places


def _places_of(holder: MutableMapping[Any, Any], sizes: list[int], depth: int) -> Iterator[Any]:
    for key, value in holder.items():
        if isinstance(value, list | tuple) and all(type(it) is int for it in value):
            if [it for it in value if it] == sizes:
                yield holder, key
        elif depth and isinstance(value, MutableMapping):
            yield from _places_of(value, sizes, depth - 1)


def _stock(role: str, names: list[str]) -> list[str]:
    return [name for name in names if name in STOCK_NAMES[role]] or names


def _first(value: Any, fits: Callable[[Any], bool], depth: int = MAX_DEPTH) -> Any:
    if not isinstance(value, Mapping | list | tuple):
        return value if fits(value) else None
    inner = (value.values() if isinstance(value, Mapping) else value) if depth else ()
    return next((found for it in inner if (found := _first(it, fits, depth - 1)) is not None), None)


def _makes_mel(module: nn.Module, geometry: Geometry) -> bool:
    """Only a module with a filter bank is tried: a call might change a metric or an augmentation."""
    held = (*module.buffers(), *module.parameters())
    bank = next((it for it in held if it.ndim > 1 and geometry.n_mels in it.shape), None)
    if bank is not None:
        with suppress(Exception), torch.no_grad(), borrowed_streams():
            mel = module.forward(torch.zeros(1, geometry.n_samples, device=bank.device))
            return mel.shape[:-1] == (1, geometry.n_mels)
    return False
