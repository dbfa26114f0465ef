"""The places where a host has bound its functions."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Namespace = dict[str, Any]


def modules_under(root: Path) -> Iterator[Namespace]:
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    root = root.resolve()
    return (it for it in namespaces if is_under(it.get("__file__"), root))


def is_under(file: object, root: Path) -> bool:
    """A virtual environment inside the checkout is no part of the host."""
    return isinstance(file, str) and "site-packages" not in file and Path(file).resolve().is_relative_to(root)
