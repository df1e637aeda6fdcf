import pytest
from hypothesis import HealthCheck, settings
from optional import require_bridge

settings.register_profile(
    "seeded", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Plain `pytest` leaves out the slow tests. With a path or with `-m`, it runs what was asked for."""
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS and not config.option.markexpr:
        config.option.markexpr = "not slow"


@pytest.fixture(autouse=True)
def examples_that_need_r(request):
    if request.node.nodeid.startswith("longstab/r/"):
        require_bridge()
