"""The Guidelines for Reporting on Latent Trajectory Studies (van de Schoot and others, 2017), answered from results.

The numbers are theirs, and the wording is ours.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longstab.engine.settings import Settings
from longstab.reporting.paper.model_tables import k_table
from longstab.results import models, reporting, summary, with_subjects
from longstab.results.courses import courses, describe_clusters
from longstab.results.names import in_prose
from longstab.results.partition import Reported, each_clusterer, reported
from longstab.results.reporting import Evidence
from longstab.results.rivals import beside_all, compared
from longstab.results.text import Text, counted, figure, listed, percent
from longstab.results.verdicts import is_given
from longstab.statistics.diagnostics import relative_entropy

ANSWERED, YOURS, MISSING, NOT_APPLICABLE = "answered", "yours to write", "missing", "does not apply"
MOST_WAVES = 6
QUESTIONS = {
    "1": "Scale of time",
    "2": "Timing of each wave",
    "3a": "Why values are missing",
    "3b": "What goes with dropping out",
    "3c": "Handling of missing values",
    "4": "Distribution of the outcome",
    "5": "Software",
    "6a": "Other models of variation within a class",
    "6b": "Other variance structures across classes",
    "7": "Other forms of the curves",
    "8": "Covariates, in enough detail to repeat the analysis",
    "9": "Random starts and iterations",
    "10": "Criteria for the number of classes",
    "11": "Models fitted, from one class up",
    "12": "Class sizes in each model",
    "13": "Entropy",
    "14a": "Figure of the final model's curves",
    "14b": "Figures of every model's curves",
    "14c": "Figure of each class's subjects around its curve",
    "15": "The final classes in numbers",
    "16": "Code",
}
# These describe the method that made the partition.
_OF_THE_METHOD = "3c", "5", "6a", "6b", "7", "8", "9", "10", "11", "12", "13", "14b"
_SELECT = "Run longstab.select_k, and pass its result as select_k=."

Answer = tuple[str, Iterable[str]]


class Item(NamedTuple):
    number: str
    question: str
    status: str
    answer: str


def grolts(ds: xr.Dataset, evidence: Evidence) -> list[Item]:
    """The 21 items, for the recommended partition of a result of `stability` or `fit`. None holds a subject's id."""
    own = reported(with_subjects(ds))
    answers = _data(own) | _specification(own, evidence) | _selection(own, evidence) | _solution(own)
    if is_given(own.whole):
        answers |= dict.fromkeys(_OF_THE_METHOD, (YOURS, ["Answer this for the program that made your labels."]))
    return [Item(number, each, answers[number][0], " ".join(answers[number][1])) for number, each in QUESTIONS.items()]


def grolts_text(items: list[Item]) -> Text:
    lines = ["GRoLTS checklist (van de Schoot and others, 2017)", ""]
    for item in items:
        lines.append(f"{item.number + '.':5}{item.question} [{item.status}]")
        lines.append(
            textwrap.fill(item.answer, 110, initial_indent=" " * 5, subsequent_indent=" " * 5, break_on_hyphens=False)
        )
    counts = pd.Series([item.status for item in items]).value_counts()
    tally = "; ".join(f"{status}: {count}" for status, count in counts.items())
    return Text("\n".join([*lines, "", f"Of {len(items)} items, {tally}. Answered means reported, not passed."]))


def _data(own: Reported) -> dict[str, Answer]:
    fit, settings = own.fit, own.settings
    visits = pd.DataFrame({name: fit[f"observed_{name}"].values for name in ("subject", "outcome", "time", "value")})
    occasions = visits[["subject", "time"]].drop_duplicates().sort_values(["subject", "time"])
    times, schema = occasions["time"], settings.schema
    steps = f" The steps are {listed(schema.time_categories)}." if schema.time_categories else ""
    first, last = figure(times.min(), 6), figure(times.max(), 6)
    scale = f"Each visit has its own value of {schema.time_label}, from {first} to {last}.{steps}"
    n_times, n = times.nunique(), fit.sizes["subject"]
    complete = len(visits) == n * n_times * fit.sizes["outcome"]
    answers: dict[str, Answer] = {
        "1": (ANSWERED, [scale, *schema.notes]),
        "2": (ANSWERED, _waves(occasions)),
        "4": (ANSWERED, [*_distributions(visits, schema.y), *summary.families(settings)]),
    }
    aside = list(summary.set_aside(fit, settings, ids=False))
    if complete and not fit.sizes["left_out"]:
        none: Answer = NOT_APPLICABLE, ["Every subject has a value at every time."]
        return answers | {"3a": none, "3b": none, "3c": (ANSWERED, [*none[1], *aside])}
    low, median, high = occasions.groupby("subject").size().quantile([0, 0.5, 1])
    how = "The likelihood used" if models.is_growth(settings) else "Each subject's features came from"
    span = f"{low:g} to {high:g} visits (median {median:g})" if low < high else f"{counted(int(low), 'visit')} each"
    used = f"Subjects had {span}. {how} all that were observed."
    return answers | {
        "3a": (YOURS, [_assumption(own), "Say why visits were missed, and whether that is plausible."]),
        "3b": (YOURS, [_follow_up(fit), "Name the variables that go with leaving early."]),
        "3c": (ANSWERED, [used, "No value was imputed.", *aside]),
    }


def _waves(occasions: pd.DataFrame) -> Iterable[str]:
    counts = occasions["time"].value_counts().sort_index()
    if counts.median() >= 0.25 * occasions["subject"].nunique():
        times = listed((figure(time, 5) for time in counts.index), most=2 * MOST_WAVES)
        return [f"The waves are at {times}. As recorded, time does not vary within a wave."]
    waves = occasions["time"].groupby(occasions.groupby("subject").cumcount()).agg(["mean", "std", "size"]).fillna(0)
    each = [
        f"visit {number} at {figure(mean, 4)} (SD {figure(sd)}, n = {size:,.0f})"
        for number, (mean, sd, size) in enumerate(waves.to_numpy(), 1)
    ]
    return [f"Times vary between subjects, and were used as they are. On average: {listed(each, MOST_WAVES)}."]


def _distributions(visits: pd.DataFrame, names: tuple[str, ...]) -> Iterable[str]:
    for outcome, name in enumerate(names):
        values = visits["value"][visits["outcome"] == outcome]
        if values.nunique() <= MOST_WAVES:
            shares = values.value_counts(normalize=True).sort_index()
            each = (f"{value:g} in {percent(share)}" for value, share in zip(shares.index, shares, strict=True))
            yield f"{name} is {listed(each)} of visits."
        else:
            low, median, high = values.quantile([0.25, 0.5, 0.75])
            yield (
                f"Over all visits, {name} has mean {figure(values.mean(), 4)}, SD {figure(values.std())}, "
                f"median {figure(median, 4)}, quartiles {figure(low, 4)} and {figure(high, 4)}, "
                f"and skewness {values.agg('skew'):z.2f}."
            )


def _assumption(own: Reported) -> str:
    if own.settings.clusterer.options.get("event"):
        return "The model lets the event depend on the class, and takes all else as missing at random."
    if models.is_growth(own.settings):
        return "The model takes values as missing at random: dropout may depend on earlier values, not on unseen ones."
    return "The method takes values as missing completely at random."


def _follow_up(fit: xr.Dataset) -> str:
    medians = pd.Series(fit["follow_up"].values).groupby(fit["labels"].values).median()
    names = in_prose(fit)
    each = listed(f"{figure(medians[c])} in {names[c]}" for c in medians.index)
    return f"The median time from the first visit to the last is {each}."


def _specification(own: Reported, evidence: Evidence) -> dict[str, Answer]:
    settings, name = own.settings, own.partition.representation
    is_mixture = settings.clusterer.type in ("growth", "gmm")
    within = (
        models.within_classes(settings, name) if is_mixture else f"The clusterer was {settings.clusterer.description}."
    )
    siblings = [each for other, _, each in each_clusterer(own.whole) if other != own.partition.clusterer]
    tried = [f"We also ran {each.clusterer.description} on the same replicates." for each in siblings]
    tried += compared(own.fit)
    variances = [within, *models.residuals(settings)]
    shapes = dict.fromkeys(models.shape(settings, each) for each in (name, *settings.representations))
    covariates = [*models.covariates(settings), *reporting.outside(evidence)]
    return {
        "5": (ANSWERED, [reporting.software(settings)]),
        "6a": (ANSWERED, [within, *tried])
        if tried
        else (MISSING, [within, f"Compare others with longstab.stability(..., clusterer={beside_all(settings)})."]),
        "6b": _structures(own, variances, siblings) if is_mixture else (NOT_APPLICABLE, ["The method has none."]),
        "7": (ANSWERED, [f"We fitted {listed(shapes)}, and report the first.", *_agreement(own)])
        if len(shapes) > 1
        else (MISSING, [f"Only one form was fitted, {listed(shapes)}. Add representations= to longstab.stability."]),
        "8": (ANSWERED, covariates) if covariates else (NOT_APPLICABLE, ["No covariates were used."]),
        "9": (ANSWERED, [found]) if (found := models.starts(settings)) else _no_starts(settings.k),
    }


def _no_starts(k: int) -> Answer:
    return (YOURS, ["Say how your clusterer was started."]) if k > 1 else (NOT_APPLICABLE, ["There is one class."])


def _structures(own: Reported, variances: list[str], siblings: list[Settings]) -> Answer:
    def structure(settings: Settings) -> tuple[object, ...]:
        return tuple(settings.clusterer.options.get(name) for name in ("covariance", "residual"))

    ours = own.settings
    others = [
        each for each in siblings if each.clusterer.type == ours.clusterer.type and structure(each) != structure(ours)
    ]
    if others:
        return ANSWERED, [*variances, f"We also ran {listed(each.clusterer.description for each in others)}."]
    if "covariance structures" in (ours.reason or ""):
        return ANSWERED, [*variances, str(summary.choice(ours))]
    if models.is_growth(ours) and not models.on_sums(ours):
        return YOURS, [*variances, "Say that with this family, longstab fits no other variance structure."]
    has = {"covariance=": not models.is_group_based(ours), "residual=": models.is_growth(ours)}
    options = " or ".join(filter(has.get, has))
    return YOURS, [*variances, f"Say why, or give clusterer= a list with other values of {options}."]


def _agreement(own: Reported) -> Iterable[str]:
    name = own.partition.representation
    others = own.member["between_ari"].sel(representation_i=name).drop_sel(representation_j=name)
    yield f"The lowest ARI of another's partition with it is {others.min().item():z.2f}."


def _selection(own: Reported, evidence: Evidence) -> dict[str, Answer]:
    if "select_k" not in evidence:
        return dict.fromkeys(("10", "11", "12", "14b"), (MISSING, [f"Only k = {own.settings.k} was fitted.", _SELECT]))
    selection = evidence["select_k"]
    sizes = k_table(selection, _among(own, selection)).set_index("k")["sizes"]
    fitted = f"{counted(len(sizes), 'value')} of k, from one class up to {sizes.index.max()}"
    return {
        "10": (ANSWERED, [*reporting.choice_of_k(own, selection), 'The figures are in table("k").']),
        "11": (ANSWERED, [f"We fitted {fitted}, in {counted(selection.sizes['representation'], 'representation')}."]),
        "12": (ANSWERED, ["; ".join(f"k = {k}: {each}" for k, each in sizes.items()) + "."]),
        "14b": (ANSWERED, ["plot_classes() on the result of select_k draws them."])
        if "class_curve" in selection
        else (MISSING, ["This result of select_k keeps no curves.", _SELECT]),
    }


def _among(own: Reported, selection: xr.Dataset) -> str | None:
    return own.partition.representation if own.partition.representation in selection["representation"].values else None


def _solution(own: Reported) -> dict[str, Answer]:
    fit, settings = own.fit, own.settings
    entropy = relative_entropy(fit["model_posterior"].values[~fit["outlier"].values])
    sizes = zip(in_prose(fit), fit["cluster_size"].values, strict=True)
    each = (f"{counted(size, 'subject')} in {name}" for name, size in sizes)
    numbers = [
        f"The partition has {listed(each, most=100)}.",
        *describe_clusters(fit, settings, courses(fit, settings)),
        "curves() has the groups' means." if is_given(fit) else 'table("parameters") has the estimates.',
    ]
    return {
        "13": (NOT_APPLICABLE, ["There are no posterior probabilities of several classes."])
        if np.isnan(entropy)
        else (ANSWERED, [f'The relative entropy is {entropy:.2f}. table("classification") has the mean posteriors.']),
        "14a": (ANSWERED, ["plot_classes() draws it."]),
        "14c": (ANSWERED, ["plot_trajectories() draws it."]),
        "15": (ANSWERED, numbers),
        "16": (YOURS, [f"Publish your script. It needs the seed, rng={settings.rng}, and the versions in item 5."]),
    }
