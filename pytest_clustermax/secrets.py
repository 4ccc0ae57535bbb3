"""Keeps credentials out of evidence and reports."""

import re
from typing import Any

HIDDEN = "[hidden]"
_SHORTEST_SECRET = 6  # hiding anything shorter would mangle ordinary text
_known: set[str] = set()

# Each pattern is tried only on text that holds one of its hints, since most evidence holds none.
_PATTERNS = [
    (("private key",), r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"),
    (("://",), r"(://)[^/\s@\"']+(?=@)"),
    (("bearer ",), r"(\bbearer )(?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*"),
    (("authorization",), r"(authorization: *(?:basic|token) )\S+"),
    (("eyj",), r"()\beyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+"),
    (
        ("password=", "passwd=", "pass=", "token=", "secret=", "key=", "signature=", "sig=", "credential="),
        r"((?:password|passwd|storagepass|token|secret|(?:api|access|secret)[_-]?key|signature|credential|[?&]sig)"
        r"=[\"']?)[^\s\"'&,;]+",
    ),
]
_COMPILED = [(hints, re.compile(pattern, re.IGNORECASE)) for hints, pattern in _PATTERNS]
_HINTS = [hint for hints, _ in _PATTERNS for hint in hints]


def register(secret: str) -> str:
    """Hide this exact value from now on, wherever it turns up. Returns it."""
    if len(secret) >= _SHORTEST_SECRET:
        _known.add(secret)
    return secret


def scrub(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    lowered = text.lower()
    if not any(map(lowered.__contains__, _HINTS)):
        return text
    for hints, pattern in _COMPILED:
        if any(hint in lowered for hint in hints):
            text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def scrub_json(value: Any) -> Any:
    if isinstance(value, str):
        return scrub(value) if len(value) >= _SHORTEST_SECRET else value
    if isinstance(value, dict):
        return {key: scrub_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_json(item) for item in value]
    return value
