"""What a result of `stability` or `fit` found, as data. Every summary, paragraph and checklist renders `find`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longstab import api
from longstab._typing import Bools, Floats, Ints
from longstab.api.misfit import FitCheck, fit_check
from longstab.engine.settings import Settings
from longstab.growth.event.times import risk_intervals
from longstab.reporting.findings.curves import OutcomeCurves, outcome_curves
from longstab.reporting.findings.stability import RivalFit, Stability, rival_fits, stability_of
from longstab.representations import visits_of
from longstab.results import kinds
from longstab.results.evidence import Evidence
from longstab.results.frames import SURE
from longstab.results.names import cluster_names, in_prose, named_columns
from longstab.results.observations import read_panel, visit_counts
from longstab.results.partition import Reported, focus, reported
from longstab.results.slicing import with_subjects
from longstab.statistics.diagnostics import bic, relative_entropy
from longstab.statistics.sequential import LEVEL

FEW = 0.1  # A partition that leaves no more than this share outside its largest cluster only peels subjects off.


class Omitted(NamedTuple):
    """Whatever in the user's data did not count. The mappings give counts by reason, as far as those are known."""

    n_outliers: int
    outlier_ids: list[object]
    n_subjects: int
    subjects: dict[str, int]
    n_rows: int
    rows: dict[str, int]


def omitted(result: kinds.OfAnalysis) -> Omitted:
    ds = result.ds
    outliers = ds.indexes["subject"][ds["outlier"].values].tolist() if "outlier" in ds else []
    if isinstance(result, kinds.Simulated):
        subjects, rows = result.omissions.left_out, result.omissions.unused_rows
        return Omitted(len(outliers), [], sum(subjects.values()), subjects, sum(rows.values()), rows)
    # A prediction's settings are those of the fitted data, so their reasons are not its own.
    n_rows, rows = int(ds["n_unused_rows"]), {} if isinstance(result, kinds.Prediction) else result.settings.unused_rows
    if isinstance(result, kinds.SharedModel):
        return Omitted(int(ds["n_outliers"]), [], int(ds["n_left_out"]), {}, n_rows, rows)
    reasons = {str(reason): n for reason, n in pd.Series(ds["left_out_reason"].values).value_counts().items()}
    return Omitted(len(outliers), outliers, ds.sizes["left_out"], reasons, n_rows, rows)


class Clusters(NamedTuple):
    """Each is by cluster."""

    names: list[str]
    in_prose: list[str]
    sizes: Ints  # Subjects with the label.
    shares: Floats  # As the model estimates them.
    nearly_empty: Bools
    mean_posterior: Floats | None  # Among its members.
    events: dict[str, Ints]  # Under a joint model, the members whose follow-up each cause ended, by its name.

    @property
    def peels(self) -> bool:
        """Whether the partition only sets a few subjects apart."""
        return len(self.sizes) > 1 and bool(self.sizes.max() >= (1 - FEW) * self.sizes.sum())

    @property
    def too_small(self) -> list[str]:
        return [name for name, is_tiny in zip(self.in_prose, self.nearly_empty, strict=True) if is_tiny]


class Likelihood(NamedTuple):
    log_likelihood: float
    n_parameters: int
    bic: float
    entropy: float  # NaN with one class.
    share_sure: float  # Of the subjects, those with a posterior of at least SURE. NaN without the data.


class ClassesTest(NamedTuple):
    """Of classes against a continuum."""

    p_value: float
    is_of_gap: bool = False  # It is the test of `controls` for a gap.


class EventCheck(NamedTuple):
    """Whether the classes of a joint model could be the work of its event. Either finding withholds them."""

    p_value: float  # Of the score test for a link within classes. NaN if that is undefined.
    gain_without: float  # In BIC, of classes over one class, when the event is left out.

    @property
    def finds_link(self) -> bool:
        return self.p_value <= LEVEL

    @property
    def withholds(self) -> bool:
        return self.finds_link or not self.gain_without > 0


@dataclass(frozen=True, eq=False)
class Findings:
    """On the recommended partition."""

    reported: Reported  # The variables behind all this, for tables.
    evidence: Evidence
    n_subjects: int
    visits: Ints | None  # By subject. None for a model that was saved without its data.
    omitted: Omitted
    clusters: Clusters
    curves: list[OutcomeCurves]
    status: int  # Of the fit on all subjects: CONVERGED, UNCONVERGED or FAILED.
    likelihood: Likelihood | None
    event: EventCheck | None
    stability: Stability | None  # None without replicates.
    rivals: list[RivalFit]
    preferred_k: dict[str, int]  # By criterion of `select_k`.
    classes_test: ClassesTest | None
    outside_preference: str | None  # From `external`.

    @property
    def settings(self) -> Settings:
        return self.reported.settings

    @property
    def representation(self) -> str:
        return self.reported.partition.representation

    @property
    def is_given(self) -> bool:
        """Whether the user gave the labels."""
        return self.settings.given_labels is not None

    @property
    def is_part(self) -> bool:
        """Whether these are only some of the subjects that were fitted, to whom no likelihood belongs."""
        return (self.settings.selected_from or 0) > self.n_subjects

    @property
    def n_partitions(self) -> int:
        return int(self.reported.whole["reference_status"].size)

    @property
    def disputing(self) -> list[RivalFit]:
        return [rival for rival in self.rivals if rival.disputes]

    @cached_property
    def residuals(self) -> FitCheck | None:
        """What they say of the model, if the result has its fit and all of its data."""
        if self.is_given or self.settings.selected_from:
            return None
        return fit_check(*focus(self.reported.whole, self.representation, self.reported.partition.clusterer))

    @cached_property
    def parameters(self) -> pd.DataFrame | None:
        """If the result keeps their errors, and can build its method again: it holds no code of the user's own."""
        whole, partition = self.reported.whole, self.reported.partition
        if isinstance(kinds.read(whole), kinds.StabilityResult):
            return None
        ds, name = focus(whole, partition.representation, partition.clusterer)
        try:
            return named_columns(api.parameters(ds, name), ds)
        except ValueError:
            return None


def find(ds: xr.Dataset, evidence: Evidence | None = None) -> Findings:
    """From a result of `stability` or `fit`, with or without its data, and from evidence that has been checked."""
    has_subjects = isinstance(kinds.WithFits.of(ds), kinds.WithSubjects)
    own, evidence = reported(with_subjects(ds) if has_subjects else ds), evidence or {}
    fit = own.fit
    n_subjects = fit.sizes["subject"] if has_subjects else int(fit["n_subjects"])
    has_event = "event_freedom" in fit and bool(own.settings.model.event_columns)
    return Findings(
        reported=own,
        evidence=evidence,
        n_subjects=n_subjects,
        visits=visit_counts(fit, n_subjects) if has_subjects else None,
        omitted=omitted(kinds.WithFits.of(own.whole)),
        clusters=_clusters(fit, _events(own) if has_event and has_subjects else {}),
        curves=outcome_curves(fit, own.settings),
        status=int(fit["reference_status"]),
        likelihood=_likelihood(fit),
        event=EventCheck(float(fit["event_p_value"]), float(fit["bic_gain_without_event"])) if has_event else None,
        stability=stability_of(own, n_subjects) if own.verdict else None,
        rivals=rival_fits(fit),
        preferred_k=_preferred_k(evidence["select_k"], own.partition.representation) if "select_k" in evidence else {},
        classes_test=_classes_test(evidence),
        outside_preference=evidence["external"]["preferred"].item() if "external" in evidence else None,
    )


def _clusters(fit: xr.Dataset, events: dict[str, Ints]) -> Clusters:
    sizes, mean_posterior = fit["cluster_size"].values, None
    if "model_posterior" in fit and len(sizes) > 1 and fit["model_posterior"].notnull().all():
        highest = pd.Series(fit["model_posterior"].values.max(axis=1))
        mean_posterior = highest.groupby(fit["labels"].values).mean().reindex(range(len(sizes))).to_numpy()
    nearly_empty = fit["nearly_empty"].values & (len(sizes) > 1)
    shares = fit["class_share"].values
    return Clusters(cluster_names(fit), in_prose(fit), sizes, shares, nearly_empty, mean_posterior, events)


def _events(own: Reported) -> dict[str, Ints]:
    columns, labels = own.settings.model.event_columns, own.fit["labels"].values
    causes = risk_intervals(visits_of(read_panel(own.whole, own.whole_settings)), columns).cause
    codes = np.unique(causes[causes > 0])
    names = [f"{columns[-1]} = {code:g}" for code in codes] if len(codes) > 1 else [columns[-1]] * len(codes)
    counts = (np.bincount(labels[causes == code], minlength=own.settings.k) for code in codes)
    return dict(zip(names, counts, strict=True))


def _likelihood(fit: xr.Dataset) -> Likelihood | None:
    if np.isnan(log_likelihood := float(fit["log_likelihood"])):
        return None
    n_parameters = int(fit["n_parameters"])
    if "model_posterior" not in fit:
        return Likelihood(log_likelihood, n_parameters, float(fit["bic"]), float(fit["entropy"]), np.nan)
    posterior, fitted = fit["model_posterior"].values, ~fit["outlier"].values
    criterion = bic(fit["log_likelihood"].values, fit["n_parameters"].values, int(fitted.sum()))
    entropy, share_sure = relative_entropy(posterior[fitted]), np.mean(posterior.max(axis=1) >= SURE)
    return Likelihood(log_likelihood, n_parameters, float(criterion), float(entropy), float(share_sure))


def _classes_test(evidence: Evidence) -> ClassesTest | None:
    """That of `controls`, which is at the result's own k, or else that of `select_k`."""
    if "controls" in evidence:
        return ClassesTest(evidence["controls"]["p_value"].item(), "continuum" not in evidence["controls"].dims)
    p_value = float(evidence["select_k"].get("p_value", np.nan)) if "select_k" in evidence else np.nan
    return None if np.isnan(p_value) else ClassesTest(p_value)


def _preferred_k(selection: xr.Dataset, representation: str) -> dict[str, int]:
    """In this representation if it was among those compared, and else in the first."""
    names = selection["representation"].values.tolist()
    best = selection["best_k"].sel(representation=representation if representation in names else names[0])
    return {str(criterion): int(k) for criterion, k in best.to_series().dropna().items()}
