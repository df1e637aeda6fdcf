import subprocess

import pytest
from optional import require_bridge, require_r


@pytest.fixture(scope="session")
def rscript():
    """Run R code in an R of its own, apart from the bridge, and return what it prints."""
    program = require_r("mclust")

    def run(*arguments, **options):
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def bridge():
    require_bridge()
