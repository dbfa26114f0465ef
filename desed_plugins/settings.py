"""Typed settings, read from YAML or the command line, with errors that name the key and the cure."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from desed_plugins.errors import UserError, suggest
from desed_plugins.files import atomic_path, read_text

MAX_YAML_MB = 5


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`, reporting every problem at once under the heading `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError("\n".join(f"{where}: {cls.explain(e)}" for e in error.errors())) from None

    @field_validator("*", mode="before")
    @classmethod
    def _split_lists(cls, value: Any, info: ValidationInfo) -> Any:
        """The command line gives a list as `a,b` or `[a, b]`."""
        if isinstance(value, str) and get_origin(cls.model_fields[str(info.field_name)].annotation) is tuple:
            return [item.strip() for item in value.strip("[] ").split(",") if item.strip()]
        return value

    @classmethod
    def explain(cls, problem: ErrorDetails) -> str:
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            return f"'{key}' is missing."
        if problem["type"] == "value_error":
            return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
        if problem["type"] == "extra_forbidden":
            return f"unknown key '{key}'. {suggest(str(problem['loc'][-1]), cls.keys_beside(problem))}"
        return f"{key} is {problem['input']!r}. {problem['msg']}."

    @classmethod
    def keys_beside(cls, problem: ErrorDetails) -> list[str]:
        """The valid keys of the section that has the problem."""
        model: Any = cls
        for name in problem["loc"][:-1]:
            # Within a mapping or a list of sections, `name` is a key or a position.
            model = next(filter(_is_section, get_args(model)), None) or model.model_fields[name].annotation
        return list(model.model_fields)


def _is_section(annotation: Any) -> bool:
    return hasattr(annotation, "model_fields")


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path, MAX_YAML_MB))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise UserError(
            f"{path}{line} is not valid YAML: {error.problem}. Look there and just above. Indent with plain "
            "spaces, and put Windows paths in single quotes."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold `key: value` lines, or sections of them.")
    return content


def section(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    """A copy of the section, which is empty if the config has none."""
    content = config.get(name) or {}
    if not isinstance(content, Mapping):
        raise UserError(f"`{name}:` should hold indented `key: value` lines, not {content!r}.")
    return dict(content)


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, section within section."""
    result = dict(base)
    for key, value in changes.items():
        are_sections = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = overlaid(base[key], value) if are_sections else value
    return result


def typed(value: Any) -> str:
    """As one would write it after --set."""
    if isinstance(value, tuple | list):
        return ",".join(map(typed, value))
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Each `key=value` of a command line. Values are YAML, so that they equal those in a file."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        try:
            parsed[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise UserError(f"Expected key=value, not {assignment}.")
    return parsed


def write_yaml(content: Mapping[str, Any], path: Path) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(as_yaml(content), encoding="utf-8")


def as_yaml(content: Mapping[str, Any]) -> str:
    return yaml.dump(dict(content), Dumper=_Readable, sort_keys=False, width=110)


class _Readable(yaml.SafeDumper):
    """A key on each line, and each list of plain values on one."""

    def represent_list(self, items: Any) -> yaml.SequenceNode:
        is_plain = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_plain)


_Readable.add_representer(list, _Readable.represent_list)
