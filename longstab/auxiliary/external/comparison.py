"""`longstab.external`, from its arguments to its Dataset."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from longstab._checks import check_count, checks_names
from longstab._typing import Bools, Floats, Ints, Seed
from longstab.auxiliary import dependence, scores
from longstab.auxiliary.dataset import assemble
from longstab.auxiliary.dependence import Dependence
from longstab.auxiliary.external import effects
from longstab.auxiliary.external.corrected import Corrected, Correction
from longstab.auxiliary.external.cross_validation import CrossValidation, deal_folds, model_for
from longstab.auxiliary.external.decision import MODELS, Evidence, champion, decide, has_gap, standard_error, verdict
from longstab.auxiliary.external.outcomes import check_landmark, choose_subjects, read_outcome
from longstab.auxiliary.variables import Variables, covariate_design, with_clusters
from longstab.panel.codes import NaValues
from longstab.panel.columns import as_names
from longstab.parameters import FAILED
from longstab.resampling.streams import entropy_of
from longstab.results.kinds import ContinuumResult, read
from longstab.results.options import ExternalSettings

# Keyed by dimensions.
MEANINGS = {
    "": {
        "preferred": "classes, continuous, both, neither or undecided",
        "n_used": "subjects compared",
        "n_missing_outcome": "subjects left out for a missing outcome",
        "n_event_before_landmark": "subjects left out for an event at or before the landmark",
        "n_censored_before_landmark": "subjects left out for censoring at or before the landmark",
        "n_missing_covariates": "subjects left out for a missing covariate",
        "n_outliers": "subjects left out as outliers of the stability result",
    },
    "subject": {
        "weight": "survey weight",
        "fold": "fold in which the subject is held out; -1 if it is not compared",
        "time_at_risk": "from the landmark to the event or to censoring; NaN if the subject is not compared",
        "event": "code of the cause that ended follow-up; 0 if it was censored",
    },
    "representation subject": {"labels": "the partition whose clusters' times to the event are compared"},
    "representation": {
        "representation_preferred": "the preference from this representation alone",
        "gap": "subjects thin out between every two clusters; a screen, not a calibrated test",
        "axis_share": "share of the variance of the leading discriminant score that lies between the clusters",
        "labels_p_value": "of the test that the labels add nothing to a linear function of the scores",
        "overall_p_value": "of the score test that the outcome does not differ between the clusters; see corrected",
        "corrected": "whether effect is corrected for misclassification, which needs posterior probabilities",
        **dependence.MEANINGS,
        "label_support": "share of replicates whose labels predict better than the axis and the covariates alone",
        "n_failed_replicates": "replicates whose labels are not used because their fit failed",
    },
    "representation model": {
        "loss": "mean held-out loss",
        "gain": "fall in the loss from that of the covariates alone",
        "gain_se": "standard error of the gain",
        "advantage": "gain of the classes less the gain of this model",
        "advantage_se": "standard error of the advantage",
    },
    "representation replicate": {"boot_gain": "gain of the classes under the replicate's labels"},
    "representation cluster": {"cluster_size": "subjects compared in the reference cluster"},
    "representation cluster level": {
        "outcome_mean": "mean, share of the level, or events of the cause per unit of time"
    },
    "representation cluster contrast": {
        "effect": "adjusted difference in means, log odds ratio or log hazard ratio against cluster 0; see corrected",
        "effect_se": "its standard error; see carries_fit_error",
        "effect_total_se": "effect_se, with effect_label_sd in quadrature unless it carries the fit's error",
        "effect_label_sd": "SD of the uncorrected effect over the replicates' labels",
        "uncorrected_effect": "the effect with the labels taken as true",
        "uncorrected_se": "its standard error with the labels taken as known",
        "uncorrected_total_se": "root sum of squares of uncorrected_se and effect_label_sd",
    },
    "representation baseline cluster": {
        "baseline_count": "subjects with a value",
        "baseline_mean": "mean, or share of the level",
        "baseline_sd": "SD within the cluster",
        "baseline_label_sd": "SD of the mean over the replicates' labels",
    },
    "representation baseline": {"baseline_difference": "largest standardised difference between two clusters"},
}

FEWEST_GROUPS = 5


def in_shape(result: xr.Dataset) -> xr.Dataset:
    """With the dimension ``representation``, even after one was selected."""
    return result if "representation" in result.dims else result.expand_dims("representation")


@checks_names
def external(
    ds: xr.Dataset,
    outcome: Any,
    *,
    data: pd.DataFrame | None = None,
    event: Any = None,
    landmark: float | None = None,
    kind: str | None = None,
    covariates: str | list[str] | None = None,
    baseline: str | list[str] | None = None,
    na_values: NaValues = None,
    representation: str | None = None,
    clusterer: str | None = None,
    position: xr.Dataset | None = None,
    n_boot: int = 50,
    rng: Seed = 0,
) -> xr.Dataset:
    """Compare clusters with continuous scores as explanations of a variable that the clustering never saw.

    Clusters cut from a continuum differ in anything that follows that continuum, so a difference between clusters
    shows nothing. Here a gap must set the clusters apart, smooth functions of the scores must add little, and the
    labels must predict held-out subjects better than the score they cut. A tie is called a tie.

    Parameters
    ----------
    ds : xarray.Dataset
        A result of `longstab.stability` or `longstab.fit`.
    outcome : str, pandas.Series, mapping or array
        A column of `data`; values indexed by subject id; or values in the order of ``ds.subject``. With `event`, the
        time of the event or of censoring, with the unit and origin of the panel's time.
    data : pandas.DataFrame, optional
        Holds the id and the named columns, in one row a subject or one row a visit.
    event : str, pandas.Series, mapping or array, optional
        0 where follow-up was censored, and 1 where the event happened or 1, 2, ... for competing causes. Each cause
        has its own hazard ratios.
    landmark : float, optional
        Required with `event`. No visit in `ds` may be later. Subjects whose follow-up has ended by then are counted
        and left out.
    kind : {"continuous", "binary", "categorical", "survival"}, optional
        By default text, two values, and whole numbers with at most six values are categories.
    covariates : str or list of str, optional
        Columns of `data` that every model adjusts for: a patsy formula such as ``"age + C(sex)"``, or their names.
    baseline : str or list of str, optional
        Columns of `data` to tabulate by cluster. These and covariates are read at the first visit if they vary.
    na_values : list of float or str, optional
        Codes for a missing `outcome`, as for `longstab.stability`.
    representation, clusterer : str, optional
        The partition that the summary and tables show. The default is ``ds.longstab.recommended()``. The result has
        figures for every representation of that clusterer.
    position : xarray.Dataset, optional
        A result of ``longstab.fit(k="continuum")`` on the same data. Its ``position`` becomes the first of the scores.
    n_boot : int
        The most replicates of `ds` whose labels are carried through. A fit has none.
    rng : int or numpy.random.Generator, optional
        Seeds the folds.

    Returns
    -------
    xarray.Dataset
        ``preferred`` is "classes", "continuous", "both", "neither" or "undecided", and ``attrs["verdict"]`` says why.
        ``gain(representation, model)`` holds the comparison, ``effect`` the clusters' adjusted effects, corrected
        for misclassification where there are posteriors, ``overall_p_value`` the test that they are all zero, and
        ``baseline_mean`` the table.
        ``.longstab.summary()`` prints them.

    Examples
    --------
    >>> import longstab
    >>> panel = longstab.simulate.continuum(rng=0)
    >>> ds = longstab.stability(panel, id="id", time="time", y="y", k=2, n_boot=20, rng=0)
    >>> longstab.external(ds, "score", data=panel)["preferred"].item()
    'continuous'
    """
    ds, shown = with_clusters(ds, "external", representation, clusterer)
    check_count("n_boot", n_boot, 1)
    weights = ds["weight"].values if "weight" in ds else np.ones(ds.sizes["subject"])
    along = _position(position, ds)
    variables = Variables(ds, data)
    schema, k = variables.schema, ds.sizes["cluster"]
    events = None if event is None else variables.unseen(variables.read(event, "event"))
    values = variables.decoded(variables.unseen(variables.read(outcome, "outcome")), na_values, event is not None)
    target = read_outcome(values, events, kind, landmark, variables.owner)
    if landmark is not None:
        check_landmark(target, landmark, ds["observed_time"].values, schema.time_kind)
    formula, covariate_values = variables.covariates(covariates)
    used, counts = choose_subjects(target, covariate_values, ds["outlier"].values)
    target = target.take(used)
    groups = _groups(ds["group"].values[used]) if "group" in ds else None
    units = np.arange(used.sum()) if groups is None else groups
    design, _ = covariate_design(formula, covariate_values, used)
    adjust = scores.principal(scores.standardised(design.to_numpy()))
    seed = entropy_of(rng)
    folds = deal_folds(target, groups, np.random.default_rng(seed))

    labels = ds["labels"].values
    numbers, boot_labels, fitted = _replicates(ds, n_boot)
    tabulated = [variables.read(name, "baseline", may_vary=True) for name in as_names(baseline)]
    carried = [replicates[ok] for replicates, ok in zip(boot_labels, fitted, strict=True)]
    baseline_names, table = effects.baseline_table(tabulated, labels, carried, k, variables.owner)

    cross_validation = CrossValidation(model_for(target, weights[used]), adjust, folds, k)
    correction = Correction(ds, used, target, design, adjust, bool(variables.seen))
    evidence, rows = [], []
    with threadpool_limits(1):
        for m, own in enumerate(labels[:, used]):
            components = scores.components(ds["features"].values[m, used], ds["feature_curve"].values[m])
            rivals = np.hstack([along[used], components])
            boot_loss = np.full(fitted.shape[1], np.nan)
            boot_loss[fitted[m]], boot_effect = cross_validation.relabel(carried[m][:, used])
            evidence.append(
                Evidence(
                    loss=cross_validation.losses(rivals, own),
                    boot_loss=boot_loss,
                    has_gap=has_gap(components, own, weights[used], np.random.default_rng(seed)),
                    labels_p_value=cross_validation.labels_add(rivals, own, units),
                )
            )
            if "weight" in ds:  # The logit and the Cox model of statsmodels take no weights.
                plain = correction.of_labels(m)[0]
            else:
                plain = effects.cluster_effects(target, own, k, adjust, groups)
            label_sd = np.where(np.isnan(plain[0]), np.nan, effects.spread(boot_effect))
            corrected = correction.of(m, components)
            rows.append(
                {
                    "overall_p_value": corrected.overall_p_value if corrected else correction.of_labels(m)[1],
                    **_comparison(evidence[m], units),
                    **_effects(plain, corrected, label_sd, has_replicates=len(numbers) > 0),
                    "axis_share": scores.axis_share(components, own, k),
                    "n_failed_replicates": np.sum(~fitted[m]),
                    "cluster_size": np.bincount(own, minlength=k),
                    "outcome_mean": effects.outcome_by_cluster(target, own, weights[used], k),
                }
            )
    preferred, reason = decide(evidence, units)

    fold = np.full(len(used), -1, np.int8)
    fold[used] = folds
    arrays: dict[str, Any] = {name: [row[name] for row in rows] for name in rows[0]}
    coordinates = {
        "replicate": numbers,
        "model": list(MODELS),
        "level": list(target.levels),
        "contrast": target.contrasts,
        "baseline": np.array(baseline_names, str),
    }
    settings = ExternalSettings(
        outcome=target.name,
        event=target.event_name,
        kind=target.kind,
        landmark=None if landmark is None else float(landmark),
        landmark_checked=landmark is not None and schema.time_kind != "position",
        covariates=formula,
        at_first_visit=sorted(set(variables.at_first_visit)),
        k=k,
        schema=schema,
        n_folds=int(folds.max()) + 1,
        grouped=groups is not None,
        n_groups=None if groups is None else int(groups.max()) + 1,
        n_boot=fitted.shape[1],
        rng=seed,
        has_position=position is not None,
    )
    words = {"verdict": verdict(reason, settings), "best_labels": str(ds["representation"].values[champion(evidence)])}
    arrays |= {"preferred": preferred, **counts, **table, "fold": fold}
    arrays |= {"weight": weights} if "weight" in ds else {}
    if target.event is not None:
        arrays["time_at_risk"], arrays["event"] = np.full((2, len(used)), np.nan)
        arrays["time_at_risk"][used], arrays["event"][used] = target.values, target.event
        arrays["labels"] = labels
    return assemble(ds, shown, "external", settings, MEANINGS, arrays, coordinates).assign_attrs(words)


def _position(continuum: xr.Dataset | None, ds: xr.Dataset) -> Floats:
    """``[subject, 1]``: the positions on a continuum, from 0 to 1. Without one, there is no column."""
    if continuum is None:
        return np.empty((ds.sizes["subject"], 0))
    is_ours = ContinuumResult.of(continuum, "position=").fingerprint == read(ds).fingerprint
    if not is_ours or not ds.indexes["subject"].isin(continuum.indexes["subject"]).all():
        raise ValueError("position= was fitted to other data than this result. Fit the continuum to the same data.")
    return continuum["position"].sel(subject=ds["subject"]).values[:, None] / 100


def _replicates(ds: xr.Dataset, most: int) -> tuple[Ints, Ints, Bools]:
    """The first replicates' numbers, their labels, and whether each representation's fit succeeded."""
    if "replicate" not in ds.dims:
        none = np.empty((ds.sizes["representation"], 0, ds.sizes["subject"]), np.int8)
        return np.arange(0), none, np.empty(none.shape[:2], bool)
    return (
        ds["replicate"].values[:most],
        ds["boot_labels"].values[:, :most],
        ds["fit_status"].values[:, :most] != FAILED,
    )


def _groups(codes: Ints) -> Ints:
    distinct, groups = np.unique(codes, return_inverse=True)
    if len(distinct) < FEWEST_GROUPS:
        raise ValueError(
            f"The subjects come from {len(distinct)} groups, and holding out whole groups needs {FEWEST_GROUPS}. With "
            "so few, rerun longstab.stability with strata= in place of groups=, and add the group to covariates=."
        )
    return groups


def _comparison(evidence: Evidence, units: Ints) -> dict[str, Any]:
    loss = np.array([evidence.loss[model] for model in MODELS])
    gain, advantage = evidence.loss["covariates"] - loss, loss - evidence.loss["classes"]
    return {
        "representation_preferred": decide([evidence], units)[0],
        "loss": loss.mean(axis=1),
        "gain": gain.mean(axis=1),
        "gain_se": [standard_error(each, units) for each in gain],
        "advantage": advantage.mean(axis=1),
        "advantage_se": [standard_error(each, units) for each in advantage],
        "gap": evidence.has_gap,
        "labels_p_value": evidence.labels_p_value,
        "boot_gain": evidence.mean("covariates") - evidence.boot_loss,
        "label_support": evidence.support(evidence.mean("axis")),
    }


def _effects(plain: Floats, corrected: Corrected | None, label_sd: Floats, has_replicates: bool) -> dict[str, Any]:
    """Each pair is (estimate, standard error). Errors that carry the fit's own need no spread over replicates."""
    (effect, se), _, carries, test = corrected or Corrected(plain, np.nan, False, Dependence(np.nan, ""))
    added = label_sd if has_replicates else 0.0
    return {
        "corrected": corrected is not None,
        "carries_fit_error": carries,
        "dependence_p_value": test.p_value,
        "dependence_variable": test.variable,
        "effect": effect,
        "effect_se": se,
        "effect_total_se": se if carries else np.hypot(se, np.where(np.isnan(plain[0]), 0, added)),
        "effect_label_sd": label_sd,
        "uncorrected_effect": plain[0],
        "uncorrected_se": plain[1],
        "uncorrected_total_se": np.hypot(plain[1], added),
    }
