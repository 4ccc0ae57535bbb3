"""pytest in a fork of a process that has already imported the product, which saves most of a short run's time."""

import multiprocessing
import os
import sys
import tempfile
from multiprocessing import forkserver
from unittest import mock

import pytest

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.harness.warm_up", __name__])


class ForkedPytest:
    """As much of Popen as a run needs that is only waited for."""

    def __init__(self, arguments, cwd, env):
        with mock.patch.dict(os.environ, PYTHONPATH=env["PYTHONPATH"]):
            forkserver.ensure_running()
        self._log = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
        self._process = _CONTEXT.Process(target=_main, args=(arguments, cwd, env, self._log.name))
        self._process.start()
        self.kill = self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def communicate(self, timeout):
        with self._log:
            self._process.join(timeout)
            if self.returncode is None:
                raise TimeoutError(self._log.read())
            return self._log.read(), None


def _main(arguments, cwd, env, log):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    sys.exit(int(pytest.main(arguments)))
