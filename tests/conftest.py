import compileall
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.user import User

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def user(tmp_path):
    """Someone with an empty home and no harness installed."""
    return User(tmp_path)


def pytest_configure(config):
    """Once, and not in each of the many commands that tests run, whatever $PYTHONDONTWRITEBYTECODE says."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(config.rootpath / "dshwatch", quiet=2)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a daemon or a harness."""
    return min(len(os.sched_getaffinity(0)) + 1, 8)
