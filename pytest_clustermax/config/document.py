"""Reads a user's YAML file, keeping each key's line for error messages.

Every scalar stays text until a setting's own type reads it, so `no` and `1.10` mean what they say.
"""

import difflib
import typing
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, repeat
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pytest_clustermax import secrets

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

Model = TypeVar("Model", bound=BaseModel)
Location = tuple[str | int, ...]


class ConfigError(Exception):
    """A user's file or option is wrong. The message is complete in itself."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The end of a sentence about a wrong name: the nearest valid one, or all of them if there are few."""
    names = sorted(valid)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.6 if len(names) <= 20 else 0):
        return f"did you mean {nearest[0]!r}?"
    return f"valid names are {', '.join(names)}" if names else "nothing can be set here"


def _too_large(content: bytes) -> bool:
    """A quick look before the file is composed, which takes many seconds for a MiB of short values."""
    values = 0
    roles: list[Iterator[int]] = [repeat(1)]  # in each open collection, whether the next node is a value or a key
    with suppress(yaml.YAMLError):  # composing gives the better message
        for event in yaml.parse(content, _FAST_LOADER):
            if isinstance(event, yaml.NodeEvent):
                values += next(roles[-1])
            if isinstance(event, yaml.CollectionStartEvent):
                roles.append(cycle((0, 1)) if isinstance(event, yaml.MappingStartEvent) else repeat(1))
            elif isinstance(event, yaml.CollectionEndEvent):
                roles.pop()
            if values > MAX_VALUES or len(roles) > MAX_DEPTH + 2:
                return True
    return False


def _past_the_limits() -> str:
    return f"expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels"


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {(): 1}
        self._values_read = 0
        root = self._parse()
        self.data = {} if root is None else self._plain(root, ())

    def validate(self, model: type[Model], *, offline: bool = False) -> Model:
        """`offline` skips the checks that files and variables exist, for runs that use none."""
        try:
            return model.model_validate(self.data, context={"directory": self.path.parent, "offline": offline})
        except ValidationError as invalid:
            # A misspelt key also makes the intended one look missing: report the misspelling.
            first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
            raise self.error(first["loc"], _explain(first, model)) from None

    def error(self, location: Sequence[str | int], problem: str) -> ConfigError:
        found: Location = ()
        for part in location:  # parts that validation adds, such as a union's member, are not in the file
            if (*found, part) in self._lines:
                found = (*found, part)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in found).lstrip(".")
        return ConfigError(secrets.scrub(f"{self.path}:{self._lines[found]}: {key}{': ' if key else ''}{problem}"))

    def _parse(self) -> yaml.Node | None:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise ConfigError(f"{self.path}: larger than the limit of {MAX_BYTES >> 20} MiB")
            if _too_large(content):
                raise ConfigError(f"{self.path}: {_past_the_limits()}")
            root: yaml.Node | None = yaml.compose(content, yaml.SafeLoader)
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(f"{self.path}:{line}: {_explain_syntax(error)}") from None
        except yaml.reader.ReaderError as error:
            raise ConfigError(f"{self.path}: not UTF-8 or UTF-16 text at position {error.position}") from None
        except RecursionError:
            raise ConfigError(f"{self.path}: {_past_the_limits()}") from None
        return root

    def _plain(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        self._values_read += 1
        if self._values_read > MAX_VALUES or len(location) > MAX_DEPTH:
            raise self.error(location[:1], _past_the_limits())
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        return None if node.tag.endswith(":null") and node.value != "~" else node.value

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(location, "a key must be plain text")
            key, here = key_node.value, (*location, key_node.value)
            earlier = self._lines.get(here)
            self._lines[here] = key_node.start_mark.line + 1
            if key in own:
                raise self.error(here, f"set twice; the first is on line {earlier}")
            value = self._plain(value_node, here)
            if not key_node.tag.endswith(":merge"):
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.error(here, "can only merge a mapping")
                inherited = source | inherited
        return inherited | own


def _explain_syntax(error: yaml.MarkedYAMLError) -> str:
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if "'\\t'" in problem:
        return "YAML takes spaces here, not a tab"
    text = (error.problem_mark and error.problem_mark.buffer) or ""
    if (pasted := text.find("\xa0")) >= 0:
        line = text.count("\n", 0, pasted) + 1
        problem += f"; line {line} has a no-break space, which YAML does not take for a space"
    return f"not valid YAML: {problem}"


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    kind, last = error["type"], str(error["loc"][-1]) if error["loc"] else ""
    if kind == "extra_forbidden":
        return f"unknown key; {suggestion(last, _keys_at(model, error['loc'][:-1]))}"
    if kind == "missing":
        return f"{last!r} is missing"
    if kind in ("model_type", "dict_type"):
        return "expected keys with values here"
    if error["input"] is None:
        return "has no value"
    if kind == "value_error":
        return error["msg"].removeprefix("Value error, ")
    return f"{error['msg'].replace('Input should', 'should')}, not {error['input']!r:.80}"


def _keys_at(annotation: Any, location: Location) -> set[str]:
    """The keys that are valid at a place in a model."""
    if isinstance(annotation, type) and not typing.get_args(annotation) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
        steps = [index for index, part in enumerate(location) if part in fields]
        return _keys_at(fields[str(location[steps[0]])], location[steps[0] + 1 :]) if steps else set(fields)
    return {key for inner in typing.get_args(annotation) for key in _keys_at(inner, location)}
