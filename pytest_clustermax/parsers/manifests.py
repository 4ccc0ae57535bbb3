"""A user's file of Kubernetes objects."""

import re
from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    """Kubernetes takes a date as text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def objects(content: bytes) -> list[dict[str, Any]]:
    """Errors quote nothing from the file, which may hold Secrets."""
    try:
        documents = [document for document in yaml.load_all(content, _Loader) if document is not None]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"it is not valid YAML{f' (line {mark.line + 1})' if mark else ''}") from None
    found: list[Any] = []
    for document in documents:
        listed = isinstance(document, dict) and document.get("kind") == "List"
        found += (document.get("items") or []) if listed else [document]
    if not found:
        raise ValueError("it holds no object")
    for number, item in enumerate(found, 1):
        if not _is_object(item):
            raise ValueError(f"its object {number} lacks a proper apiVersion, kind or metadata.name")
    return found


def _is_object(item: Any) -> bool:
    if not (isinstance(item, dict) and isinstance(item.get("metadata"), dict)):
        return False
    version, *names = item.get("apiVersion"), item.get("kind"), item["metadata"].get("name")
    named = all(isinstance(name, str) and re.fullmatch(r"\w[\w.:-]*", name) for name in names)
    return named and bool(re.fullmatch(r"v1|\w[\w.-]*/v\w+", str(version)))
