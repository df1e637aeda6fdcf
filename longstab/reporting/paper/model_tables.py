"""Tables of the model: its fit at each k, its parameters, and how clearly it classifies."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import api
from longstab._typing import Floats
from longstab.api.estimates import shares
from longstab.api.stored import FittedModels
from longstab.auxiliary.dataset import shown
from longstab.reporting import model
from longstab.results import settings_of, with_subjects
from longstab.results.names import cluster_names, named_columns, reference_name
from longstab.results.partition import Reported, focus
from longstab.results.totals import with_totals
from longstab.results.verdicts import is_given
from longstab.selection.criteria import classification_criteria, information_criteria
from longstab.statistics.diagnostics import relative_entropy

_FIGURES = {
    "log_likelihood": "log-likelihood",
    "n_parameters": "parameters",
    "aic": "AIC",
    "bic": "BIC",
    "sabic": "adjusted BIC",
    "icl": "ICL",
    "lrt": "LRT",
    "lrt_p_value": "LRT p",
    "entropy": "entropy",
    "sizes": "sizes",
    "ari": "mean ARI",
    "jaccard": "min Jaccard",
    "bic_without_event": "BIC without the event",
    "event_p_value": "event test p",
}
_NOTES = {
    "bic": "Lower criteria are better. BIC takes n as the {n:,} fitted subjects, and adjusted BIC takes (n + 2) / 24.",
    "lrt": "LRT is twice the gain in log-likelihood over the row before.",
    "lrt_p_value": "Its p is from a parametric bootstrap.",
    "ari": "Mean ARI and the weakest cluster's mean Jaccard index compare refits with the fit on all subjects.",
    "event_p_value": "The event test is of a link between the event and a subject's own trajectory within classes.",
}


def captioned(columns: Any, title: str, note: str, representation: str) -> pd.DataFrame:
    """Without the columns that are blank throughout."""
    frame = pd.DataFrame(columns).reset_index(drop=True)
    frame = frame.loc[:, (frame.notna() & frame.astype(object).ne("")).any()] if len(frame) else frame
    frame.attrs = {"title": title, "note": note, "representation": representation}
    return frame


def interval_note(level: float) -> str:
    return f"CI is the {100 * level:g}% confidence interval, which takes k and the model as true."


def _by_k(fits: xr.Dataset, n: int, name: str, method: str) -> pd.DataFrame:
    fits = fits.assign(information_criteria(fits["log_likelihood"], fits["n_parameters"], n))
    columns: dict[str, Any] = {"k": fits["k"].values}
    if "structure" in fits and len(set(fits["structure"].values)) > 1:
        columns["model"] = fits["structure"].values
    for variable, heading in _FIGURES.items():
        if variable == "sizes":  # With slashes, a spreadsheet would take them for dates.
            columns[heading] = [", ".join(f"{s:.0f}" for s in row if s >= 0) for row in fits["cluster_size"].values]
        elif variable in fits:
            values = fits[variable]
            columns[heading] = (values.min("cluster") if "cluster" in values.dims else values).values
    columns["parameters"] = pd.array(columns["parameters"], "Int64")
    notes = [note.format(n=n) for variable, note in _NOTES.items() if variable in fits and fits[variable].count()]
    return captioned(columns, "Fit by number of clusters", " ".join([*notes, f"Method: {method}."]), name)


def k_table(selection: xr.Dataset, representation: str | None) -> pd.DataFrame:
    best = selection.attrs.get("recommended_representation")
    name = shown(selection, representation or (best if best in selection["representation"].values else None))
    fits = selection.sel(representation=name) if "representation" in selection.dims else selection
    fits = fits.drop_vars(["labels", "control_ari", "best_k"], errors="ignore")
    fits = fits if "k" in fits.dims else fits.expand_dims("k")
    n = int((~selection["outlier"]).sum())
    frame = _by_k(fits, n, name, model.method_phrase(settings_of(selection), name))
    return _with_continuum(frame, fits, n) if "continuum_bic" in fits and fits["continuum_bic"].count() else frame


def _with_continuum(frame: pd.DataFrame, fits: xr.Dataset, n: int) -> pd.DataFrame:
    figures = {name: fits[f"continuum_{name}"].item() for name in ("log_likelihood", "n_parameters")}
    figures |= information_criteria(figures["log_likelihood"], figures["n_parameters"], n)
    row = pd.DataFrame([{"k": "continuum"} | {_FIGURES[name]: value for name, value in figures.items()}])
    both = pd.concat([frame, row.astype({"parameters": "Int64"})], ignore_index=True)
    both.attrs = frame.attrs | {"note": f"{frame.attrs['note']} The continuum is one path with a unimodal density."}
    return both


def one_k(own: Reported) -> pd.DataFrame:
    ds, name = focus(own.whole, own.partition.representation, own.partition.clusterer)
    fit = with_totals(ds).sel(representation=name)
    figures = fit[[variable for variable in (*_FIGURES, "cluster_size") if variable in fit]]
    figures = figures.drop_vars(["ari", "jaccard"], errors="ignore") if is_given(ds) else figures
    figures = figures.mean("replicate") if "replicate" in figures.dims else figures
    n_fitted = int(fit["n_subjects"] - fit["n_outliers"])
    return _by_k(figures.expand_dims(k=[own.settings.k]), n_fitted, name, model.method_phrase(own.settings, name))


def has_parameters(own: Reported) -> bool:
    """Whether the result can build its method again."""
    ds, name = focus(own.whole, own.partition.representation, own.partition.clusterer)
    try:
        FittedModels(ds).method(name)
    except ValueError:
        return False
    return not own.settings.selected_from


def _estimates(own: Reported, level: float) -> pd.DataFrame:
    ds, name = focus(own.whole, own.partition.representation, own.partition.clusterer)
    frame = named_columns(api.parameters(ds, name, level), own.fit)
    return frame.assign(cluster=["all" if pd.isna(cluster) else str(cluster) for cluster in frame["cluster"]])


def parameters(own: Reported, level: float) -> pd.DataFrame:
    frame = _estimates(own, level)
    frame = frame.drop(columns="outcome") if own.fit.sizes["outcome"] == 1 else frame.fillna({"outcome": ""})
    headings = {"se": "SE", "low": "CI low", "high": "CI high", "p_value": "p", "replicate_sd": "SD over refits"}
    notes = [interval_note(level), *model.scales(own.settings)]
    if own.settings.k > 1 and frame["p_value"].notna().any():
        notes.append("The p-values of the classes' curves hold only if the classes are real.")
    if (frame["part"] == "membership").any():
        notes.append(f"Membership is the log odds against {reference_name(own.fit)}.")
    return captioned(frame.rename(columns=headings), "Parameters", " ".join(notes), own.partition.representation)


def _ratios(rows: pd.DataFrame, log_heading: str, heading: str) -> dict[str, Any]:
    """Rows of `parameters` that are logs of ratios."""
    with np.errstate(over="ignore"):
        ratios = {heading: np.exp(rows["estimate"]), "CI low": np.exp(rows["low"]), "CI high": np.exp(rows["high"])}
    return {log_heading: rows["estimate"], "SE": rows["se"], **ratios, "p": rows["p_value"], "flag": rows["flag"]}


def hazards(own: Reported, level: float) -> pd.DataFrame:
    """The hazard ratios of a joint model's covariates."""
    if not own.settings.model.hazard_formula:
        raise ValueError("The table 'hazards' needs a model with GrowthMixture(event=, hazard=).")
    rows = _estimates(own, level).query("part == 'hazard'")
    columns = {"cause": rows["outcome"], "term": rows["term"], **_ratios(rows, "log hazard ratio", "hazard ratio")}
    specific = " Each is specific to its cause." if rows["outcome"].nunique() > 1 else ""
    note = f"Among subjects of one class, and the same in all classes.{specific} {interval_note(level)}"
    return captioned(columns, "Hazard ratios", note, own.partition.representation)


def survival(own: Reported, times: Any, level: float) -> pd.DataFrame:
    """Each class's survival or, with several causes, its cumulative incidence of each."""
    ds, name = focus(own.whole, own.partition.representation, own.partition.clusterer)
    if times is None and "survival_time" in ds:
        times = _round_times(ds["survival_time"].values)
    frame, model = named_columns(api.survival(ds, times, name, level), own.fit), own.settings.model
    *_, end, status = model.event_columns
    title = "Cumulative incidence" if "cause" in frame else "Survival"
    headings = {"cause": status, "time": end, "estimate": title.lower(), "low": "CI low", "high": "CI high"}
    at_means = ", at the means of the hazard's covariates" if model.hazard_formula else ""
    note = (
        f"From each class's fitted Weibull hazards{at_means}. The event helped to form the classes, so a difference "
        f"between them is no outside evidence. {interval_note(level)}"
    )
    return captioned(frame.rename(columns=headings | {"replicate_sd": "SD over refits"}), title, note, name)


def _round_times(grid: Floats) -> Floats:
    """About a quarter, a half and three quarters of the way through the follow-up."""
    step = 10 ** np.floor(np.log10(np.ptp(grid) / 4))
    return np.unique(np.round(np.quantile(grid, [0.25, 0.5, 0.75]) / step) * step)


def membership(own: Reported, level: float) -> pd.DataFrame:
    """The odds ratios of covariates that helped to form the classes."""
    if not own.settings.model.membership_formula:
        raise ValueError(
            "The table 'predictors' needs a result of longstab.predictors, or a model with GrowthMixture(membership=)."
        )
    rows = _estimates(own, level).query("part == 'membership' and term != 'Intercept'")
    columns = {**rows[["cluster", "term"]], **_ratios(rows, "log odds", "odds ratio")}
    note = f"Against {reference_name(own.fit)}, fitted together with the curves. {interval_note(level)}"
    return captioned(columns, "Predictors of the classes", note, own.partition.representation)


def classification(own: Reported, level: float) -> pd.DataFrame:
    with_subjects(own.whole)
    fit, sizes = own.fit, own.fit["cluster_size"].values
    fitted = ~fit["outlier"].values
    labels, posterior = fit["labels"].values[fitted], fit["model_posterior"].values[fitted]
    columns = {"cluster": cluster_names(fit), "subjects": sizes, "share": sizes / sizes.sum()}
    note = "This method has no posterior probabilities."
    if not np.isnan(posterior).any():
        means = pd.DataFrame(posterior).groupby(labels).mean().reindex(range(len(sizes)))
        criteria = classification_criteria(posterior, labels, fit["class_share"].values)
        columns["fitted share"] = fit["class_share"].values
        if has_parameters(own):
            fitted_shares = shares(*focus(own.whole, own.partition.representation, own.partition.clusterer), level)
            columns["fitted share"] = fitted_shares["estimate"].to_numpy()
            columns |= {"CI low": fitted_shares["low"].to_numpy(), "CI high": fitted_shares["high"].to_numpy()}
        columns["mean posterior"] = criteria["appa"]
        columns["odds of correct classification"] = criteria["occ"]
        columns |= {f"posterior of {name}": means[c].to_numpy() for c, name in enumerate(cluster_names(fit))}
        note = (
            f"{interval_note(level)} Posteriors are means over the fitted subjects who are assigned to the row's "
            "cluster. The odds of correct classification are the odds of the mean posterior over those of the fitted "
            f"share. Relative entropy: {relative_entropy(posterior):.3f}."
        )
    if "jaccard" in fit:
        columns["support (Jaccard)" if is_given(fit) else "Jaccard"] = fit["jaccard"].mean("replicate").values
        note += " The Jaccard index is the cluster's mean overlap with its closest counterpart in the refits."
    return captioned(columns, "Classification", note, own.partition.representation)
