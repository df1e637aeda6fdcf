import pytest

from longstab.plotting.canvas import offscreen


@pytest.fixture(autouse=True)
def _no_windows():
    with offscreen():
        yield
