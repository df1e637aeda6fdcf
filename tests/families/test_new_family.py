"""The example of a new family in docs/architecture.md, in a copy of the package."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from longstab.families import FAMILIES, Successes

ROOT = Path(__file__).parents[2]
CHECK = """
import numpy as np
import statsmodels.api as sm
import longstab

frame = longstab.simulate.classes(n=80, family="exponential", rng=0)
call = {"id": "id", "time": "time", "y": "y", "family": "exponential", "rng": 0}
model = longstab.fit(frame, **call, k=1, clusterer="group_based", representation="ols", screen_outliers=False)
theirs = sm.GLM(frame.y, sm.add_constant(frame.time), sm.families.Gamma(sm.families.links.Log())).fit(scale=1.0)
np.testing.assert_allclose(model.longstab.parameters().estimate, theirs.params, atol=1e-3)
np.testing.assert_allclose(model.log_likelihood, theirs.llf, atol=1e-3)
np.testing.assert_allclose(model.longstab.curves([0]).estimate, np.exp(theirs.params["const"]), rtol=1e-3)
assert "exponential" in longstab.stability(frame, **call, k=2, representations="ols", n_boot=3).longstab.summary()
"""


@pytest.mark.slow
def test_the_manuals_new_family_fits_as_in_statsmodels(tmp_path):
    shutil.copytree(ROOT / "longstab", tmp_path / "longstab", ignore=shutil.ignore_patterns("__pycache__"))
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    changes = re.findall(r"In `(longstab/\S+)`[^`]*```diff\n(.*?)```", page, re.S)
    assert len(changes) == 2
    for name, change in changes:
        lines, source = change.splitlines(keepends=True), (tmp_path / name).read_text(encoding="utf-8")
        before = "".join(line[1:] for line in lines if line.startswith(" "))
        assert source.count(before) == 1
        (tmp_path / name).write_text(source.replace(before, "".join(line[1:] for line in lines)), encoding="utf-8")
    subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, check=True)


def test_no_code_outside_the_families_asks_which_one_it_has():
    names = "|".join(kind.__name__ for kind in (*FAMILIES.values(), Successes))
    asks = re.compile(rf"isinstance\([^)]*\b({names})\b|[=!]= ({names})\(|family\.(name|code|type) (==|!=|in )")
    sources = [path for path in (ROOT / "longstab").rglob("*.py") if path.parent.name != "families"]
    assert [path.name for path in sources if asks.search(path.read_text(encoding="utf-8"))] == []
