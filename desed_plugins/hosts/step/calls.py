"""Getting between a script and its own functions, wherever it has bound them."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import wraps
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from desed_plugins.hosts.fixes import rebound, replace

Function = Callable[..., Any]
Key = int | str
Site = tuple[CodeType, int]
BETWEEN = ("torch.", "desed_plugins.hosts.")
"""Modules whose frames stand between a call in the script and the function that it means."""


class Role(Enum):
    AUDIO = auto()
    MEL = auto()
    FURTHER_FEATURES = auto()
    LABELS = auto()
    EMBEDDINGS = auto()


SOUNDS = (Role.AUDIO, Role.MEL, Role.FURTHER_FEATURES)
Roles = Mapping[tuple[int, ...], Role]
"""By the shape that a tensor has for one clip."""


@dataclass(frozen=True)
class Call:
    """Of a function that is given the sound of some clips."""

    function: Function
    site: Site
    arguments: Mapping[Key, Any]
    """By position or keyword."""
    roles: Mapping[Key, Role]

    @property
    def identity(self) -> tuple[Function, Site]:
        return self.function, self.site

    @property
    def name(self) -> str:
        return self.function.__qualname__.removesuffix(".forward").removesuffix(".__call__")

    @property
    def sound(self) -> Key:
        return next(key for key, role in self.roles.items() if role in SOUNDS)

    @property
    def n_rows(self) -> int:
        return len(self.arguments[self.sound])

    @property
    def per_clip(self) -> dict[Key, Tensor]:
        tensors = {key: it for key, it in self.arguments.items() if isinstance(it, Tensor)}
        return {key: it for key, it in tensors.items() if it.shape[:1] == (self.n_rows,)}

    def run(self, changes: Mapping[Key, Any] | None = None) -> Any:
        arguments = {**self.arguments, **(changes or {})}
        args = [value for key, value in arguments.items() if isinstance(key, int)]
        return self.function(*args, **{key: it for key, it in arguments.items() if isinstance(key, str)})


def parts_of(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


class ScriptFunctions:
    def __init__(self, namespaces: Iterable[MutableMapping[str, Any]], roles: Roles) -> None:
        """Takes the functions in `namespaces`, and the methods of the classes that are defined there."""
        self._roles = roles
        self._bindings: list[tuple[Any, str, Any]] = []
        for namespace in {id(it): it for it in namespaces}.values():
            for name, value in namespace.items():
                if inspect.isfunction(value) and isinstance(name, str):
                    self._bindings.append((namespace, name, value))
                elif isinstance(value, type) and value.__module__ == namespace.get("__name__"):
                    self._bindings += [
                        (value, key, it)
                        for key, it in vars(value).items()
                        if inspect.isfunction(_bare(it)) and (key == "__call__" or not key.startswith("__"))
                    ]

    @contextmanager
    def intercepted(
        self, handle: Callable[[Call], Any], only: Collection[Function] | None = None
    ) -> Iterator[None]:
        """`handle` takes the place of each call that is given sound."""
        with ExitStack() as stack:
            for owner, name, value in self._bindings:
                if only is None or _bare(value) in only:
                    stand_in: Any = self._stand_in(_bare(value), handle)
                    if isinstance(owner, type):
                        is_static = isinstance(value, staticmethod)
                        stack.enter_context(
                            replace(owner, name, staticmethod(stand_in) if is_static else stand_in)
                        )
                    else:
                        stack.enter_context(rebound(owner, **{name: stand_in}))
            yield

    def _stand_in(self, function: Function, handle: Callable[[Call], Any]) -> Function:
        @wraps(function)
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            arguments: dict[Key, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
            tensors = {key: it for key, it in arguments.items() if isinstance(it, Tensor)}
            roles = {
                key: role
                for key, it in tensors.items()
                if it.is_floating_point() and (role := self._roles.get(tuple(it.shape[1:])))
            }
            if not any(role in SOUNDS for role in roles.values()):
                return function(*args, **kwargs)
            return handle(Call(function, call_site(), arguments, roles))

        return stand_in


def call_site() -> Site:
    """The place in the script from which the running code was called."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(BETWEEN):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def _bare(value: Any) -> Any:
    return value.__func__ if isinstance(value, staticmethod) else value
