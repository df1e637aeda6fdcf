"""`longstab.stability` as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from longstab import api, results
from longstab._checks import check_choice, checks_names
from longstab._typing import Floats, Ints, Seed
from longstab.clustering import Clusterer, Estimator
from longstab.defaults.clusterer import ALL, named_clusterers
from longstab.panel.codes import NaValues
from longstab.panel.layouts import as_long
from longstab.panel.subjects import encode_ids
from longstab.representations import Transformer, as_representations
from longstab.results.partition import recommended


class StabilityClustering(ClusterMixin, BaseEstimator):
    """Cluster trajectories, and keep the whole stability analysis beside the labels.

    As everywhere in scikit-learn, there is one label for each row of ``X``. In a long frame that is the label of the
    row's subject; a subject that cannot be analysed has −1. There is no ``score``: a search for the most stable
    partition would favour cuts through a continuum. Use `longstab.select_k`.

    Parameters
    ----------
    k : int, default 2
        The number of clusters.
    id, time, y : str, optional
        The columns of a long frame. An array, as from a pipeline, needs none.
    labels_from : str or tuple of str, optional
        The representation whose labels are returned or, with several clusterers, ``(clusterer, representation)``. The
        default is the partition that ``result_.longstab.recommended()`` names.
    representations, clusterer, n_boot, rng, n_jobs, progress, groups, strata, weights, min_visits, since_first_visit
        See `longstab.stability`.
    na_values, resampling, evaluate, fraction, noise, representation_weights, outcome_weights, screen_outliers
        See `longstab.stability`.
    covariates, family, exposure, trials, allow_repeats
        See `longstab.stability`.

    Attributes
    ----------
    labels_ : ndarray
        The reference partition, by row.
    label_frequency_ : ndarray of shape (rows, k)
        The share of replicates with each label. It is not a posterior probability.
    result_ : xarray.Dataset
        The result of `longstab.stability`, by subject.

    Examples
    --------
    >>> import longstab
    >>> chicks = longstab.datasets.chickweight()
    >>> model = longstab.StabilityClustering(2, id="chick", time="day", y="weight", n_boot=20, rng=0).fit(chicks)
    >>> model.labels_.shape, model.result_.sizes["subject"]
    ((578,), 50)
    >>> model.predict_frequency(chicks[chicks.chick == 1]).shape
    (12, 2)
    """

    @checks_names
    def __init__(
        self,
        k: int = 2,
        *,
        id: Any = None,
        time: Any = None,
        y: Any = None,
        labels_from: str | tuple[str, str] | None = None,
        representations: Any = None,
        clusterer: Any = "auto",
        n_boot: int = 200,
        rng: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        groups: Any = None,
        strata: Any = None,
        weights: Any = None,
        min_visits: int = 1,
        since_first_visit: bool = False,
        na_values: NaValues = None,
        resampling: str = "bootstrap",
        evaluate: str = "all",
        fraction: float | None = None,
        noise: Any = None,
        representation_weights: Any = None,
        outcome_weights: Any = None,
        screen_outliers: bool = True,
        covariates: Any = None,
        family: str | Mapping[Hashable, str] = "auto",
        exposure: str | None = None,
        trials: int | str | None = None,
        allow_repeats: bool = False,
    ) -> None:
        self.k = k
        self.id = id
        self.time = time
        self.y = y
        self.labels_from = labels_from
        self.representations = representations
        self.clusterer = clusterer
        self.n_boot = n_boot
        self.rng = rng
        self.n_jobs = n_jobs
        self.progress = progress
        self.groups = groups
        self.strata = strata
        self.weights = weights
        self.min_visits = min_visits
        self.since_first_visit = since_first_visit
        self.na_values = na_values
        self.resampling = resampling
        self.evaluate = evaluate
        self.fraction = fraction
        self.noise = noise
        self.representation_weights = representation_weights
        self.outcome_weights = outcome_weights
        self.screen_outliers = screen_outliers
        self.covariates = covariates
        self.family = family
        self.exposure = exposure
        self.trials = trials
        self.allow_repeats = allow_repeats

    def fit(self, X: Any, y: Any = None) -> Self:
        """Run the analysis on any data that `longstab.stability` takes. `y` is ignored."""
        data, options = self._checked(X, reset=True), self.get_params(deep=False)
        del options["labels_from"]
        ds = api.stability(data, **options)
        asked = self.labels_from if isinstance(self.labels_from, tuple | list) else (None, self.labels_from)
        self._method = {}
        for factor, name in zip(("clusterer", "representation"), asked, strict=True):
            if name is not None and factor in ds.dims:
                check_choice("labels_from", name, ds[factor].values.tolist())
                self._method[factor] = name
        self._method = recommended(ds, **self._method).index
        self.result_ = ds
        self.labels_, self.label_frequency_ = self._by_row(ds.sel(self._method), data, None)
        return self

    def predict(self, X: Any) -> Ints:
        """The labels of new subjects under the fit on all the fitted ones."""
        check_is_fitted(self)
        # The reference fit alone decides the labels, so the other replicates are not needed.
        return self._assign(self.result_.isel(replicate=[0]), X)[0]

    def predict_frequency(self, X: Any) -> Floats:
        """The share of replicates that give new subjects each label."""
        check_is_fitted(self)
        return self._assign(self.result_, X)[1]

    def _checked(self, X: Any, reset: bool) -> Any:
        """Arrays are checked as scikit-learn checks them. Labelled data are read by their labels."""
        if isinstance(X, list | tuple) or issparse(X) or (isinstance(X, np.ndarray) and not X.dtype.names):
            if np.ma.is_masked(X):
                X = np.ma.filled(X.astype(float), np.nan)  # type: ignore[union-attr]
            finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
            return validate_data(
                self, X, reset=reset, allow_nd=True, ensure_all_finite=finite, ensure_min_samples=1 + reset
            )
        return X

    def _assign(self, ds: xr.Dataset, X: Any) -> tuple[Ints, Floats]:
        data, ds = self._checked(X, reset=False), results.current(ds.sel(self._method))
        named = named_clusterers(self.clusterer, ALL)
        clusterer = named.get(self._method.get("clusterer", next(iter(named))))
        # A result can build longstab's own parts again, with the choices made on the full sample, but not the user's.
        outside = isinstance(clusterer, Estimator) or not isinstance(clusterer, str | Clusterer)
        new = api.predict(
            ds,
            data,
            representations={name: spec for name, spec in self._specs().items() if isinstance(spec, Transformer)},
            clusterer=clusterer if outside else None,
            n_jobs=self.n_jobs,
            progress=self.progress,
        )
        return self._by_row(new.isel(representation=0), data, results.settings_of(ds).schema)

    def _by_row(self, ds: xr.Dataset, data: Any, like: Any) -> tuple[Ints, Floats]:
        """Labels and their frequencies in the order of the data, from one method's in the order of the sorted ids."""
        id, time, y = (None, None, None) if like else (self.id, self.time, self.y)
        others = [name for name in (self.groups, self.strata, self.weights) if isinstance(name, str) and not like]
        others += [column for spec in self._specs().values() for column in spec.columns]
        long = as_long(data, id, time, y, tuple(dict.fromkeys(others)), like)
        codes, ids = encode_ids(long.frame, long.id)
        if long.layout == "wide":
            codes = codes[:: len(codes) // len(data)]
        elif long.layout != "long":
            codes = pd.unique(codes)
        rows = np.append(ds.indexes["subject"].get_indexer(ids), -1)[codes]
        labels = np.append(ds["labels"].values.astype(np.int64), -1)
        return labels[rows], np.pad(ds["label_frequency"].values, [(0, 1), (0, 0)], constant_values=np.nan)[rows]

    def _specs(self) -> dict[str, Any]:
        return {} if self.representations is None else as_representations(self.representations)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.representations is not None  # An array's default, "raw", takes no gaps.
        return tags
