"""What every representation must do. Add a new one to SPECS."""

import json
import pickle

import numpy as np
import pytest
from panels import COLUMNS, RAGGED, repeated
from sklearn.decomposition import PCA

from longstab import FPCA, OLS, Basis, BSpline, Mixed, Raw, Slope, Transformer
from longstab.panel import make_panel
from longstab.representations import DTW, visits_of, with_values
from longstab.simulate import classes
from longstab.specs import from_record

SPECS = [
    OLS(),
    OLS(feature_weights=[1, 3]),
    Slope(),
    BSpline(5),
    BSpline(5, center=True, normalize=True),
    Basis("time + maximum(time - 0.5, 0)"),
    FPCA(2),
    FPCA(2, center=True),
    Mixed(),
    Mixed(covariates="group"),
    Transformer(PCA(2), of=OLS()),
    Raw(),
    DTW(),
    DTW(0.2, center=True),
]
CASES = [(spec, keep) for spec in SPECS for keep in (None, (1, 8)) if spec != Raw() or not keep]
pytestmark = pytest.mark.parametrize(("spec", "keep"), CASES, ids=[f"{s.describe()}-{keep}" for s, keep in CASES])
N = 60
COUNTS = 1.0 * np.random.default_rng(99).multinomial(N, np.ones(N) / N, 3)


def learnt(spec, frame):
    data = visits_of(make_panel(frame, covariates=spec.columns, **COLUMNS))
    return spec.encoding(data), data


def encoded(spec, frame, weights):
    """The features, and who is penalised."""
    encoding, data = learnt(spec, frame)
    return encoding.features(data, weights), encoding.penalised(data)


def test_a_subject_drawn_twice_counts_twice(spec, keep):
    if isinstance(spec, DTW):
        pytest.skip("The copies would give other landmarks. test_dtw.py checks this with the same ones.")
    frame = classes(n=N, keep=keep, rng=0)
    counts = COUNTS[0].astype(int)
    weighted, penalised = encoded(spec, frame, COUNTS[:1])
    copies, penalised_copies = encoded(spec, repeated(frame, counts), np.ones((1, N)))
    # Who counts as undetermined depends a little on the panel's visits, which the copies change.
    alike = np.repeat(penalised, counts) == penalised_copies
    assert alike.mean() > 0.9
    ours, expected = np.repeat(weighted.coefficients[0], counts, axis=0)[alike], copies.coefficients[0, alike]
    np.testing.assert_allclose(ours, expected, atol=0.02 * expected.std() if keep else 1e-5)


def test_a_fit_depends_on_its_own_weights_and_values_alone(spec, keep):
    frame = classes(n=N, keep=keep, rng=0)
    encoding, data = pickle.loads(pickle.dumps(learnt(spec, frame)))
    batch, alone = encoding.features(data, COUNTS), encoding.features(data, COUNTS[2:])
    np.testing.assert_array_equal(batch.values[-1], alone.values[0])
    assert batch.values.shape[1:] == (N, len(batch.names))
    assert np.isfinite(batch.values).all()
    # Other values for the undrawn subjects change their features, and no one else's.
    drawn = COUNTS[2] > 0
    other = np.where(drawn[frame.id], frame.y, frame.y + np.sin(5 * frame.time))
    swapped = encoding.features(with_values(data, [other[None]]), COUNTS[2:]).values[0]
    np.testing.assert_allclose(swapped[drawn], alone.values[0, drawn], atol=1e-9)
    assert not np.allclose(swapped[~drawn], alone.values[0, ~drawn])


def test_features_stand_for_the_subjects_curves(spec, keep):
    frame = classes(n=N, separation=8, noise=0.01, rng=0, **RAGGED if keep else {})
    fitted, _ = encoded(spec, frame, np.ones((1, N)))
    fitted = fitted.source or fitted
    curves = fitted.coefficient_curves.at(fitted.coefficients)[0, :, 0]
    np.testing.assert_allclose(curves, fitted.curves.at(fitted.values)[0, :, 0], atol=1e-9)
    if not (spec.center or spec.columns):
        grid = np.linspace(frame.time.min(), frame.time.max(), curves.shape[1])
        misses = [np.interp(rows.time, grid, curves[i]) - rows.y for i, rows in frame.groupby("id")]
        assert np.concatenate(misses).std() < 0.02


def test_it_is_rebuilt_from_json(spec, keep):
    assert from_record(json.loads(json.dumps(spec.record()))).record() == spec.record()
