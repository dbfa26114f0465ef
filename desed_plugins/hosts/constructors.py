"""The arguments with which a script makes its network, so that `predict` can make it again."""

import inspect
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from torch import nn

from desed_plugins.hosts.fixes import Patch, wrap
from desed_plugins.ops.tracing import leaves, mapped

_ARGUMENTS: WeakKeyDictionary[nn.Module, dict[str, Any]] = WeakKeyDictionary()


def arguments_noted(root: Path) -> Patch:
    """For the modules whose classes are defined under `root`. Each constructor calls `nn.Module`'s."""

    def init(original: Any, module: nn.Module, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        code = getattr(type(module).__init__, "__code__", None)
        frame = inspect.currentframe() if code and Path(code.co_filename).is_relative_to(root) else None
        while frame and frame.f_code is not code:
            frame = frame.f_back
        if frame:
            names, further, keywords, values = inspect.getargvalues(frame)
            given = {name: values.get(name) for name in names[1:]} | (values.get(keywords or "") or {})
            is_plain = all(type(it) in (type(None), bool, int, float, str) for it in leaves(given))
            if is_plain and not values.get(further or ""):
                _ARGUMENTS[module] = mapped(lambda leaf: leaf, given)

    return wrap(nn.Module, "__init__", init)


def arguments_of(network: nn.Module) -> dict[str, Any] | None:
    """By keyword. None unless they were noted, and are plain values."""
    return _ARGUMENTS.get(network)
