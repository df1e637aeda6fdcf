import pickle
from dataclasses import fields, replace
from pathlib import Path

import brute_force
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_up import made_up_run
from sklearn.metrics import adjusted_rand_score

from longstab import results
from longstab.engine.records import Replicates
from longstab.panel.model import Curves
from longstab.results import build, pairwise
from longstab.results.variables import DIMENSIONS

PROTOCOLS = ["all", "out_of_bag", "in_bag"]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def membership(ds, name):
    return (ds[name] == ds.cluster).transpose(..., "cluster")


@pytest.mark.parametrize("evaluate", PROTOCOLS)
def test_variables_match_their_definitions(evaluate):
    ds = build(replace(made_up_run(k=3, n_boot=12, evaluate=evaluate), weights=np.array([0.5, 0.3, 0.2])))
    counts, boot, labels = ds.boot_counts.values, ds.boot_labels.values, ds.labels.values
    seen = {"all": counts >= 0, "out_of_bag": counts == 0, "in_bag": counts > 0}[evaluate]
    shares = brute_force.coclustering(boot, seen)
    assert np.isnan(shares).any() or evaluate != "out_of_bag"
    close(ds.coclustering, shares)
    for name, term in zip(["sampling", "representation"], brute_force.terms(shares, [5, 3, 2]), strict=True):
        close(ds[f"{name}_variance"], term)
        close(ds[f"subject_{name}_variance"], brute_force.over_partners(term))
        close(ds[f"mean_{name}_variance"], brute_force.over_pairs(term))
    close(ds.sampling_instability, [brute_force.over_pairs(c * (1 - c)) for c in shares])
    close(ds.ari[1], [adjusted_rand_score(labels[1, s], row[s]) for row, s in zip(boot[1], seen, strict=True)])
    close(ds.between_ari, [[adjusted_rand_score(a, b) for a in labels] for b in labels])
    frequency = membership(ds, "boot_labels").where(seen[..., None]).mean("replicate")
    close(ds.label_frequency, frequency)
    assert ds.ambiguous.equals(~(frequency >= 0.9).any("cluster"))
    if evaluate != "all":
        close(ds.pair_evaluations, seen.T.astype(int) @ seen)


def test_curves_shares_and_posteriors_follow_their_labels():
    run = made_up_run(k=5, n=20)
    ds = build(run)
    assert np.shares_memory(ds.boot_labels.values, run.replicates.labels)
    for prefix in "", "boot_":
        members = membership(ds, f"{prefix}labels")
        close(ds[f"{prefix}class_share"], members.mean("subject"))
        close(
            ds[f"{prefix}class_curve"][..., 0, 0],
            ds.subject_position.where(members).mean("subject").transpose(..., "cluster"),
        )
    close(ds.model_posterior, membership(ds, "labels"))
    assert ds.boot_class_curve.isnull().any()
    close([ds.class_curve_low, ds.class_curve_high], np.nanpercentile(ds.boot_class_curve, [2.5, 97.5], axis=1))
    assert ds.feature_name[0].values.tolist() == ["x0", "x1", "", ""]
    assert ds.features[0, :, 2:].isnull().all()


def test_recovery_skips_unknown_classes():
    truth = np.arange(40) % 4 - 1
    ds = build(made_up_run(), truth)
    close(ds.recovery, [adjusted_rand_score(truth[truth >= 0], row[truth >= 0]) for row in ds.labels.values])


@pytest.mark.parametrize("k", [2, 3, 7])
def test_added_replicates_equal_the_uninterrupted_run(k):
    def part(run, which):
        arrays = (getattr(run.replicates, field.name) for field in fields(Replicates)[:-1])
        return [np.array(a[which] if position == 0 else a[:, which]) for position, a in enumerate(arrays)]

    whole, again = (made_up_run(n=10, k=k, noise=1) for _ in range(2))
    first = build(replace(again, replicates=Replicates(*part(again, slice(11)), again.replicates.failures)))
    resumed = results.run_of(first)
    later = replace(again, replicates=again.replicates.stored_like(resumed.replicates))
    both = zip(part(resumed, slice(None)), part(later, slice(11, None)), strict=True)
    arrays = (np.concatenate(pair, axis=min(position, 1)) for position, pair in enumerate(both))
    joined = Replicates(*arrays, again.replicates.failures)
    xr.testing.assert_identical(build(replace(resumed, replicates=joined)), build(whole))


def test_the_panel_comes_back_from_a_file(tmp_path):
    run = made_up_run(n=6, ids=pd.Index(list("abcdef")))
    first = run.panel.outcomes[0]
    second = Curves(np.array([0, 0, 1, 1, 3, 3, 3]), np.array([9.0, 1, 2]), np.array([4.0, 5, 6]))

    def with_covariates(curves):
        odd = np.arange(len(curves.y)) % 2
        dose = pd.Categorical.from_codes(odd, ["low", "high", "unused"], ordered=True)
        columns = {"mg/kg": curves.y * 2, "sex": np.array(["f", "m"])[odd], "dose": dose, "smokes": odd > 0}
        columns |= {"band": pd.cut(odd, [-1, 0, 1]), "wave": pd.period_range("2020", periods=2, freq="Q")[odd]}
        return replace(curves, covariates=pd.DataFrame(columns))

    panel = replace(
        run.panel,
        outcomes=(with_covariates(first), with_covariates(second)),
        schema=replace(run.panel.schema, y=("y", "z"), groups="site"),
        groups=np.repeat([0, 1], 3),
        left_out=pd.Series(["no visits"], ["g"]),
        unused_rows={"missing outcome": 2},
    )

    def twice(record, names, axis):
        return replace(record, **{name: np.repeat(getattr(record, name), 2, axis) for name in names})

    def twice_portrayed(own):
        return own._replace(mean_curve=own.mean_curve.repeat(2, -2), feature_curves=own.feature_curves.repeat(2, -2))

    references = {
        name: replace(twice(fit, ["class_curves"], -2), portrait=twice_portrayed(fit.portrait))
        for name, fit in run.references.items()
    }
    run = replace(
        twice(run, ["grid"], 0),
        panel=panel,
        references=references,
        settings=replace(run.settings, schema=panel.schema, unused_rows=panel.unused_rows),
        replicates=twice(run.replicates, ["class_curves"], -2),
    )
    build(run).longstab.save(tmp_path / "r.nc")
    ds = results.load(tmp_path / "r.nc")
    found = results.panel_of(ds)
    assert ds.follow_up.values[1] == 9
    assert (found.schema, found.unused_rows, found.strata) == (panel.schema, panel.unused_rows, None)
    assert found.ids.equals(panel.ids)
    assert found.left_out.to_dict() == panel.left_out.to_dict()
    close(found.groups, panel.groups)
    for ours, theirs in zip(found.outcomes, panel.outcomes, strict=True):
        for name in "offsets", "time", "y":
            close(getattr(ours, name), getattr(theirs, name))
        pd.testing.assert_frame_equal(ours.covariates, theirs.covariates)
    assert ds.longstab.select(subjects=["b", "d"]).observed_value.values[-3:].tolist() == [4, 5, 6]


POINTS = {"subject_i": xr.DataArray([3, 9, 3], dims="p"), "subject_j": xr.DataArray([4, 0, 3], dims="p")}


@pytest.mark.parametrize("evaluate", PROTOCOLS[:2])
@pytest.mark.parametrize(
    "key",
    [
        {},
        {"subject_i": 3},
        {"subject_i": -1, "subject_j": 2, "representation": 1},
        {"subject_i": [5, 1, 5], "subject_j": slice(None, None, -3), "representation": [2, 0]},
        {"subject_j": []},
        POINTS,
        {**POINTS, "representation": xr.DataArray([2, 0, 1], dims="p")},
    ],
)
def test_lazy_variables_index_like_arrays(monkeypatch, evaluate, key):
    eager = build(made_up_run(k=3, evaluate=evaluate))
    monkeypatch.setattr(pairwise, "EAGER_LIMIT", 10)
    lazy = pickle.loads(pickle.dumps(build(made_up_run(k=3, evaluate=evaluate))))
    names = [name for name in pairwise.PAIRWISE if name in eager]
    xr.testing.assert_allclose(lazy[names].isel(key).transpose().load(), eager[names].isel(key).transpose(), atol=1e-12)
    xr.testing.assert_allclose(lazy[names].isel(key).load(), eager[names].isel(key), atol=1e-12)


@pytest.mark.slow
def test_a_large_result_never_builds_the_square_unasked(tmp_path):
    ds = build(made_up_run(n=20_000, n_boot=10, m=2))
    ds.longstab.save(tmp_path / "r.nc")
    loaded = results.load(tmp_path / "r.nc")
    assert "coclustering" in repr(loaded)
    assert "coclustering" in loaded._repr_html_()
    assert "of sampled pairs" in loaded.longstab.summary(details=True)
    assert "searched, out of 199,990,000" in repr(loaded.longstab.pairs(5))
    corner = {"subject_i": slice(-20, None), "subject_j": slice(-20, None)}
    close(loaded.coclustering[corner], brute_force.coclustering(ds.boot_labels.values[..., -20:]))
    xr.testing.assert_identical(loaded[corner], ds[corner])
    with pytest.raises(ValueError, match=r"2 × 20,000 × 20,000 values needs 6\.4 GB.*isel"):
        loaded.coclustering.load()


def test_every_variable_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    page = "".join((docs / name).read_text(encoding="utf-8") for name in ("variables.md", "comparing.md"))
    assert [name for name in DIMENSIONS if f"`{name}`" not in page] == []
