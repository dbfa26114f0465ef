"""The YAML files that come with the package."""

from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError, suggest
from desed_plugins.settings import is_yaml, overlaid, read_yaml

_PACKAGE = Path(__file__).parents[1]
# The wheel has them inside the package, and a clone beside it.
_HOME = _PACKAGE if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent
RECIPES, CONFIGS = _HOME / "recipes", _HOME / "configs"
MAX_DEPTH = 20


def names_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def find(name: str, folder: Path, beside: Path = Path()) -> Path:
    """The shipped file of that name, or the user's own if it is named with its suffix."""
    if is_yaml(Path(name)):
        return beside / name
    if name not in names_in(folder):
        raise UserError(f"There is no '{name}' among the {folder.name}. {suggest(name, names_in(folder))}")
    return folder / f"{name}.yaml"


def read_config(name: str, beside: Path = Path()) -> dict[str, Any]:
    """With the settings of the config that it `extends`."""
    config: dict[str, Any] = {"extends": name}
    for _ in range(MAX_DEPTH):
        if "extends" not in config:
            return config
        path = find(str(config.pop("extends")), CONFIGS, beside)
        config, beside = overlaid(read_yaml(path), config), path.parent
    raise UserError(f"The config {name} extends itself, or more than {MAX_DEPTH} others.")
