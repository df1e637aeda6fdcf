"""The kinds of result. Users hold plain Datasets, and the package reads and writes them through these classes.

``read(ds)`` gives the reader of any result, and ``WithSubjects.of(ds)`` refuses one that is not of that sort.
"""

from __future__ import annotations

import json
import platform
import zlib
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

import longstab
from longstab.clustering import Clusterer
from longstab.engine.settings import Settings
from longstab.results import recorded
from longstab.results.options import (
    ControlsSettings,
    ExternalSettings,
    Lme4Settings,
    MclustSettings,
    Omissions,
    PredictorSettings,
    StudySettings,
)
from longstab.results.text import listed
from longstab.results.variables import labelled

FORMAT_VERSION = 3
KINDS: dict[str, type[Result]] = {}


@cache
def versions() -> dict[str, str]:
    """The versions of the software that decides a result."""
    packages = {name: version(name) for name in ("numpy", "scipy", "numba", "pandas", "xarray", "scikit-learn")}
    return {"longstab": longstab.__version__, "python": platform.python_version(), **packages}


def provenance(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The attributes that a result of any kind has."""
    return {"kind": kind, "format_version": FORMAT_VERSION, "settings": json.dumps(settings | {"versions": versions()})}


def _signature(attributes: Mapping[Any, Any]) -> dict[str, int]:
    settings = json.loads(attributes["settings"])
    # Without the outcome's range, so that its units change no variable.
    settings["schema"] = settings.get("schema", {}) | {"y_low": None, "y_high": None}
    return {"settings_key": zlib.crc32(json.dumps(settings).encode())}


def sign(ds: xr.Dataset) -> xr.Dataset:
    """Put one number in both the attributes and the variables. `xr.concat` keeps only the first result's attributes."""
    signature = _signature(ds.attrs)
    return ds.assign(labelled(signature)).assign_attrs(signature)


def _sized(ds: xr.Dataset) -> xr.Dataset:
    ds.attrs["sizes"] = json.dumps(dict(sorted(ds.sizes.items())))
    return ds


def stamp(ds: xr.Dataset) -> xr.Dataset:
    """Record the sizes that the statistics describe, by which a slice is noticed later, and `sign` the result."""
    return sign(_sized(ds))


def _attribute(ds: xr.Dataset, name: str) -> str:
    if not isinstance(ds, xr.Dataset):
        raise ValueError(f"Expected a longstab result, which is an xarray Dataset, but got a {type(ds).__name__}.")
    if name not in ds.attrs:
        raise ValueError(
            f"This Dataset is not a longstab result: it has no {name!r} attribute. Arithmetic and reductions can "
            "drop attributes, so use the Dataset as longstab returned it."
        )
    keys = np.ravel(ds.variables.get("settings_key", []))
    if np.any(keys[~np.isnan(keys)] != ds.attrs.get("settings_key")):
        raise ValueError(
            "This Dataset holds the numbers of one result and the settings of another: xr.concat and xr.merge keep "
            "only the first one's attributes. Its variables are right, but use .longstab on each result by itself."
        )
    return str(ds.attrs[name])


def settings(ds: xr.Dataset) -> dict[str, Any]:
    """The settings that a result was made with, as JSON values for output. Code reads `settings_of`."""
    return dict(json.loads(_attribute(ds, "settings")))


def settings_of(ds: xr.Dataset) -> Settings:
    """The settings that an analysis was made with. At one of several clusterers, they are that one's."""
    whole = recorded.from_json(settings(ds))
    if whole.clusterers and "clusterer" in ds.coords and ds["clusterer"].ndim == 0:
        return whole.clusterers[ds["clusterer"].item()]
    return whole


def read(ds: xr.Dataset) -> Result:
    """The reader of a result of any kind."""
    if (kind := _attribute(ds, "kind")) not in KINDS:
        raise ValueError(f"This version of longstab knows no result of the kind {kind!r:.80}. Upgrade longstab.")
    return KINDS[kind](ds)


class Result:
    """A Dataset that longstab made. A subclass that sets `kind` is a kind of result; one that does not is a sort."""

    kind: ClassVar[str]  # As in ``ds.attrs["kind"]``.
    function: ClassVar[str]  # What makes it, as users call that.
    limitation: ClassVar[str] = ""  # Why some methods do not apply to it, and what to do.

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.function = vars(cls).get("function", f"longstab.{cls.kind}")
            KINDS[cls.kind] = cls

    def __init__(self, ds: xr.Dataset) -> None:
        self.ds = ds

    @classmethod
    def of(cls, ds: xr.Dataset, asker: str = "This") -> Self:
        """The reader of a result of this kind or sort."""
        if isinstance(result := read(ds), cls):
            return result
        raise cls.refusal(result, asker)

    @classmethod
    def refusal(cls, result: Result, asker: str) -> ValueError:
        """The one way in which a method says that it does not apply to a result."""
        functions = " or ".join(each.function for each in KINDS.values() if issubclass(each, cls))
        remedy = f" {result.limitation}" if result.limitation else ""
        return ValueError(f"{asker} needs a result of {functions}, but the Dataset is from {result.function}.{remedy}")

    @classmethod
    def write(
        cls,
        variables: Mapping[Any, Any],
        coordinates: Mapping[Any, Any],
        settings: dict[str, Any],
        fingerprint: str | None = None,
        **attributes: Any,
    ) -> xr.Dataset:
        """A new result of this kind, from its variables, its settings as JSON values and its data's fingerprint."""
        attributes = provenance(cls.kind, settings) | attributes
        if fingerprint:
            attributes["data_fingerprint"] = fingerprint
        signature = _signature(attributes)
        return _sized(xr.Dataset({**variables, **labelled(signature)}, coordinates, attributes | signature))

    @property
    def fingerprint(self) -> str | None:
        """Equal for results of the same subjects, times and values. Some files of formats 1 and 2 have none."""
        return self.ds.attrs.get("data_fingerprint")

    def require_whole(self) -> None:
        """Refuse a slice, since the conclusions that it still holds are about the whole."""
        sizes = json.loads(self.ds.attrs["sizes"])
        if sliced := [repr(dimension) for dimension, size in sizes.items() if self.ds.sizes.get(dimension) != size]:
            raise ValueError(
                f"This result was sliced along {listed(sliced)}, but its conclusions are about the whole. Summarise it "
                f"as {self.function} returned it, or run that again on the part."
            )

    def _options(self, form: type[recorded.Form]) -> recorded.Form:
        return recorded.read(form, settings(self.ds))


class OfAnalysis(Result):
    """A result that has the settings of an analysis."""

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.ds)

    @property
    def model(self) -> Clusterer:
        return self.settings.model


class WithFits(OfAnalysis):
    """It holds fitted models, and so gives parameters, curves and predictions."""


class WithSubjects(WithFits):
    """It also holds the data, and each subject's label."""


class StabilityResult(WithSubjects):
    kind = "stability"


class FitResult(WithSubjects):
    kind = "fit"
    limitation = "This needs replicates, and one fit has none. Run longstab.stability with the same options."


class ContinuumResult(OfAnalysis):
    kind = "continuum"
    function = "longstab.fit(k='continuum')"
    limitation = (
        "A continuum has no clusters. It has summary, methods, curves, table, subjects, parameters and plot_continuum, "
        "and longstab.external takes it as position=."
    )


class SharedModel(WithFits):
    kind = "model"
    function = "save(data=False)"
    limitation = (
        "This model was saved without its data. Use the result that it came from. The model itself has summary, "
        "parameters, curves, predict and plot_classes."
    )


class Prediction(OfAnalysis):
    kind = "predict"
    function = "predict()"


class Replication(OfAnalysis):
    """It has the first model's settings, and the fingerprint of the first cohort."""

    kind = "replicate"


class Simulated(OfAnalysis):
    """It sets the data against simulated panels, and only counts the subjects and rows that it left out."""

    @property
    def omissions(self) -> Omissions:
        return self._options(Omissions)


class SelectKResult(Simulated):
    kind = "select_k"


class ControlsResult(Simulated):
    kind = "controls"

    @property
    def options(self) -> ControlsSettings:
        return self._options(ControlsSettings)


class OfPartition(Result):
    """It relates the clusters of another result to variables that the clustering never saw."""

    @property
    def partition_fingerprints(self) -> list[str] | None:
        """Of the labels that it used, in each representation. Files of formats 1 and 2 have none."""
        stored = self.ds.attrs.get("partition_fingerprints")
        return stored.split() if stored else None


class ExternalResult(OfPartition):
    kind = "external"

    @property
    def options(self) -> ExternalSettings:
        return self._options(ExternalSettings)


class PredictorsResult(OfPartition):
    kind = "predictors"

    @property
    def options(self) -> PredictorSettings:
        return self._options(PredictorSettings)


class StudyResult(Result):
    kind = "study"

    @property
    def options(self) -> StudySettings:
        return self._options(StudySettings)


class MclustComparison(Result):
    kind = "compare_mclust"
    function = "longstab.r.compare_mclust"

    @property
    def options(self) -> MclustSettings:
        return self._options(MclustSettings)


class Lme4Comparison(Result):
    kind = "compare_lme4"
    function = "longstab.r.compare_lme4"

    @property
    def options(self) -> Lme4Settings:
        return self._options(Lme4Settings)
