"""From `--plugins`, `--set` and a config's `plugins:` block to configured plugins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from desed_plugins.core.plugin import Bundle, Plugin
from desed_plugins.core.registry import PLUGINS
from desed_plugins.errors import UserError, suggest

OptionsByName = dict[str, dict[str, Any]]
NO_PLUGINS = "none"


@dataclass(frozen=True)
class PluginRequest:
    """What the command line asked for."""

    names: tuple[str, ...] | None = None
    """None leaves the choice to the config."""
    assignments: tuple[str, ...] = ()
    """Each `plugin.option=value`."""
    always: tuple[str, ...] = ()
    """Names that are on beside those."""

    @classmethod
    def from_flags(cls, plugins: Sequence[str] | None, assignments: Sequence[str] | None) -> "PluginRequest":
        return cls(_split_names(",".join(plugins)) if plugins else None, tuple(assignments or ()))

    def resolve(self, block: Any = None) -> dict[str, Plugin]:
        """The plugins by name. Options come from bundles, then the config's `block`, then `--set`."""
        from_config = _read_block(block)
        options: OptionsByName = {}
        for name in (*self.always, *(from_config if self.names is None else self.names)):
            for member, preset in _members(name).items():
                options.setdefault(member, {}).update(preset)
        for name, values in from_config.items():
            for key, value in values.items():
                for owner in _owners(name, key) & options.keys():
                    options[owner][key] = value
        for assignment in self.assignments:
            name, key, value = _parse_assignment(assignment)
            for owner in _owners(name, key):
                if owner not in options:
                    raise UserError(f"--set {assignment}: {owner} is not on. Add it to --plugins.")
                options[owner][key] = value
        return {name: PLUGINS.load(name).parse(values, where=name) for name, values in options.items()}


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(name for name in map(str.strip, text.split(",")) if name not in ("", NO_PLUGINS))


def _read_block(block: Any) -> OptionsByName:
    if isinstance(block, str):
        block = list(_split_names(block))
    if isinstance(block, list) and all(isinstance(name, str) for name in block):
        block = dict.fromkeys(block)
    if block is None:
        return {}
    if not isinstance(block, Mapping) or not all(isinstance(v, Mapping | None) for v in block.values()):
        raise UserError(
            "The config's `plugins:` must be a list of names, or map each name to its options, "
            "such as `plugins: {rct: {}, bds: {threshold: 0.3}}`."
        )
    for name in block:
        PLUGINS.load(str(name))
    return {name: dict(values or {}) for name, values in block.items()}


def _members(name: str) -> Mapping[str, Mapping[str, Any]]:
    entry = PLUGINS.load(name)
    return entry.members if isinstance(entry, Bundle) else {name: {}}


def _owners(name: str, key: str) -> set[str]:
    """The plugins behind `name` that have the option `key`."""
    fields = {member: PLUGINS.load(member).model_fields for member in _members(name)}
    if owners := {member for member in fields if key in fields[member]}:
        return owners
    valid = [option for options in fields.values() for option in options]
    raise UserError(f"{name} has no option '{key}'. {suggest(str(key), valid)}")


def _parse_assignment(assignment: str) -> tuple[str, str, str]:
    target, equals, value = assignment.partition("=")
    name, dot, key = target.partition(".")
    if not (equals and dot):
        raise UserError(f"--set {assignment}: expected plugin.option=value, such as bds.threshold=0.3.")
    return name.strip(), key.strip(), value.strip()
