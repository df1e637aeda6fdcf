"""`longstab.external`, from its arguments to its Dataset."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from inspect import signature
from typing import Any, Never

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from longstab import results
from longstab._checks import check_count, check_names
from longstab._typing import Bools, Floats, Ints, Seed
from longstab.engine.streams import entropy_of
from longstab.evidence.external import effects, scores
from longstab.evidence.external.decision import MODELS, Evidence, champion, decide, standard_error
from longstab.evidence.external.gap import has_gap
from longstab.evidence.external.models import Model, deal_folds, model_for
from longstab.evidence.external.outcomes import check_landmark, choose_subjects, read_outcome
from longstab.evidence.external.settings import ExternalSettings
from longstab.evidence.external.wording import verdict
from longstab.evidence.variables import Variables, covariate_design, with_subjects
from longstab.panel.codes import NaValues
from longstab.panel.columns import as_names
from longstab.parameters import FAILED

FEWEST_GROUPS = 5

# Keyed by dimensions.
_MEANINGS = {
    "": {
        "preferred": "classes, continuous, both, neither or undecided",
        "n_used": "subjects compared",
        "n_missing_outcome": "subjects left out for a missing outcome",
        "n_event_before_landmark": "subjects left out for an event at or before the landmark",
        "n_censored_before_landmark": "subjects left out for censoring at or before the landmark",
        "n_missing_covariates": "subjects left out for a missing covariate",
        "n_outliers": "subjects left out as outliers of the stability result",
    },
    "subject": {"fold": "fold in which the subject is held out; -1 if it is not compared"},
    "representation": {
        "representation_preferred": "the preference from this representation alone",
        "gap": "subjects thin out between every two clusters; a screen, not a calibrated test",
        "axis_share": "share of the variance of the leading discriminant score that lies between the clusters",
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
    "representation cluster level": {"outcome_mean": "mean, share of the level, or events per unit of time at risk"},
    "representation cluster contrast": {
        "effect": "adjusted difference in means, log odds ratio or log hazard ratio against cluster 0",
        "effect_se": "standard error of the effect with the labels taken as known",
        "effect_label_sd": "SD of the effect over the replicates' labels",
        "effect_total_se": "root sum of squares of effect_se and effect_label_sd",
    },
    "representation baseline cluster": {
        "baseline_count": "subjects with a value",
        "baseline_mean": "mean, or share of the level",
        "baseline_sd": "SD within the cluster",
        "baseline_label_sd": "SD of the mean over the replicates' labels",
    },
    "representation baseline": {"baseline_difference": "largest standardised difference between two clusters"},
}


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
    n_boot: int = 50,
    rng: Seed = 0,
    **unknown: Never,
) -> xr.Dataset:
    """Compare clusters with continuous scores as explanations of a variable that the clustering never saw.

    Clusters cut from a continuum differ in anything that follows that continuum, so a difference between clusters
    shows nothing. Here a gap must set the clusters apart, smooth functions of the scores must add little, and the
    labels must predict held-out subjects better than the score they cut, unless they all but determine it.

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
        1 where the event happened, 0 where follow-up was censored.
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
    n_boot : int
        The most replicates of `ds` whose labels are carried through. A fit has none.
    rng : int or numpy.random.Generator, optional
        Seeds the folds.

    Returns
    -------
    xarray.Dataset
        ``preferred`` is "classes", "continuous", "both", "neither" or "undecided", and ``attrs["verdict"]`` says why.
        ``gain(representation, model)`` holds the comparison, ``effect`` the clusters' adjusted effects, and
        ``baseline_mean`` the table. ``.longstab.summary()`` prints them.

    Examples
    --------
    >>> import longstab
    >>> panel = longstab.simulate.continuum(rng=0)
    >>> ds = longstab.stability(panel, id="id", time="time", y="y", k=2, n_boot=20, rng=0)
    >>> longstab.external(ds, "score", data=panel)["preferred"].item()
    'continuous'
    """
    check_names("longstab.external", unknown, list(signature(external).parameters)[:-1])
    ds = with_subjects(ds, "external")
    check_count("n_boot", n_boot, 1)
    schema, k = results.settings_of(ds).schema, ds.sizes["cluster"]
    variables = Variables(ds, data)
    events = None if event is None else variables.read(event, "event")
    values = variables.outcome(outcome, na_values, is_time=event is not None)
    target = read_outcome(values, events, kind, landmark, variables.owner)
    if landmark is not None:
        check_landmark(target, landmark, ds["observed_time"].values, schema.time_kind)
    formula, covariate_values = variables.covariates(covariates)
    used, counts = choose_subjects(target, covariate_values, ds["outlier"].values)
    target = target.take(used)
    groups = _groups(ds["group"].values[used]) if "group" in ds else None
    units = np.arange(used.sum()) if groups is None else groups
    adjust = scores.principal(scores.standardised(covariate_design(formula, covariate_values, used)))
    seed = entropy_of(rng)
    folds = deal_folds(target, groups, np.random.default_rng(seed))

    labels = ds["labels"].values
    numbers, boot_labels, fitted = _replicates(ds, n_boot)
    tabulated = [variables.read(name, "baseline", may_vary=True) for name in as_names(baseline)]
    carried = [replicates[ok] for replicates, ok in zip(boot_labels, fitted, strict=True)]
    baseline_names, table = effects.baseline_table(tabulated, labels, carried, k, variables.owner)

    contest = Contest(model_for(target), adjust, folds, k)
    evidence, rows = [], []
    with threadpool_limits(1):
        for m, own in enumerate(labels[:, used]):
            components = scores.components(ds["features"].values[m, used], ds["feature_curve"].values[m])
            boot_loss = np.full(fitted.shape[1], np.nan)
            boot_loss[fitted[m]], boot_effect = contest.relabel(carried[m][:, used])
            separation = has_gap(components, own), scores.axis_share(components, own, k)
            evidence.append(Evidence(contest.losses(components, own), boot_loss, *separation))
            effect, effect_se = effects.cluster_effects(target, own, k, adjust, groups)
            label_sd = np.where(np.isnan(effect), np.nan, effects.spread(boot_effect))
            rows.append(
                {
                    **_comparison(evidence[m], units),
                    "n_failed_replicates": np.sum(~fitted[m]),
                    "cluster_size": np.bincount(own, minlength=k),
                    "outcome_mean": effects.outcome_by_cluster(target, own, k),
                    "effect": effect,
                    "effect_se": effect_se,
                    "effect_label_sd": label_sd,
                    "effect_total_se": np.hypot(effect_se, label_sd) if len(numbers) else effect_se,
                }
            )
    preferred, reason = decide(evidence, units)

    fold = np.full(len(used), -1, np.int8)
    fold[used] = folds
    arrays = {"preferred": preferred, **counts, **{name: [row[name] for row in rows] for name in rows[0]}}
    coordinates = {
        **{name: ds[name].variable for name in ("representation", "subject", "cluster")},
        "replicate": numbers,
        "model": list(MODELS),
        "level": list(target.levels),
        "contrast": [f"{level} against {target.levels[0]}" for level in target.levels[1:]] or [target.name],
        "baseline": np.array(baseline_names, str),
    }
    settings = ExternalSettings(
        outcome=target.name,
        kind=target.kind,
        landmark=None if landmark is None else float(landmark),
        landmark_checked=landmark is not None and schema.time_kind != "position",
        covariates=formula,
        at_first_visit=sorted(set(variables.at_first_visit)),
        k=k,
        n_folds=int(folds.max()) + 1,
        grouped=groups is not None,
        n_boot=fitted.shape[1],
        rng=seed,
    )
    words = {
        "verdict": verdict(reason, settings),
        "representation": str(ds["representation"].values[champion(evidence)]),
    }
    described = _labelled({**arrays, **table, "fold": fold})
    attributes = results.provenance("external", asdict(settings) | {"schema": asdict(schema)})
    return results.sign(xr.Dataset(described, coordinates, attributes | words))


@dataclass(frozen=True, eq=False)
class Contest:
    """What all rival models share: the outcome's likelihood, the covariates and the folds."""

    model: Model
    adjust: Floats
    folds: Ints
    k: int

    def _design(self, *blocks: Floats) -> Floats:
        # An intercept column of 100 escapes the ridge. In a Cox model it does nothing.
        return np.column_stack([*blocks, self.adjust, np.full(len(self.folds), 100.0)])

    def losses(self, components: Floats, labels: Ints) -> dict[str, Floats]:
        """Each subject's held-out loss under each of `MODELS`."""
        classes = scores.indicators(labels, self.k)
        axes = scores.tamed(scores.cut_axes(components, labels, self.k))
        blocks = scores.smooth_blocks(scores.tamed(components), axes)
        growing = [blocks[: size + 1] for size in range(len(blocks))] or [[]]
        designs = {
            "covariates": [self._design()],
            "classes": [self._design(classes)],
            "axis": [self._design(axes)],
            "smooth": [self._design(*taken) for taken in growing],
            "both": [self._design(classes, *taken) for taken in growing],
        }
        return {name: self.model.held_out_loss(designs[name], self.folds) for name in MODELS}

    def relabel(self, boot_labels: Ints) -> tuple[Floats, Floats]:
        """Under each replicate's labels: the mean held-out loss, and the effects (cluster × contrast)."""
        loss, effect = np.empty(len(boot_labels)), np.empty((len(boot_labels), self.k, len(self.model.penalty)))
        first_seen: dict[bytes, int] = {}
        for b, labels in enumerate(boot_labels):
            if (twin := first_seen.setdefault(labels.tobytes(), b)) != b:
                loss[b], effect[b] = loss[twin], effect[twin]
                continue
            design = self._design(scores.indicators(labels, self.k))
            loss[b] = self.model.held_out_loss([design], self.folds).mean()
            by_cluster = scores.INDICATOR * self.model.fit(design, np.arange(len(labels)))[0].T[: self.k]
            by_cluster[np.bincount(labels, minlength=self.k) == 0] = np.nan
            effect[b] = (by_cluster - by_cluster[0]) * self.model.unit
        return loss, effect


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
        "axis_share": evidence.axis_share,
        "boot_gain": evidence.mean("covariates") - evidence.boot_loss,
        "label_support": evidence.support(evidence.mean("axis")),
    }


def _labelled(arrays: dict[str, Any]) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable(dims.split(), np.asarray(arrays[name]), {"long_name": meaning})
        for dims, meanings in _MEANINGS.items()
        for name, meaning in meanings.items()
    }
