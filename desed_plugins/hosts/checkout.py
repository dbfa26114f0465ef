"""What can be known of a script without running it."""

import ast
import subprocess
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError


def desed_task_root(script: Path) -> Path | None:
    """The clone that holds the script. Its recipes import `desed_task` from there."""
    return next((folder for folder in script.parents if (folder / "desed_task" / "dataio").is_dir()), None)


def imported_packages(script: Path) -> set[str]:
    """The top-level names that the script imports, itself or through the modules beside it."""
    packages: set[str] = set()
    pending, seen = [script], {script}
    while pending:
        source = pending.pop()
        for folder, name in _imports(source, script.parent):
            packages.add(name.partition(".")[0])
            stem = folder.joinpath(*name.split("."))
            nearby = {path for path in (Path(f"{stem}.py"), stem / "__init__.py") if path.is_file()} - seen
            seen |= nearby
            pending += nearby
    return packages


def describe(script: Path) -> dict[str, Any]:
    """The run record's `host`."""
    root = desed_task_root(script)
    edited = _git(script.parent, "diff", "--name-only", "HEAD")
    return {
        "name": "DESED_task" if root else script.parent.name,
        "script": str(script.relative_to(root or script.parent)),
        "commit": _git(script.parent, "rev-parse", "HEAD"),
        "edited_files": None if edited is None else edited.splitlines(),
    }


def _imports(source: Path, root: Path) -> list[tuple[Path, str]]:
    """Each dotted name that `source` imports, with the folder in which it would be looked for."""
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{source} is not valid Python: {error}") from None
    found = []
    for node in ast.walk(tree):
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
