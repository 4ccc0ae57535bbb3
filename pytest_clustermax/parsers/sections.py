"""A job's log, divided by lines of the form "@@ NAME"."""

import re


def sections(log: str) -> dict[str, str]:
    _, *pieces = re.split(r"\n@@ (.*)", f"\n{log}")
    return {name: text.strip() for name, text in zip(pieces[::2], pieces[1::2], strict=True)}
