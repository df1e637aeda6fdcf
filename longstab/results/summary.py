"""A stability result in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab.engine.settings import Settings
from longstab.results.event import event_notes, event_used
from longstab.results.frames import subject_status
from longstab.results.selection import current, kind, settings_of
from longstab.results.text import Text, counted, listed, percent, table
from longstab.results.verdicts import FEWEST_REPLICATES, verdicts, weakest_jaccard
from longstab.statistics.diagnostics import is_high

# A mean term below this is too small to be said to dominate; the terms sum to at most 0.25.
NEGLIGIBLE = 0.005
CAVEAT = (
    "High stability does not prove classes (a continuum can be cut in the same place every time), and low stability "
    "does not prove a continuum. longstab.controls runs this pipeline on populations without classes."
)


def summary(ds: xr.Dataset) -> Text:
    """Which source of uncertainty dominates, how stable each representation is, and what that does not show."""
    if kind(ds) == "predict":
        return _predictions(ds)
    ds = current(ds)
    settings = settings_of(ds)
    lines = [
        f"{subjects_phrase(ds, settings)}, k = {settings.k}; {settings.clusterer.description}; "
        f"{protocol_phrase(ds, settings)}.",
        outcome_model(settings),
        choice(settings),
        sources(ds, settings),
        "",
        *table(table_columns(ds)),
        "",
        individuals(ds),
        *twins(settings),
        *cautions(ds, settings),
        *data_notes(ds, settings),
        CAVEAT,
    ]
    return Text("\n".join(line for line in lines if line is not None))


def _predictions(ds: xr.Dataset) -> Text:
    settings = settings_of(ds)
    rows = [ds.isel(representation=m, missing_dims="ignore") for m in range(ds["representation"].size)]
    columns = {
        "representation": np.atleast_1d(ds["representation"]).tolist(),
        "sizes": [_sizes(np.bincount(np.ravel(row["labels"]), minlength=settings.k)) for row in rows],
    }
    caveats = []
    if "ambiguous" in ds:
        columns["ambiguous"] = [percent(row["ambiguous"].mean().item()) for row in rows]
        replicates = counted(settings.n_boot, "replicate")
        caveats.append(f"Label frequencies are shares of {replicates}, not posterior probabilities.")
    if "model_posterior" in ds and ds["model_posterior"].notnull().any():
        columns["mean posterior"] = [f"{row['model_posterior'].max('cluster').mean().item():.2f}" for row in rows]
        caveats.append("The mean posterior is that of the assigned cluster, and takes k and the model as true.")
    lines = [f"{counted(ds['subject'].size, 'new subject')} assigned to k = {counted(settings.k, 'cluster')}.", ""]
    lines += [*table(columns), "", *event_used(ds), *_incomplete(ds)]
    if n_rows := ds["n_unused_rows"].item():
        lines.append(f"Not used: {counted(n_rows, 'row')}.")
    return Text("\n".join([*lines, *caveats]).rstrip())


def families(settings: Settings) -> Iterator[str]:
    """Each outcome's family, and why if the data decided. Plain normal outcomes need no word."""
    if not (settings.families or settings.family_reason):
        return
    outcomes: dict[str, list[str]] = {}
    for name in settings.schema.y:
        record = settings.families.get(name)
        outcomes.setdefault(record.description if record else "normal", []).append(name)
    each = (f"{listed(names)} as {family}" for family, names in outcomes.items())
    own_noise = settings.clusterer.options.get("residual") == "subject"
    yield f"The model takes {'; '.join(each)}{', with a noise level for each subject' if own_noise else ''}."
    if settings.family_reason:
        yield f"It was chosen because {settings.family_reason}."


def outcome_model(settings: Settings) -> str | None:
    """`families`, with the way to overrule a choice."""
    remedy = ['With family="normal", the values are taken as they are.'] if settings.family_reason else []
    return " ".join([*families(settings), *remedy]) or None


def choice(settings: Settings) -> str | None:
    """Why the clusterer or its structure was chosen, if the user left that open."""
    return settings.reason and f"This clusterer was chosen because {settings.reason}."


def subjects_phrase(ds: xr.Dataset, settings: Settings) -> str:
    n = ds.sizes["subject"]
    n_fitted = settings.selected_from or n
    return counted(n, "subject") + (f" (selected from the {n_fitted:,} fitted)" if n_fitted > n else "")


def protocol_phrase(ds: xr.Dataset, settings: Settings) -> str:
    protocol, n = settings.protocol, ds.sizes["replicate"]
    scheme, groups, strata = protocol.resampling, settings.schema.groups, settings.schema.strata
    phrase = {
        "bootstrap": counted(n, "bootstrap replicate"),
        "subsample": counted(n, "subsample"),
        "noise": f"{counted(n, 'replicate')} of all subjects",
        "restarts": f"{counted(n, 'restart')} on all subjects",
        "given": counted(n, "given draw"),
    }[scheme]
    if scheme == "subsample" and protocol.fraction:
        phrase += f" ({protocol.fraction:.0%}, without replacement)"
    if scheme in ("bootstrap", "subsample"):
        phrase += f" of whole groups ({groups})" if groups else ""
        phrase += f" within strata ({strata})" if strata else ""
    if protocol.noise:
        sds = listed(f"{sd:.3g}" for sd in protocol.noise)
        phrase += f" with added measurement noise (SD {sds})"
    ways = {"all": "", "out_of_bag": ", evaluated on the subjects not drawn", "in_bag": ", evaluated on those drawn"}
    return phrase + ways[protocol.evaluate]


def resamples(settings: Settings) -> bool:
    return settings.protocol.resampling not in ("noise", "restarts")


def n_distinct(ds: xr.Dataset, settings: Settings) -> int:
    """How many representations carry weight, counting duplicates once."""
    first = {name: group[0] for group in settings.duplicates for name in group}
    return len({first.get(name, name) for name in ds["representation"].values[ds["representation_weight"].values > 0]})


def _terms(ds: xr.Dataset) -> tuple[list[float], list[float], float]:
    """The two mean terms, their standard errors, and the bias of the second."""
    names = "mean_sampling_variance", "mean_representation_variance"
    errors = [np.hypot(ds[f"{name}_se"].item(), ds[f"{name}_pair_se"].item()) for name in names]
    return [ds[name].item() for name in names], errors, np.nan_to_num(ds["mean_representation_variance_bias"].item())


def dominant_source(ds: xr.Dataset, settings: Settings) -> str:
    """Which term is the larger, once Monte Carlo bias and error are allowed for."""
    (sampling, representation), errors, bias = _terms(ds)
    gap = representation - bias - sampling
    if np.isnan(sampling):
        return "No pair of subjects was evaluated"
    if n_distinct(ds, settings) < 2:
        return "Representation uncertainty was not assessed"
    if ds.sizes["replicate"] < FEWEST_REPLICATES:
        return "There are too few replicates to say which source dominates"
    if max(sampling, representation) < NEGLIGIBLE:
        return "Both sources of uncertainty are small"
    if not abs(gap) > 2 * sum(errors):
        return "Neither source clearly dominates"
    if gap > 0:
        return "The choice of representation dominates"
    perturbations = {"noise": "Measurement noise", "restarts": "The optimiser"}
    return f"{perturbations.get(settings.protocol.resampling, 'Sampling')} dominates"


def sources(ds: xr.Dataset, settings: Settings) -> str:
    """`dominant_source` with the figures behind it."""
    verdict, (means, errors, bias) = dominant_source(ds, settings), _terms(ds)
    if np.isnan(means[0]):
        return f"{verdict}, so neither source was assessed. Raise n_boot, or use evaluate='all'."
    sampling, representation = (
        f"{mean:.4f}" + (f" ± {error:.4f}" if np.isfinite(error) else "")
        for mean, error in zip(means, errors, strict=True)
    )
    scale = "out of at most 0.25" + ("; ± is a Monte Carlo standard error" if np.isfinite(errors[0]) else "")
    if n_distinct(ds, settings) < 2:
        return (
            f"The mean sampling variance is {sampling} ({scale}). {verdict}, since there is only one distinct "
            "representation."
        )
    pairs = "sampled pairs" if ds["dominant_fraction_pair_se"] > 0 else "pairs"
    return (
        f"{verdict}: the mean sampling variance is {sampling} and the mean representation variance {representation}, "
        f"of which {bias:.4f} is Monte Carlo bias ({scale}). Representation outweighs sampling for "
        f"{percent(ds['dominant_fraction'].item())} of {pairs}."
    )


def _sizes(sizes: Any) -> str:
    return "/".join(map(str, sizes)) if len(sizes) <= 6 else f"{sizes.min()} to {sizes.max()}"


def table_columns(ds: xr.Dataset) -> dict[str, list[str]]:
    """The figures for each representation, as text under their headings."""
    low, median, high = pd.DataFrame(ds["ari"].values.T).quantile([0.1, 0.5, 0.9]).to_numpy()
    columns = {
        "representation": [str(name) for name in ds["representation"].values],
        "sizes": [_sizes(row) for row in ds["cluster_size"].values],
        "ARI (10-90%)": [f"{b:z.2f} ({a:z.2f}, {c:z.2f})" for a, b, c in zip(low, median, high, strict=True)],
        "min Jaccard": [f"{value:.2f}" for value in weakest_jaccard(ds)],
        "ambiguous": [percent(share) for share in ds["ambiguous"].values.mean(axis=1)],
        "sampling": [f"{value:.3f}" for value in ds["sampling_instability"].values],
    }
    if ds.sizes["restart"] > 1:
        columns["restarts"] = [f"{value:.3f}" for value in ds["restart_instability"].values]
    if "recovery" in ds:
        columns["recovery"] = [f"{value:z.2f}" for value in ds["recovery"].values]
    return {**columns, "verdict": verdicts(ds)}


def individuals(ds: xr.Dataset) -> str:
    wording = {
        "flipping": "flipping between representations",
        "nearly empty cluster": "affected by a nearly empty cluster",
    }
    counts = subject_status(ds).value_counts()
    parts = [f"{n:,} {wording.get(str(status), status)}" for status, n in counts.items() if n or status == "stable"]
    tentative = ", on too few replicates to rely on" if ds.sizes["replicate"] < FEWEST_REPLICATES else ""
    return f"Subjects: {listed(parts)}{tentative}."


def twins(settings: Settings) -> Iterator[str]:
    weight = "your weights stand as given" if settings.weights_given else "they share one weight"
    for group in settings.duplicates:
        yield f"{listed(group)} are duplicates, the same to this clusterer: {weight}."
    if settings.near_duplicates:
        couples = "; ".join(listed(couple) for couple in settings.near_duplicates)
        yield f"Near-duplicates, whose agreement says little: {couples}."


def cautions(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    """Whatever should temper the reading of the figures."""
    names, (_, n, k) = ds["representation"].values, ds["label_frequency"].shape
    yield from event_notes(ds)
    if (tiny := names[ds["nearly_empty"].values.any(axis=1)]).size:
        yield (
            f"A cluster is nearly empty in {listed(tiny)}, so high agreement there means little. The data may hold "
            "fewer clusters: see longstab.select_k."
        )
    if not resamples(settings):
        yield "No subjects were resampled, so this says nothing of how the clusters would move in another sample."
    followed = []
    for what, variable in ("number of visits", "visits_association"), ("length of follow-up", "follow_up_association"):
        association = ds[variable].values
        if (high := is_high(association, n, k)).any():
            named = listed(f"{name} ({value:.2f})" for name, value in zip(names[high], association[high], strict=True))
            followed.append(f"the {what} in {named}")
    if followed:
        yield (
            f"Clusters follow {', and '.join(followed)}; these are adjusted R² of ranks. Either dropout is "
            "informative, or the clusters reflect how precisely subjects were measured."
            + ("" if "event_p_value" in ds else " GrowthMixture(event=) models dropout that depends on the class.")
        )
    restart, sampling = ds["restart_instability"].values, ds["sampling_instability"].values
    noisy = names[(restart > sampling / 2) & (restart > NEGLIGIBLE)]
    if noisy.size and settings.protocol.resampling != "restarts" and ds.sizes["replicate"] >= FEWEST_REPLICATES:
        yield f"Restarts alone give over half of the instability in {listed(noisy)}: give the clusterer more starts."
    yield from unfinished(ds)
    if (unevaluated := ds["unevaluated_fraction"].item()) > 0:
        yield f"{percent(unevaluated)} of pairs were never evaluated and are left out of the means. Raise n_boot."


def unfinished(ds: xr.Dataset) -> Iterator[str]:
    """The fits that failed or did not converge."""
    names = ds["representation"].values
    for code, outcome, effect in (2, "failed", " and count as one cluster"), (1, "did not converge", " and are kept"):
        if (which := names[ds["reference_status"].values == code]).size:
            yield f"The reference fit {outcome} for {listed(which)}."
        for variable, noun in ("fit_status", "refit"), ("restart_status", "restart"):
            counts = np.sum(ds[variable].values == code, axis=1)
            if counts.any():
                each = ", ".join(f"{name} {count}" for name, count in zip(names, counts, strict=True) if count)
                yield f"{counts.sum():,} of {counted(ds[variable].size, noun)} {outcome}{effect} ({each})."


def weighting(settings: Settings) -> Iterator[str]:
    if name := settings.schema.weights:
        yield (
            f"Every fit has the survey weights {name}, scaled to mean 1. So a likelihood is a pseudo-likelihood, and "
            "BIC tends to too many classes. Cluster sizes, entropy and agreement count the subjects of the sample."
        )


def data_notes(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    yield from settings.schema.notes
    yield from weighting(settings)
    if settings.covariates:
        yield f"Trajectories are adjusted for {settings.covariates}, and class curves are at the covariates' means."
    if (outliers := ds.indexes["subject"][ds["outlier"].values]).size:
        who = f"{counted(len(outliers), 'outlier')} (id {listed(outliers, 5)})"
        yield f"Kept out of all fitting, and still assigned: {who}."
    yield from _incomplete(ds)
    if n_rows := ds["n_unused_rows"].item():
        yield f"Not used: {counted(n_rows, 'row')} ({by_reason(settings.unused_rows)})."


def _incomplete(ds: xr.Dataset) -> Iterator[str]:
    if (penalised := np.atleast_1d(ds["penalised"].sum("subject"))).any():
        each = zip(np.atleast_1d(ds["representation"]), penalised, strict=True)
        who = listed(f"{n:,} in {name}" for name, n in each if n)
        yield f"Subjects with a penalised fit, for want of visits: {who}."
    if ds.sizes["left_out"]:
        reasons = by_reason(pd.Series(ds["left_out_reason"].values).value_counts())
        yield f"Left out: {counted(ds.sizes['left_out'], 'subject')} ({reasons})."


def by_reason(counts: Any) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in counts.items() if count)
