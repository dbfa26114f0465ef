"""What can be known of a script without running it."""

import ast
import subprocess
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError
from desed_plugins.hosts.adapter import Adapter


def local_sources(script: Path) -> set[Path]:
    """The script, and the modules beside it that it imports, itself or through them."""
    pending, seen = [script], {script}
    while pending:
        for folder, name in _imports(pending.pop(), script.parent):
            stem = folder.joinpath(*name.split("."))
            nearby = {path for path in (Path(f"{stem}.py"), stem / "__init__.py") if path.is_file()} - seen
            seen |= nearby
            pending += nearby
    return seen


def imported_packages(script: Path) -> set[str]:
    """The top-level names that the script and its own modules import."""
    imports = (_imports(source, script.parent) for source in local_sources(script))
    return {name.partition(".")[0] for _, name in chain.from_iterable(imports)}


def source_text(sources: Iterable[Path]) -> str:
    return "\n".join(source.read_text(encoding="utf-8", errors="replace") for source in sources)


def uses_lightning_trainer(script: Path) -> bool:
    """A loop of a script's own may import Lightning just for its metrics."""
    calls = (called_names(parse(source)) for source in local_sources(script))
    return "pytorch_lightning" in imported_packages(script) and any("Trainer" in names for names in calls)


def called_names(node: ast.AST) -> set[str]:
    """Of the functions and methods that are called anywhere in `node`."""
    called = (it.func for it in ast.walk(node) if isinstance(it, ast.Call))
    return {it.id if isinstance(it, ast.Name) else getattr(it, "attr", "") for it in called}


def describe(adapter: Adapter) -> dict[str, Any]:
    """The run record's `host`."""
    edited = _git(adapter.script.parent, "diff", "--name-only", "HEAD")
    return {
        "name": adapter.name,
        "script": str(adapter.script.relative_to(adapter.root)),
        "commit": _git(adapter.script.parent, "rev-parse", "HEAD"),
        "edited_files": None if edited is None else edited.splitlines(),
    }


def parse(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{source} is not valid Python: {error}") from None


def _imports(source: Path, root: Path) -> list[tuple[Path, str]]:
    """Each dotted name that `source` imports, with the folder in which it would be looked for."""
    found = []
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.Import):
            found += [(root, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = source.parents[node.level - 1] if node.level else root
            prefix = [node.module] if node.module else []
            found += [(folder, name) for name in prefix]
            found += [(folder, ".".join([*prefix, alias.name])) for alias in node.names]
    return found


def _git(folder: Path, *arguments: str) -> str | None:
    """None without git, or outside a repository."""
    try:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
