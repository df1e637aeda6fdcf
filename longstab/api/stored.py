"""The fits of a result, ready for use.

A result keeps their parameters. Where it does not (an outside estimator, a very large model, a file in format 1), they
are found again from its data, draws and labels.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import xarray as xr

from longstab import results
from longstab._checks import check_choice
from longstab._typing import Ints
from longstab.clustering import Clusterer, Estimator, Function
from longstab.clustering.given import Given
from longstab.clustering.method import Method
from longstab.defaults import Choice, MethodSet, as_clusterer
from longstab.defaults.clusterer import ALL, named_clusterers
from longstab.engine import Analysis
from longstab.engine.records import StoredFit
from longstab.engine.runner import Samples, batches
from longstab.families import Family, Normal
from longstab.mixture.search import Search
from longstab.mixture.standard_errors import SamplingDistribution
from longstab.panel import Panel
from longstab.parameters import FAILED, Parameters, renumbered, take
from longstab.representations import Representation, Transformer, as_representation, visits_of
from longstab.representations.adjusted import encoding_of
from longstab.resampling import streams
from longstab.results import stored_fits
from longstab.results.slicing import fits_of
from longstab.specs import Record, Spec
from longstab.statistics import align

# Rounding may move a few subjects when a fit is repeated. More than this share means that it is another fit.
MOST_MOVED = 0.02
FEWER_COLUMNS = (
    "A function now gets only the columns that the result keeps: name others in longstab.Function(columns=)."
)
BATCH_LABELS = 2**20  # Fits times new subjects.


def not_repeated(failure: str = "") -> ValueError:
    return ValueError(
        "Repeating this result's fits did not give its labels. The clusterer is another one or is not seeded, or the "
        "software has changed. Run longstab.stability again, and go on from that result."
        + (f" The fit failed: {failure.rstrip('.')}. {FEWER_COLUMNS}" if failure else "")
    )


def _built(record: Record, given: Spec | None, option: str) -> Spec:
    """From the record, which has the choices that the full sample decided; an outside object is taken as given."""
    if given is not None and given.name != record.type:
        raise ValueError(f"This result was made with {record.description}, and {option} is {given.describe()}.")
    if isinstance(given, Estimator | Function | Transformer):
        return given
    try:
        return record.build()
    except LookupError as error:
        if given is not None:
            return given
        raise ValueError(
            f"This result was made with {error.args[0]}, which it cannot build again, since it holds no code. Pass the "
            f"same object as {option}."
        ) from None


@lru_cache(16)
def _known_errors(*fingerprint: str | bytes) -> dict[str, SamplingDistribution | None]:
    """By representation, for the caller to fill. Tables and figures need them, and they can cost more than the fit."""
    return {}


class FittedModels:
    """Of a result of `stability` or `fit`, with one clusterer or at the one that `clusterer` names.

    Otherwise the two arguments stand in for objects that it cannot build again.
    """

    def __init__(self, ds: xr.Dataset, representations: object = None, clusterer: object = None) -> None:
        self._whole = self.ds = results.with_fits(ds)
        if "clusterer" in self.ds.dims and isinstance(clusterer, str):
            check_choice("clusterer", clusterer, self.ds["clusterer"].values.tolist())
            self.ds, clusterer = fits_of(self.ds, clusterer), None
        self.settings = results.settings_of(results.one_clusterer(self.ds, "This"))
        self.names = [str(name) for name in self.ds["representation"].values]
        self._representations = representations if isinstance(representations, Mapping) else {}
        self._clusterer = clusterer
        self._references: dict[str, StoredFit] = {}

    @classmethod
    def each(cls, ds: xr.Dataset, representations: object = None, clusterer: object = None) -> dict[str, FittedModels]:
        """For each clusterer of the result. Stand-ins for them come as the run was given them, or by name."""
        if "clusterer" not in (ds := results.with_fits(ds)).dims:
            return {"": cls(ds, representations, clusterer)}
        members = {name: cls(ds, representations, name) for name in ds["clusterer"].values.tolist()}
        for name, given in named_clusterers("all" if clusterer is None else clusterer, ALL).items():
            if name in members and not isinstance(given, str):
                members[name]._clusterer = given
        return members

    @cached_property
    def clusterer(self) -> Clusterer:
        given = None
        if self._clusterer is not None:
            given = as_clusterer(next(iter(named_clusterers(self._clusterer, ALL).values())))
        return as_clusterer(_built(self.settings.clusterer, given, "clusterer="))

    def representation(self, name: str) -> Representation:
        given = as_representation(self._representations[name]) if name in self._representations else None
        return as_representation(
            _built(self.settings.representations[name], given, f"representations={{{name!r}: ...}}")
        )

    def reshapes(self, name: str) -> tuple[bool, bool]:
        """Whether a representation centres each subject's values, and whether it normalises them."""
        options = self.settings.representations[name].options
        return bool(options.get("center")), bool(options.get("normalize"))

    def _kept(self, name: str) -> StoredFit | None:
        try:
            return stored_fits.read_fit(self.ds, self.names.index(name))
        except LookupError as error:
            raise ValueError(f"This result was made with {error.args[0]}. Define or import that class first.") from None

    def is_ready(self, name: str) -> bool:
        """Whether this representation's fit succeeded, and can be used with all its subjects without being repeated."""
        failed = self.ds["reference_status"].values[self.names.index(name)] == FAILED
        try:
            return bool(not failed and self._kept(name) and self.method(name) and self.panel)
        except ValueError:  # A slice of the subjects, or an object of the user's own.
            return False

    @property
    def keeps_all(self) -> bool:
        """Whether no fit has to be found again."""
        rows = self.ds.get("boot_parameters", self.ds.get("fit_parameters"))
        return rows is not None and not np.isnan(rows.values[..., 0]).any()

    @cached_property
    def panel(self) -> Panel:
        """The data that were fitted."""
        return results.panel_of(self._whole)

    @property
    def families(self) -> list[Family]:
        """Of the result's features and curves. Those of a partition from elsewhere are of the values as they are."""
        return [Normal()] * len(self.settings.schema.y) if self.settings.given_labels else self.settings.fitted_families

    def _method_set(self, families: list[Family]) -> MethodSet:
        data, shares = visits_of(self.panel, ~self.ds["outlier"].values, families), self.settings.outcome_weights
        covariates = self.settings.covariates
        specs = {name: self.representation(name) for name in self.names}
        fits = {name: self._kept(name) if families == self.families else None for name in specs}
        encodings = {
            name: fit.encoding if fit else encoding_of(specs[name], data, shares, covariates)
            for name, fit in fits.items()
        }
        return MethodSet(data, specs, encodings, covariates)

    @cached_property
    def method_set(self) -> MethodSet:
        """The representations on the result's data."""
        return self._method_set(self.families)

    def analysis_with(self, clusterer: Clusterer) -> Analysis:
        return Analysis(
            self.panel, self.method_set, Choice(clusterer, None), self.settings.k, self.settings.protocol
        ).decided()

    @cached_property
    def _described(self) -> Clusterer:
        """What made the result's own clusters."""
        if not (names := self.settings.given_labels):
            return self.clusterer
        return Given(self.ds["labels"].values[0] if "labels" in self.ds else np.empty(0, np.int8), tuple(names))

    @cached_property
    def analysis(self) -> Analysis:
        """The analysis that made the result."""
        described = self.analysis_with(self._described)
        if not self.settings.given_labels:
            return described
        method_set = self._method_set(self.settings.fitted_families)
        return replace(
            described, method_set=method_set, general=Choice(self.clusterer, None), partition=described
        ).decided()

    def method(self, name: str) -> Method:
        return Method(self._reference(name).encoding, self._described)

    def reference(self, name: str) -> Parameters:
        """The fit on all subjects, with the result's cluster numbers."""
        return self._reference(name).parameters

    def _reference(self, name: str) -> StoredFit:
        if name not in self._references:
            self._references[name] = self._kept(name) or self._found_reference(name)
        return self._references[name]

    def _found_reference(self, name: str) -> StoredFit:
        samples = Samples.whole(self.analysis.described, streams.REFERENCE, [(self.settings.rng, 0)])
        labels = self.ds["labels"].values[[self.names.index(name)]]
        parameters = self._found(name, samples, replace(samples.search, thorough=True, labels=labels))
        return StoredFit(self.analysis.described.methods[name].encoding, parameters)

    def replicates(self, name: str, n_subjects: int = 1) -> Iterator[Parameters]:
        """The replicates' fits, in order, in batches that suit so many subjects."""
        m, count = self.names.index(name), self.ds.sizes.get("replicate", 0)
        if stored := stored_fits.read_replicates(self.ds, m, self._kept(name)):
            size = max(BATCH_LABELS // n_subjects // 16, 1)
            yield from (take(stored, slice(start, start + size)) for start in range(0, count, size))
            return
        for batch in batches(self.analysis, range(count)) if count else ():
            keys = [(self.settings.rng, int(b)) for b in self.ds["replicate"].values[batch]]
            samples = Samples.drawn(self.analysis, keys, counts=self.ds["boot_counts"].values[batch])
            yield self._found(name, samples, replace(samples.search, labels=self.ds["boot_labels"].values[m, batch]))

    def _found(self, name: str, samples: Samples, search: Search) -> Parameters:
        """The parameters behind the search's labels. A clusterer that cannot start from labels runs as it did."""
        analysis, labels = self.analysis.described, search.labels
        assert labels is not None
        fit = samples.bind(analysis, name).fit(analysis.k, search)
        if analysis.given:
            return fit.parameters
        found: Ints = fit.labels.copy()
        former = np.concatenate([align(row[None], own, analysis.k) for row, own in zip(found, labels, strict=True)])
        if not self.clusterer.retraces and np.mean(found != labels) > MOST_MOVED:
            raise not_repeated(fit.failure)
        return renumbered(fit.parameters, former)

    def errors(self, name: str) -> SamplingDistribution | None:
        """The reference fit's sampling distribution, if it has a likelihood and not too many parameters."""
        if "error_axes" in self.ds:
            return stored_fits.read_errors(self.ds, self.names.index(name), self.reference(name))
        if np.isnan(self.ds["n_parameters"].values[self.names.index(name)]):
            return None
        fitted = self.reference(name)
        arrays = self.ds["outlier"].values, *fitted.values()
        known = _known_errors(self.analysis.digest(), self.ds.attrs["settings"], *(each.tobytes() for each in arrays))
        if name not in known:
            known[name] = self.analysis.errors(name, fitted)
        return known[name]
