"""What a colleague with R alone does: run the exported script, open the netCDF file, or call longstab from R."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from optional import missing, require_bridge, require_r

import longstab
from longstab.r import Mclust
from longstab.r.export import MEANS

pytestmark = pytest.mark.slow

CHICKS, COLUMNS = longstab.datasets.chickweight(), {"id": "chick", "time": "day", "y": "weight"}
OPTIONS = COLUMNS | {"k": 2, "representations": ["ols", "fpca", "mixed"], "n_boot": 6, "rng": 0, "n_jobs": 1}
AWKWARD = CHICKS.assign(chick=CHICKS.chick.map(lambda n: {1: 'a"); q("no', 2: "=1+1", 3: "Zoë,\nB"}.get(n, f"c{n}")))


def means_of(printed):
    rows = [line.split() for line in printed.splitlines() if line.startswith(MEANS)]
    columns = ["longstab", "from_labels", "mclust", "labels_difference", "mclust_difference"]
    return pd.DataFrame([row[1:] for row in rows], MEANS, columns).astype(float)


@pytest.fixture(scope="module")
def result():
    return longstab.stability(AWKWARD, **OPTIONS | {"representations": {"=a'b": "ols", "NA": "fpca"}}, family="normal")


@pytest.mark.parametrize(
    "options",
    [
        {"clusterer": Mclust("VVV")},
        {"clusterer": Mclust(["EII", "EEE"], prior=True, metric="curve"), "evaluate": "out_of_bag"},
        {"clusterer": Mclust("EEE"), "resampling": "subsample", "evaluate": "in_bag", "noise": 5, "n_boot": 1},
    ],
)
@pytest.mark.usefixtures("bridge")
def test_the_script_repeats_a_run_with_mclust_exactly(rscript, tmp_path, options):
    frame = CHICKS.assign(weight=CHICKS.weight.where(CHICKS.index != 5, 41_250))
    ds = longstab.stability(frame, **OPTIONS | options, representation_weights=[1, 2, 4])
    assert ds.outlier.sum() == 1
    means = means_of(rscript(ds.longstab.to_r(tmp_path)))
    for column in "longstab", "from_labels", "mclust":
        np.testing.assert_allclose(means[column], [ds[name].item() for name in MEANS], atol=1e-7)


def test_the_script_reproduces_the_means_of_a_native_run(rscript, tmp_path):
    require_bridge()
    panel = longstab.simulate.hidden_curvature(separation=3, rng=0)
    options = {"id": "id", "time": "time", "y": "y", "representations": ["ols", "bspline"], "clusterer": "gmm"}
    ds = longstab.stability(panel, **OPTIONS | options)
    means = means_of(rscript(ds.longstab.to_r(tmp_path)))
    np.testing.assert_allclose(means["from_labels"], [ds[name].item() for name in MEANS], atol=1e-7)
    both = longstab.r.compare_mclust(panel, **OPTIONS | options).sel(engine="mclust")
    np.testing.assert_allclose(means["mclust"], [both[name].item() for name in MEANS], atol=1e-7)


def test_any_text_and_any_folder_will_do(rscript, result, tmp_path):
    script = result.longstab.to_r(tmp_path / "for Zoë" / "it's")
    assert "q(" not in script.read_text()
    printed = rscript(script)
    assert not means_of(printed)["labels_difference"].any()
    assert rscript("-e", f'source("{script.name}")', cwd=script.parent) == printed
    features = pd.read_csv(script.with_name("features_1.csv"), index_col=["replicate", "subject"]).loc[0]
    expected = longstab.represent(AWKWARD, **COLUMNS).rename({"=1+1": "'=1+1"})
    pd.testing.assert_frame_equal(features, expected, check_names=False)


def test_the_script_notices_labels_that_were_changed(rscript, result, tmp_path):
    script = result.longstab.to_r(tmp_path)
    pd.read_csv(tmp_path / "labels_1.csv").assign(replicate_1=1).to_csv(tmp_path / "labels_1.csv", index=False)
    done = subprocess.run(["Rscript", script], capture_output=True, text=True)
    assert done.returncode
    assert "do not give longstab's means" in done.stderr


def test_only_an_earlier_export_is_replaced(result, tmp_path):
    (tmp_path / "draws.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"draws\.csv exists"):
        result.longstab.to_r(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    result.longstab.to_r(tmp_path / "r")
    result.sel(representation=["NA"]).longstab.to_r(tmp_path / "r", mclust=Mclust("VEV"))
    assert pd.read_csv(tmp_path / "r" / "settings.csv")["models"].item() == "VEV"


def test_what_cannot_be_exported_is_refused(result, tmp_path):
    with pytest.raises(ValueError, match="sliced or reordered along 'subject'"):
        result.isel(subject=slice(10)).longstab.to_r(tmp_path)
    with pytest.raises(ValueError, match="mclust must be"):
        result.longstab.to_r(tmp_path, mclust="VVV")
    large = longstab.stability(np.arange(5001.0)[:, None], k=2, clusterer="kmeans", n_boot=1, n_jobs=1)
    with pytest.raises(ValueError, match="5,000 subjects"):
        large.longstab.to_r(tmp_path)
    assert not any(tmp_path.iterdir())


def example(package):
    """The R block of the manual that uses this package."""
    manual = (Path(__file__).parents[2] / "docs" / "r.md").read_text()
    (block,) = (code for code in re.findall(r"(?s)```r\n(.*?)```", manual) if f"library({package})" in code)
    return block


def test_a_result_opens_in_ncdf4_with_readable_ids(rscript, result, tmp_path):
    require_r("ncdf4")
    result.longstab.save(tmp_path / "result.nc")
    check = 'write.csv(labels, "labels.csv", fileEncoding = "UTF-8")'
    rscript("-", input=example("ncdf4") + check, cwd=tmp_path, env=os.environ | {"LC_ALL": "C.UTF-8"})
    labels = pd.read_csv(tmp_path / "labels.csv", index_col=0)
    assert (list(labels.index), list(labels)) == (result.subject.values.tolist(), ["=a'b", "NA"])
    np.testing.assert_array_equal(labels.T, result.labels)


def test_r_calls_longstab_through_reticulate(rscript):
    require_r("reticulate")
    if sys.version_info >= (3, 12) and rscript("-e", 'cat(packageVersion("reticulate") < "1.34")') == "TRUE":
        missing("this reticulate is too old for Python 3.12")
    check = 'cat("\\n", format(sampling, digits = 15), dim(labels), nrow(subjects))'
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    *_, sampling, n_representations, n, n_rows = rscript(
        "-", input=example("reticulate") + check, env=environment
    ).split()
    ds = longstab.stability(CHICKS, **COLUMNS, k=2, n_boot=20, rng=0, n_jobs=1)
    assert float(sampling) == pytest.approx(ds.mean_sampling_variance.item())
    assert (n_representations, n, n_rows) == ("4", "50", "50")


def test_a_result_with_a_link_exports_features_on_its_scale(tmp_path):
    ds = longstab.stability(CHICKS, **OPTIONS | {"representations": "ols", "family": "skewed", "n_boot": 2})
    ds.longstab.to_r(tmp_path, mclust=Mclust("VVV"))
    written = pd.read_csv(tmp_path / "features_1.csv").query("replicate == 0")[["intercept", "slope"]]
    np.testing.assert_allclose(written, ds.features[0], rtol=1e-6)
