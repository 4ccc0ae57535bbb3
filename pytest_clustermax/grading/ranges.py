"""Nodes as a range short enough to read."""

from collections.abc import Sequence

from pytest_clustermax import hostlist

LONGEST_RANGE = 400


def ranges(nodes: Sequence[str]) -> str:
    folded = hostlist.fold(nodes)
    if len(folded) <= LONGEST_RANGE:
        return folded
    return f"{folded[:LONGEST_RANGE].rsplit(',', 1)[0]}... ({len(nodes):,} in all)"
