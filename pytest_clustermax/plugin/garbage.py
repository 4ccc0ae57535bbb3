"""An audit builds millions of objects that live to its end. By default, Python would scan them again and again."""

import atexit
import gc

import pytest

_NEW_OBJECTS_PER_SCAN = 200_000


def scan_rarely(config: pytest.Config) -> None:
    """Until pytest ends, since it may have been called by a program that goes on."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_NEW_OBJECTS_PER_SCAN)
    config.add_cleanup(lambda: gc.set_threshold(*thresholds))
    config.add_cleanup(gc.unfreeze)
    config.pluginmanager.register(_SkipLastScans())
    atexit.register(gc.freeze)


class _SkipLastScans:
    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        gc.freeze()
