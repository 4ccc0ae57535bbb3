"""Shows that a criterion names the one node in four that deviates, on each of its platforms."""

from pytest_clustermax import catalog
from tests.harness.grading import nodes_with
from tests.harness.recorded import recorded

NODES = ["gpu01", "gpu02", "gpu03", "gpu04"]


def one_in_four(id, good, bad, platforms=None, **options):
    """`good` and `bad` are a node's facts. Returns the summary of the failure."""
    return one_in_four_by(id, lambda each: {"nodes": each(good, bad)} | options, platforms)


def one_in_four_by(id, arguments, platforms=None, verdict="fail"):
    """`arguments(each)` gives those of `recorded`. `each(good, bad)` gives every node the one or the other."""

    def graded(platform, deviant):
        def each(good, bad):
            return {node: bad if node == deviant else good for node in NODES}

        return recorded(id, on=platform, **{"nodes": each({}, {})} | arguments(each))

    for platform in platforms or catalog.criteria()[id].platforms:
        healthy = graded(platform, None)
        assert healthy.verdict == "pass", healthy.summary
        result = graded(platform, "gpu03")
        assert nodes_with(verdict, result) == ["gpu03"], result.summary
    return result.summary
