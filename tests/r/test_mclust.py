import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config
from optional import require
from panels import bound, search, specified
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.mixture.normal import STRUCTURES
from longstab.r import Mclust, process

pytestmark = [pytest.mark.usefixtures("bridge"), pytest.mark.slow]

CHICKS = longstab.datasets.chickweight()
OPTIONS = {"id": "chick", "time": "day", "y": "weight", "k": 2, "representations": "ols", "rng": 0, "n_jobs": 1}
CLOUD = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 0], [6, 3]], 30, axis=0)


def one_fit(x, clusterer, seed=0, k=2):
    return bound(specified(x, k=k, clusterer=clusterer, screen_outliers=False)).fit(k, search(seed))


def test_every_model_is_what_an_r_user_gets(rscript):
    lines = longstab.represent(CHICKS, id="chick", time="day", y="weight")
    code = """
    suppressMessages(library(mclust))
    x <- read.csv(file("stdin"))
    fits <- c(lapply(mclust.options("emModelNames"), function(model) Mclust(x, 2, model)), list(
      Mclust(x, 2), Mclust(x, 2, c("EII", "EEV")), Mclust(x, 2, "VVV", priorControl()),
      Mclust(x, 2, prior = priorControl(shrinkage = 1)), Mclust(x, 2, "VVV", control = emControl(tol = 0.01))))
    for (fit in fits) cat(format(fit$loglik, digits = 15), fit$df, fit$classification, "\n")
    """
    printed = rscript("-e", f"{{{code}}}".replace('"\n"', "fill = 1000"), input=lines.to_csv(index=False))
    clusterers = [*map(Mclust, STRUCTURES), Mclust(), Mclust(["EII", "EEV"]), Mclust("VVV", prior=True)]
    clusterers += [Mclust(prior=True, shrinkage=1), Mclust("VVV", tol=0.01)]
    for clusterer, line in zip(clusterers, printed.splitlines(), strict=True):
        log_likelihood, count, *labels = map(float, line.split())
        fit = one_fit(lines.values, clusterer)
        assert (fit.log_likelihood[0], fit.n_parameters) == (pytest.approx(log_likelihood, rel=1e-8), count)
        assert adjusted_rand_score(labels, fit.labels[0]) == 1


def test_any_thread_and_any_n_jobs_give_one_result():
    def run(n_jobs):
        return longstab.stability(CHICKS, **OPTIONS | {"n_jobs": n_jobs}, clusterer=Mclust("EEE"), n_boot=30)

    with ThreadPoolExecutor(1) as pool:
        threaded = pool.submit(run, 2).result()
    assert threaded.identical(run(1))


def test_dask_workers_reach_r():
    distributed, options = require("distributed"), OPTIONS | {"clusterer": Mclust("EEE"), "n_boot": 3}
    with (
        distributed.Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None),
        parallel_config(backend="dask"),
    ):
        remote = longstab.stability(CHICKS, **options | {"n_jobs": 2})
    assert remote.identical(longstab.stability(CHICKS, **options))


def test_the_seed_decides_the_subset_that_a_large_fit_starts_from():
    x = np.random.default_rng(0).normal(size=(4000, 1))
    first, again, other = (one_fit(x, Mclust("EII"), seed).log_likelihood for seed in (2**63 + 1, 2**63 + 1, 5))
    assert first == again != other


@pytest.mark.parametrize("covariance", ["auto", "VVV", "EII", ["EEE", "VII"]])
def test_one_feature_or_one_direction(covariance):
    line = one_fit(CLOUD[:, :1], Mclust(covariance))
    assert adjusted_rand_score(np.arange(60) // 30, line.labels[0]) == 1
    flat = [1, 0, 0] if covariance == "EII" else [0.6, 0, 0.8]
    embedded = one_fit(CLOUD[:, :1] * flat + 5, Mclust(covariance))
    assert embedded.log_likelihood == pytest.approx(line.log_likelihood, rel=1e-4)
    assert embedded.n_parameters == line.n_parameters


@pytest.mark.parametrize("metric", ["curve", "standardized"])
def test_the_likelihood_is_in_the_users_units_in_any_metric(metric):
    x = CLOUD * [1, 500]
    theirs, ours = Mclust("EII", tol=1e-10, metric=metric), longstab.GaussianMixture("EII", prior=0, metric=metric)
    assert one_fit(x, theirs).log_likelihood == pytest.approx(one_fit(x, ours).log_likelihood, rel=1e-5)


def test_a_null_fit_is_counted_on_a_draw_and_refused_on_the_full_sample():
    draws = [np.arange(60), np.repeat([0, 1, 58, 59], 15), np.zeros(60, int)]
    ds = longstab.stability(CLOUD, k=2, clusterer=Mclust("VVV"), draws=draws, rng=0, n_jobs=1)
    assert ds.fit_status.values.tolist() == [[0, 2, 2]]
    assert "fail" in ds.longstab.summary()
    with pytest.raises(ValueError, match=r"mclust \(VVV\) could not be fitted to 'raw'"):
        longstab.stability(CLOUD[draws[1]], k=2, clusterer=Mclust("VVV"), n_jobs=1)
    with pytest.raises(ValueError, match="cannot tell from zero"):
        longstab.stability(CLOUD * 1e-9, k=2, clusterer=Mclust("VVV"))


def test_a_fit_that_is_cut_short_is_unconverged():
    x = np.random.default_rng(0).normal(size=(100, 2))
    assert one_fit(x, Mclust("VVV", max_iter=2, tol=1e-12)).status == 1


def test_samples_from_a_fit_have_the_datas_moments():
    method = bound(
        specified(CHICKS, id="chick", time="day", y="weight", representations="ols", clusterer=Mclust("VVV"))
    )
    simulated = method.simulated(method.fit(2, search(0)).parameters, np.random.default_rng(0).spawn(2000))
    samples, x = simulated.view.coefficients.reshape(-1, 2), method.view.coefficients[0]
    np.testing.assert_allclose(samples.mean(axis=0), x.mean(axis=0), rtol=0.01)
    np.testing.assert_allclose(np.cov(samples.T), np.cov(x.T, bias=True), rtol=0.03)


def test_select_k_takes_mclust():
    options = {"clusterer": Mclust("EEE"), "n_boot": 2, "n_lrt": 19, "n_panels": 0, "rng": 0, "n_jobs": 1}
    ds = longstab.select_k(CLOUD, k=[1, 2], **options).squeeze("representation")
    assert ds.bic.idxmin() == 2
    assert ds.lrt_p_value.sel(k=2) == 1 / 20


def test_a_saved_result_extends_and_predicts(tmp_path):
    options = OPTIONS | {"clusterer": Mclust(["EEE", "EII"], prior=True)}
    longstab.stability(CHICKS, **options, n_boot=2).longstab.save(tmp_path / "result.nc")
    ds = longstab.load(tmp_path / "result.nc")
    whole = longstab.stability(CHICKS, **options, n_boot=4)
    np.testing.assert_array_equal(ds.longstab.extend(2, n_jobs=1).boot_labels, whole.boot_labels)
    np.testing.assert_array_equal(ds.longstab.predict(CHICKS, n_jobs=1).labels, ds.labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": 'VVV"); q("no'}, "covariance must be one of"),
        ({"covariance": []}, "covariance must be one of"),
        ({"covariance": ["EEE", "auto"]}, "Each of covariance"),
        ({"covariance": "EVE", "prior": True}, "no prior for 'EVE'"),
        ({"prior": 1.0}, "prior must be True"),
        ({"tol": 0}, "might never stop"),
        ({"max_iter": 2**31}, "max_iter"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        Mclust(**options)


def test_an_error_in_r_is_reported_and_r_goes_on():
    with pytest.raises(ValueError, match=r"(?s)mclust stopped: .*argument"):
        process.call("mclust", "mclust_em", x=CLOUD)
    assert list(process.versions("mclust")) == ["R", "mclust"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_has_its_own_r_and_does_not_keep_python_from_ending():
    code = """
import multiprocessing.pool
from longstab.r.process import versions
here, pool = versions("mclust"), multiprocessing.get_context("fork").Pool(1)
assert pool.apply(versions, ["mclust"]) == here == versions("mclust")
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_a_missing_package_says_what_to_install():
    with pytest.raises(ImportError, match=r"(?s)r-cran-mclust.*Here: .*no package called"):
        process.versions("notInstalled")


@pytest.mark.parametrize("lack", ["import sys; sys.modules['rpy2'] = None", "import os; os.environ['PATH'] = ''"])
def test_without_rpy2_or_r_the_error_says_what_to_install(lack):
    code = f"""{lack}
import json, longstab
try:
    longstab.r.compare_lme4(longstab.datasets.sleepstudy(), id="subject", time="days", y="reaction")
except ImportError as error:
    print(json.dumps(str(error)))
"""
    environment = {name: value for name, value in os.environ.items() if name != "R_HOME"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, check=True)
    assert json.loads(done.stdout).startswith(process.INSTALL)


def test_features_that_do_not_vary_are_one_cluster():
    """Every subject's own line is flat at zero, so the mixed model predicts no random effects."""
    wiggles = np.random.default_rng(0).normal(size=(40, 1)) * [1, -1, -1, 1]
    call = {"k": 2, "representations": "mixed", "n_boot": 3, "rng": 0, "n_jobs": 1}
    ds = longstab.stability(wiggles, **call, clusterer=Mclust())
    assert ds.cluster_size.values.tolist() == [[40, 0]]
    assert not ds.boot_labels.any()
