"""The functions of a running script, in whichever of its modules they are bound."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from desed_plugins.hosts.checkout import local_sources, source_text
from desed_plugins.hosts.fdy_sed.outline import Outline
from desed_plugins.hosts.fixes import DoesNotFit, rebound
from desed_plugins.hosts.namespaces import Namespace, modules_under


class ScriptCode:
    """Make it once the script has imported its modules."""

    def __init__(self, script: Path, outline: Outline) -> None:
        self.root, self.outline = script.parent, outline
        self.sources = sorted(local_sources(script))
        self.text = source_text(self.sources)
        self.namespaces: list[Namespace] = [vars(sys.modules["__main__"]), *modules_under(self.root)]

    def get(self, name: str | None) -> Any:
        """None if the script has no such function or class."""
        return next((it[name] for it in self.namespaces if name in it and callable(it[name])), None)

    @contextmanager
    def wrapped(self, name: str | None, wrapper: Callable[..., Any], role: str = "") -> Iterator[None]:
        """As `fixes.wrap`. `role` says what the function does, for a script that has none."""
        if (original := self.get(name)) is None:
            raise DoesNotFit(f"the script has no function {name or role}")
        assert name

        @wraps(original)
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        with ExitStack() as stack:
            for namespace in self.namespaces:
                if namespace.get(name) is original:
                    stack.enter_context(rebound(namespace, **{name: stand_in}))
            yield
