"""How shims and repairs are written and applied.

A fix is a generator of patches, each a context manager that undoes itself. It yields none where it is not
needed, and raises where it does not fit the script. Its name goes into the run record, and its docstring's
first line is what users are told.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any
from unittest import mock

Patch = AbstractContextManager[Any]
Patches = Iterator[Patch]
Fix = Callable[..., Patches]

DONE: Patch = nullcontext()
"""What a fix yields when it has acted and has nothing to undo."""


def replace(owner: Any, name: str, value: Any) -> Patch:
    return mock.patch.object(owner, name, value, create=True)


@contextmanager
def rebound(values: MutableMapping[str, Any], /, **changes: Any) -> Iterator[None]:
    """Unlike `mock.patch.dict`, this keeps what the block does to the other keys."""
    before = {key: values[key] for key in changes if key in values}
    values.update(changes)
    try:
        yield
    finally:
        for key in changes.keys() - before:
            del values[key]
        values.update(before)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> Patch:
    """Route calls of `owner.name` through `wrapper`, which gets the original as its first argument."""
    original = getattr(owner, name)

    @wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    return replace(owner, name, wrapped)


def patched_during(owner: Any, name: str, make_patch: Callable[[], Patch]) -> Patch:
    """Keep a patch to the calls of `owner.name`."""

    def call(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with make_patch():
            return original(*args, **kwargs)

    return wrap(owner, name, call)


class DoesNotFit(Exception):
    """A fix was written for other code than this script's, and is skipped."""


@dataclass(frozen=True)
class Skipped(AbstractContextManager[None]):
    """What a fix yields for a part of it that does not fit, when the other parts do."""

    name: str
    reason: str

    def __exit__(self, *_: object) -> None:
        pass


def require_parameters(function: Any, *first: str) -> None:
    """A patch that passes arguments on needs them where the stock function has them."""
    if tuple(inspect.signature(function).parameters)[: len(first)] != first:
        raise DoesNotFit(f"{function.__qualname__} takes other arguments")


def summary(fix: Fix) -> str:
    return str(inspect.getdoc(fix)).splitlines()[0]


class Ledger:
    """Applies fixes, and remembers which of them were needed and which did not fit."""

    def __init__(self) -> None:
        self.fixes: list[Fix] = []
        self.skipped: dict[str, str] = {}
        """Each one's name, and why."""

    @property
    def names(self) -> list[str]:
        return [fix.__name__ for fix in self.fixes]

    def apply(self, stack: ExitStack, fixes: Iterable[Fix], *args: Any) -> None:
        for fix in fixes:
            with ExitStack() as own:
                try:
                    entered = [own.enter_context(patch) for patch in fix(*args)]
                except (DoesNotFit, AttributeError, LookupError, ImportError) as misfit:
                    # The script lacks something that the stock one has, and may run without the fix.
                    self.skipped[fix.__name__] = (
                        f"no key {misfit}" if isinstance(misfit, KeyError) else str(misfit)
                    )
                    continue
                stack.enter_context(own.pop_all())
            self.skipped |= {it.name: it.reason for it in entered if isinstance(it, Skipped)}
            if any(not isinstance(it, Skipped) for it in entered) and fix not in self.fixes:
                self.fixes.append(fix)
