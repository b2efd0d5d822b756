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
