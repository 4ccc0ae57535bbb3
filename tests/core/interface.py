"""The names that users type, import or have stored. `python -m tests.core.interface` prints them, at a release."""

import argparse
import importlib
import inspect
import pkgutil
import typing

import pytest
import yaml
from pydantic import TypeAdapter

from pytest_clustermax import api, catalog, cli, entry, probes
from pytest_clustermax.config.answers import Answer
from pytest_clustermax.config.schema import Config
from pytest_clustermax.criteria import MARKERS
from pytest_clustermax.fixtures import core
from pytest_clustermax.grading.results import Results
from pytest_clustermax.verdicts import EXIT_UNKNOWN, Verdict


def names():
    """By kind. A name may never go."""
    criteria = catalog.criteria()
    found = {
        "options": _pytest_options(),
        "commands": _commands(),
        "markers": MARKERS,
        "criteria": criteria,
        "thresholds": [f"{id}:{name}" for id, declared in criteria.items() for name in declared.thresholds],
        "configuration": _keys(Config),
        "answers": [*_keys(Answer), *(f"{id}:{key}" for id, model in _questions().items() for key in _keys(model))],
        "results": _keys(Results, mode="serialization"),
        "fixtures": [name for name, value in vars(core).items() if type(value) is type(core.node)],
        "api": [member for name in api.__all__ for member in _members(name, getattr(api, name))],
        "verdicts": [verdict.value for verdict in Verdict],
        "exit codes": [f"unknown={EXIT_UNKNOWN}", *(f"{code.name.lower()}={code.value}" for code in pytest.ExitCode)],
        "facts": [fact.name for declared in criteria.values() for fact in declared.facts + declared.login_facts],
        "probes": _probes(),
    }
    return {kind: set(values) for kind, values in found.items()}


def required():
    """The keys without a default, by stored format. A format may never gain one."""
    formats = {"configuration": Config, "answers": Answer, "results": Results} | _questions() | _probes()
    return {name: set(_keys(kind, required=True)) for name, kind in formats.items()}


def _pytest_options():
    parser = pytest.Parser(_ispytest=True)
    entry.pytest_addoption(parser)
    return [name for option in parser.getgroup("clustermax").options for name in option.names()]


def _commands():
    for name, module in cli._COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        module.add_arguments(parser)
        yield name
        yield from (f"{name}:{option}" for action in parser._actions for option in action.option_strings)


def _questions():
    return {id: declared.questions for id, declared in catalog.criteria().items() if declared.questions}


def _probes():
    """The type that each `@observed` function saves."""
    found = {}
    for module in pkgutil.walk_packages(probes.__path__, f"{probes.__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            if inspect.isfunction(value) and value.__code__.co_name == "once":
                found[value.__name__] = typing.get_type_hints(value.__wrapped__)["return"]
    return found


def _members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from (f"{name}:{parameter}" for parameter in inspect.signature(value).parameters)
    elif inspect.isclass(value) and value.__module__.startswith("pytest_clustermax."):
        own = [*vars(value), *inspect.get_annotations(value)]
        yield from (f"{name}.{member}" for member in own if not member.startswith(("_", "model_")))


def _keys(kind, *, required=False, mode="validation"):
    """Dotted paths, and `path=value` for each value of a choice."""
    schema = TypeAdapter(kind).json_schema(mode=mode)

    def walk(part, path):
        part = schema["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        for key, inner in part.get("properties", {}).items():
            if not required or key in part.get("required", ()):
                yield f"{path}.{key}".lstrip(".")
            yield from walk(inner, f"{path}.{key}".lstrip("."))
        if not required:
            yield from (f"{path}={value}" for value in part.get("enum", ()))
        within = [*part.get("anyOf", ()), *part.get("prefixItems", ()), part.get("items")]
        for inner in (*within, part.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from walk(inner, path)

    return list(walk(schema, ""))


if __name__ == "__main__":
    lists = {"names": names(), "required": required()}
    texts = {part: {kind: " ".join(sorted(words)) for kind, words in kinds.items()} for part, kinds in lists.items()}
    print(yaml.safe_dump(texts, width=118, sort_keys=False), end="")
