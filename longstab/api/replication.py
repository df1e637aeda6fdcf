"""The classes of one cohort beside those found afresh in another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtrc, fdtrc

from longstab import results
from longstab._checks import check_names
from longstab._typing import Bools, Floats, Ints, Seed
from longstab.api.prediction import READING, checked, read_new
from longstab.api.scope import mismatches, scopes
from longstab.api.stored import FittedModels
from longstab.clustering import Mixture
from longstab.clustering.method import BoundMethod, Method
from longstab.defaults import MethodSet
from longstab.engine import Analysis, fit_references
from longstab.engine.analysis import check_k
from longstab.engine.outliers import find_outliers
from longstab.engine.runner import Samples
from longstab.mixture.search import Search
from longstab.mixture.standard_errors import TANGENT, SamplingDistribution
from longstab.panel import Panel
from longstab.parameters import Parameters, renumbered, take
from longstab.representations import Scale, visits_of
from longstab.representations.adjustment import adjusted
from longstab.resampling.draws import make_protocol
from longstab.resampling.streams import entropy_of
from longstab.results import recorded
from longstab.results.kinds import Replication
from longstab.results.names import named_like
from longstab.results.partition import focus
from longstab.results.values import plain_index
from longstab.statistics import adjusted_rand, align

N_BOOT, N_TWINS, N_GRID = 200, 20, 41
MOST_POINTS = 8  # At which two curves are tested.
TRIFLE = 0.02  # A cohort is not cut to the shared times for a smaller share of its visits.
MISSING = 0.15  # A class is missing if its share has fallen to this part of what it was.

Function = Callable[[Parameters], Floats]


@dataclass(frozen=True, eq=False)
class CohortFit:
    """The model as one cohort gives it."""

    method: Method
    parameters: Parameters
    errors: SamplingDistribution | None
    analysis: Analysis | None  # None for a model without its data.
    seed: Any

    @classmethod
    def afresh(cls, stored: FittedModels, name: str, panel: Panel, seed: Any) -> CohortFit:
        """With the first model's families and options, and nothing else of it."""
        settings = stored.settings
        outlier = find_outliers(panel) if settings.screen_outliers else np.zeros(panel.n_subjects, bool)
        data, specs = visits_of(panel, ~outlier, stored.families), {name: stored.representation(name)}
        methods = MethodSet.of(data, specs, settings.outcome_weights, settings.covariates)
        protocol = make_protocol(panel, "bootstrap", "all", None, None, None)
        k = check_k(settings.k, panel, outlier, 1)
        analysis = Analysis(panel, methods, methods.clusterer(stored.clusterer), k, protocol).decided()
        if (kept := fit_references(analysis, seed)[name].kept) is None:
            raise ValueError("replicate cannot compare the fits of an outside estimator. Use one of longstab's own.")
        return cls(analysis.methods[name], kept.parameters, None, analysis, seed)

    def matched(self, other: CohortFit, grid: Floats) -> CohortFit:
        """With each class under the number of the other fit's class whose curve is nearest, and with its errors."""
        assert self.analysis is not None
        ours, theirs = (_on_link(fit.method, grid)(fit.parameters)[0] for fit in (self, other))
        distances = np.sum(((theirs[:, None] - ours) / (ours.std(axis=(0, 2))[:, None] + 1e-300)) ** 2, axis=(2, 3))
        parameters = renumbered(self.parameters, linear_sum_assignment(distances)[1][None])
        errors = self.analysis.errors(next(iter(self.analysis.methods)), parameters)
        return replace(self, parameters=parameters, errors=errors)

    @cached_property
    def labels(self) -> Ints:
        assert self.analysis is not None
        return self.method.assign(self.parameters, self.analysis.data)[0].argmax(axis=1)

    @property
    def sizes(self) -> Floats:
        return self.parameters["class_size"][0]

    def applied_to(self, other: CohortFit) -> BoundMethod:
        """This fit's method and learnt representation, on the other cohort's subjects."""
        assert other.analysis is not None
        data, learnt = other.analysis.data, self.parameters | {"status": np.zeros(1, int)}
        return BoundMethod(self.method, other.analysis.everyone, learnt, self.method.input.view(learnt, data), data)

    def shares_in(self, other: CohortFit) -> Floats:
        """The likeliest shares of this fit's classes in the other cohort, by EM."""
        bound, shares = self.applied_to(other), self.sizes / self.sizes.sum()
        likelihood = self.method.assign(self.parameters, bound.data)[0] / np.maximum(shares, 1e-300)
        for _ in range(200):
            shares = shares * np.average(likelihood / (likelihood @ shares)[:, None], axis=0, weights=bound.weights[0])
        return shares

    @property
    def trusts_errors(self) -> bool:
        """A likelihood knows nothing of a basis that is learnt, or of covariates that were taken off beforehand."""
        adjusted = self.method.input is self.method.encoding and self.method.encoding.adjustments
        return self.errors is not None and not adjusted and not self.method.input.axes(self.parameters).moves

    @cached_property
    def replicates(self) -> tuple[Parameters, Ints]:
        """Refits to bootstrap samples, and their ``labels[replicate, subject]``, in this fit's class numbers."""
        assert self.analysis is not None
        samples = Samples.drawn(self.analysis, [(self.seed, b) for b in range(N_BOOT)])
        fit = samples.fit(self.analysis, next(iter(self.analysis.methods)))
        labels = fit.labels.copy()
        former = align(labels, self.labels, fit.k)
        return renumbered(fit.parameters, former), labels

    def deviations(self, function: Function) -> tuple[Floats, float]:
        """``D[axis, ...]`` such that D'D is the covariance of the function's values, and its degrees of freedom."""
        if not self.trusts_errors:
            values = function(self.replicates[0])
            return (values - values.mean(axis=0)) / np.sqrt(N_BOOT - 1), N_BOOT - 1
        assert self.errors is not None
        moved = {name: self.parameters[name] + TANGENT * axes for name, axes in self.errors.axes.items()}
        return (function(self.parameters | moved) - function(self.parameters)) / TANGENT, self.errors.df


def _on_link(method: Method, grid: Floats) -> Function:
    """Gives ``[fit, class, outcome, point]``: the curves on the link's scale, where they are linear in a fit."""

    def curves(parameters: Parameters) -> Floats:
        axes = method.input.axes(parameters)
        centres = parameters["class_source"] if axes.source else method.clusterer.centres(parameters)
        return (axes.source or axes).curves(grid).at(centres)

    return curves


def _test_points(fits: list[CohortFit], grid: Floats) -> Ints:
    """As many places on the grid as a curve has coefficients. More would repeat them."""
    axes = [fit.method.input.axes(fit.parameters) for fit in fits]
    count = min(np.linalg.matrix_rank((each.source or each).curves(grid).axes[0, :, 0]) for each in axes)
    return np.linspace(N_GRID - 1, 0, min(count, MOST_POINTS)).round().astype(int)


class CurveTest(NamedTuple):
    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, difference: Floats, deviations: Floats, error_df: float) -> CurveTest:
        """That a difference is zero: by chi-squared, or by Hotelling's test if `error_df` is finite."""
        deviations = deviations.reshape(len(deviations), -1)
        se = np.linalg.norm(deviations, axis=0) + 1e-300
        _, lengths, directions = np.linalg.svd(deviations / se, full_matrices=False)
        df = int(np.sum(lengths > 1e-5 * lengths[0]))
        statistic = float(np.sum((directions[:df] @ (difference.ravel() / se) / lengths[:df]) ** 2))
        if np.isinf(error_df):
            return cls(statistic, df, float(chdtrc(df, statistic)))
        rest = error_df - df + 1
        return cls(statistic, df, float(fdtrc(df, rest, statistic * rest / error_df / df)))


def _within_class_sd(fit: CohortFit, reshapes: tuple[bool, bool], grid: Floats) -> Floats:
    """``[outcome]``: of the values about their own class's curve, on the link's scale."""
    assert fit.analysis is not None
    curves, sds = _on_link(fit.method, grid)(fit.parameters)[0], []
    for j, visits in enumerate(adjusted(fit.method.encoding.adjustments, fit.parameters, fit.analysis.data)):
        rows, own = np.flatnonzero(visits.fitted[visits.curves.subject]), fit.labels[visits.curves.subject]
        fitted = np.array([np.interp(visits.curves.time, grid[j], curve) for curve in curves[:, j]])
        values = Scale(*reshapes, 0, 1, family=visits.family).values(visits)[0]
        sds.append(np.std(values[rows] - fitted[own[rows], rows]))
    return np.array(sds)


def _twin_agreement(first: CohortFit, second: CohortFit, generator: np.random.Generator) -> Floats:
    """ARIs of a true replication: between fits to two samples from the first model, each like the second cohort.

    A method without a likelihood has no samples to give, so the second cohort's bootstrap stands in.
    """
    if isinstance(clusterer := first.method.clusterer, Mixture):
        twins = first.applied_to(second).simulated(first.parameters, generator.spawn(N_TWINS))
        fit = twins.fit(len(first.sizes), Search(generator.integers(2**32, size=N_TWINS), most_starts=8))
        neighbours = take(fit.parameters, np.roll(range(N_TWINS), 1))
        own, other = fit.labels, clusterer.classify(neighbours, twins.view).argmax(axis=2)
    else:
        own, other = second.replicates[1], np.roll(second.replicates[1], 1, axis=0)
    return np.array([adjusted_rand(ours, theirs) for ours, theirs in zip(own, other, strict=True)]).ravel()


def _cut(panel: Panel, first: float, last: float) -> Panel:
    outside = np.concatenate([(each.time < first) | (each.time > last) for each in panel.outcomes])
    return panel.between(first, last) if outside.mean() > TRIFLE else panel


def _at_same_covariates(fits: list[CohortFit]) -> list[Method]:
    """Both methods, with their curves at the second cohort's mean covariates and its commonest categories."""
    variables = [each for own in fits[1].method.encoding.adjustments for each in own.covariates.variables]
    values = {each.column: each.values[int(np.argmax(each.shares))] for each in variables}
    return [replace(fit.method, encoding=fit.method.encoding.at_covariates(values)) for fit in fits]


def _one_step(first: CohortFit, second: CohortFit, curves: Function) -> tuple[Floats, Floats]:
    """The change in the first fit's curves from one scoring step on the second cohort, and its `deviations`.

    The step starts from the shares that suit that cohort, and moves every parameter.
    """
    assert second.analysis is not None
    start, shares = dict(first.parameters), np.maximum(first.shares_in(second), 1e-3)
    if "class_logit" in start:
        start["class_logit"] = start["class_logit"].copy()
        start["class_logit"][0, :, 0] += np.log(shares / first.sizes)
    else:
        start["class_share"] = shares[None] / shares.sum()
    likelihood = first.applied_to(second).likelihood(start)
    assert likelihood is not None
    scores, units = np.nan_to_num(likelihood.scores()) * likelihood.weights[:, None], second.analysis.panel.units
    if units is not None:
        scores = np.column_stack([np.bincount(units, each) for each in scores.T])
    left, lengths, axes = np.linalg.svd(scores, full_matrices=False)
    moved = likelihood.parametrization.move(TANGENT * axes)
    slopes = (curves(start | moved) - curves(start)) / TANGENT
    deviations = slopes / np.maximum(lengths, 1e-6 * lengths[0])[:, None, None, None]
    return np.tensordot(left.sum(axis=0), deviations, 1), deviations


def _comparison(fits: list[CohortFit], methods: list[Method], grid: Floats) -> tuple[Floats, Floats, CurveTest]:
    """The second cohort's curves less the first's, the `deviations` of that, and the test that it is zero.

    Where classes overlap, two fits may lie far apart on one flat ridge of the likelihood, each with small errors. So a
    Wald test stands only as far as a score test at the first fit agrees, and the errors are widened to match.
    """
    (first, second), points = fits, _test_points(fits, grid)
    ours, theirs = (_on_link(method, grid) for method in methods)
    later, df = second.deviations(theirs)
    if first.trusts_errors or first.analysis:
        earlier, earlier_df = first.deviations(ours)
        df = min(df, earlier_df)
    else:  # Without its data, the first fit's error follows from the second's and from the classes' sizes.
        earlier = later * np.sqrt(second.sizes / np.maximum(first.sizes, 1))[:, None, None]
    difference, deviations = theirs(second.parameters)[0] - ours(first.parameters)[0], np.concatenate([earlier, later])
    wald = CurveTest.of(difference[..., points], deviations[..., points], df)
    if first.trusts_errors:
        step, later = _one_step(first, second, ours)
        score = CurveTest.of(step[..., points], np.concatenate([earlier, later])[..., points], df)
        if 0 < score.statistic < wald.statistic:
            return difference, deviations * np.sqrt(wald.statistic / score.statistic), score
    return difference, deviations, wald


def _followed(fit: CohortFit, grid: Floats) -> Bools:
    """``[class, outcome, point]``: within the middle 95 % of the times of each class's visits."""
    assert fit.analysis is not None
    followed = np.ones((len(fit.sizes), *grid.shape), bool)
    for j, visits in enumerate(fit.analysis.data):
        labels, step = fit.labels[visits.curves.subject], grid[j, 1] - grid[j, 0]
        for cluster in np.unique(labels):
            first, last = np.quantile(visits.curves.time[labels == cluster], [0.025, 0.975])
            followed[cluster, j] = (first - step < grid[j]) & (grid[j] < last + step)
    return followed


def _largest(difference: Floats, deviations: Floats, generator: np.random.Generator) -> dict[str, Floats]:
    """Each class's largest difference in size, with limits from a 95 % band that holds for all classes and times."""
    se = np.linalg.norm(deviations, axis=0) + 1e-300
    draws = generator.standard_normal((2000, len(deviations))) @ (deviations / se).reshape(len(deviations), -1)
    margin, size = np.quantile(np.abs(draws).max(axis=1), 0.95) * se, np.abs(difference)
    ends = {"difference": size, "difference_low": np.maximum(size - margin, 0), "difference_high": size + margin}
    return {name: values.max(axis=(1, 2)) for name, values in ends.items()}


def replicate(
    model: xr.Dataset,
    other: object,
    *,
    representation: str | None = None,
    clusterer: str | None = None,
    rng: Seed = None,
    **columns: Any,
) -> xr.Dataset:
    """Fit a model afresh in another cohort, and set the classes found there beside its own.

    Both fits use the first model's link, and only the times that the cohorts share. The shares may differ. A large
    p-value does not show that the classes replicate, since a small cohort always gives one: read the largest
    difference and its interval. A continuum replicates as well as classes do.

    Parameters
    ----------
    model : xarray.Dataset
        A result of `longstab.fit` or `longstab.stability`. It may have been saved without its data.
    other : DataFrame or array
        The second cohort, in the form of the first.
    representation, clusterer : str, optional
        Of a `longstab.stability` result. The default is the `recommended` partition.
    rng : int or numpy.random.Generator, optional
    **columns
        As in ``model.longstab.predict``; and the second cohort's own ``groups``, ``strata`` and ``weights``, as in
        `longstab.fit`.

    Returns
    -------
    xarray.Dataset
        ``difference`` is each class's largest one between the matched curves, in within-class SDs, and ``p_value``
        tests that all curves are equal. ``ari`` compares the fresh labels with the first model's. ``class_share`` and
        ``class_curve`` are by ``cohort``. Its ``.longstab`` has ``summary()``, ``table()`` and ``plot_classes()``.

    Examples
    --------
    >>> import longstab
    >>> first, second = (longstab.simulate.classes(n=200, separation=5, rng=seed) for seed in (0, 1))
    >>> model = longstab.fit(first, id="id", time="time", y="y", k=2, rng=0)
    >>> again = longstab.replicate(model, second, rng=0)
    >>> again.ari.item() > 0.9, again.class_share.dims
    (True, ('cohort', 'cluster'))
    """
    check_names("longstab.replicate", columns, (*READING, "groups", "strata", "weights", "representation", "rng"))
    ds, name = focus(results.with_fits(model), representation, clusterer)
    results.needs_model(ds, "replicate")
    stored, seed = FittedModels(ds), entropy_of(rng)
    generator, has_data = np.random.default_rng(seed), "observed_value" in ds
    whole = read_new([stored], other, bool(stored.clusterer.event_columns), **columns)
    unlike = "; ".join(mismatches(stored, visits_of(whole), scopes(stored)))
    whole = checked([stored], whole, check=False)

    # A line through a slight curve depends on its window, so both cohorts are cut to the times that they share.
    known, times = stored.ds["grid_time"].values, np.concatenate([each.time for each in whole.outcomes])
    start, end = max(known.min(), times.min()), min(known.max(), times.max())
    if not start < end:
        raise ValueError(
            f"The cohorts share no times: column {whole.schema.time!r} runs from {times.min():.4g} to "
            f"{times.max():.4g}, and the model was fitted to {known.min():.4g} to {known.max():.4g}. Check its units."
        )
    panel, grid = _cut(whole, start, end), np.tile(np.linspace(start, end, N_GRID), (len(known), 1))
    original = CohortFit(stored.method(name), stored.reference(name), stored.errors(name), None, seed)
    first = original
    if has_data and ((earlier := _cut(stored.panel, start, end)) is not stored.panel or not first.trusts_errors):
        first = CohortFit.afresh(stored, name, earlier, seed).matched(original, grid)
    second = CohortFit.afresh(stored, name, panel, int(generator.integers(2**32))).matched(first, grid)
    assert second.analysis is not None

    fits, data = [first, second], second.analysis.data
    methods = _at_same_covariates(fits)
    difference, deviations, test = _comparison(fits, methods, grid)
    posterior = original.method.assign(original.parameters, data)[0]
    labels = np.array([posterior.argmax(axis=1), second.labels], np.int8)
    followed = _followed(second, grid)
    in_sds = followed / _within_class_sd(second, stored.reshapes(name), grid)[:, None]
    largest = _largest(difference * in_sds, deviations * in_sds, generator)
    shares = np.array([fit.sizes / fit.sizes.sum() for fit in fits])
    low, high = np.quantile(_twin_agreement(first, second, generator), [0.05, 0.95], method="weibull")
    curves = [method.curves(fit.parameters, grid)[0] for method, fit in zip(methods, fits, strict=True)]
    variables = {
        "ari": ((), adjusted_rand(labels[0], labels[1]).item()),
        "ari_low": ((), low),
        "ari_high": ((), high),
        **{key: ((), value) for key, value in test._asdict().items()},
        **{key: ("cluster", values) for key, values in largest.items()},
        "missing": ("cluster", first.shares_in(second) < MISSING * shares[0]),
        "confounded": ((), not has_data and end - start < 0.9 * np.ptp(known)),
        "class_share": (("cohort", "cluster"), shares),
        "class_curve": (("cohort", "cluster", "outcome", "grid"), np.where(followed, curves, np.nan)),
        "grid_time": (("outcome", "grid"), grid),
        "labels": (("cohort", "subject"), labels),
        "n_subjects": ("cohort", [round(fit.sizes.sum()) for fit in fits]),
        "n_outliers": ((), int(np.sum(~data[0].fitted))),
        "n_left_out": ((), len(panel.left_out)),
        "n_unused_rows": ((), sum(panel.unused_rows.values())),
    }
    coordinates = {
        "cohort": ["first", "second"],
        "representation": name,
        "cluster": stored.ds["cluster"].values,
        "outcome": list(whole.schema.y),
        "subject": plain_index(panel.ids),
    }
    settings = recorded.as_json(replace(stored.settings.of_representations([name]), rng=seed))
    found = Replication.write(variables, coordinates, settings, results.read(ds).fingerprint, mismatch=unlike)
    return named_like(found, ds)
