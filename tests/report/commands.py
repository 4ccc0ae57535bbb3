"""pytest with exactly the options given, which `audit` would add to."""

from tests.harness.audit import Audit, start_pytest


def run_pytest(directory, report, *arguments):
    process = start_pytest(directory, [f"--cluster-report={report}", *arguments], forked=True)
    return Audit(process, directory / report).finish()


def replay(directory, report, *arguments):
    """Of the run in `directory`/report."""
    return run_pytest(directory, report, "--cluster-replay=report", *arguments)
