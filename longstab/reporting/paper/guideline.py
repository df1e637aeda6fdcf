"""The Guidelines for Reporting on Latent Trajectory Studies (van de Schoot and others, 2017), answered from results.

The numbers are theirs, and the wording is ours.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from longstab.clustering import Mixture
from longstab.defaults import as_clusterer
from longstab.engine.settings import Settings
from longstab.reporting import curves, methods, model, sample
from longstab.reporting.advice import with_rivals
from longstab.reporting.document import Audience
from longstab.reporting.findings import Findings
from longstab.reporting.paper.model_tables import k_table
from longstab.reporting.paper.outside_tables import FEWEST_PUBLISHED
from longstab.results.partition import each_clusterer
from longstab.results.text import Text, counted, figure, listed, percent, sizes_of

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

Answer = tuple[str, Iterable[str]]


class Item(NamedTuple):
    number: str
    question: str
    status: str
    answer: str


def grolts(found: Findings, audience: Audience) -> list[Item]:
    """The 21 items, for a result that has its data. None holds a subject's id."""
    answers = _data(found) | _specification(found, audience) | _selection(found, audience) | _solution(found, audience)
    if found.is_given:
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


def _data(found: Findings) -> dict[str, Answer]:
    fit, settings = found.reported.fit, found.settings
    visits = pd.DataFrame({name: fit[f"observed_{name}"].values for name in ("subject", "outcome", "time", "value")})
    occasions = visits[["subject", "time"]].drop_duplicates().sort_values(["subject", "time"])
    times, schema = occasions["time"], settings.schema
    steps = f" The steps are {listed(schema.time_categories)}." if schema.time_categories else ""
    first, last = (_extreme(time, times) for time in (times.min(), times.max()))
    scale = f"Each visit has its own value of {schema.time_label}, from {first} to {last}.{steps}"
    n_times, n = times.nunique(), fit.sizes["subject"]
    complete = len(visits) == n * n_times * fit.sizes["outcome"]
    answers: dict[str, Answer] = {
        "1": (ANSWERED, [scale, *schema.notes]),
        "2": (ANSWERED, _waves(occasions)),
        "4": (ANSWERED, [*_distributions(visits, schema.y), *model.families(settings)]),
    }
    aside = list(sample.exclusions(found.omitted))
    if complete and not fit.sizes["left_out"]:
        none: Answer = NOT_APPLICABLE, ["Every subject has a value at every time."]
        return answers | {"3a": none, "3b": none, "3c": (ANSWERED, [*none[1], *aside])}
    low, median, high = occasions.groupby("subject").size().quantile([0, 0.5, 1])
    how = "The likelihood used" if settings.model.models_visits else "Each subject's features came from"
    span = f"{low:g} to {high:g} visits (median {median:g})" if low < high else f"{counted(int(low), 'visit')} each"
    used = f"Subjects had {span}. {how} all that were observed."
    return answers | {
        "3a": (YOURS, [_assumption(settings), "Say why visits were missed, and whether that is plausible."]),
        "3b": (YOURS, [_follow_up(found), "Name the variables that go with leaving early."]),
        "3c": (ANSWERED, [used, "No value was imputed.", *aside]),
    }


def _extreme(time: float, times: pd.Series) -> str:
    """Only roughly if few subjects share it, since it may be someone's age."""
    if (times == time).sum() >= FEWEST_PUBLISHED:
        return figure(time, 6)
    step = 10 ** np.floor(np.log10(np.ptp(times) or 1) - 1)
    return f"about {figure(round(time / step) * step, 6)}"


def _waves(occasions: pd.DataFrame) -> Iterable[str]:
    counts = occasions["time"].value_counts().sort_index()
    if counts.median() >= 0.25 * occasions["subject"].nunique():
        shared = counts.index[counts >= min(FEWEST_PUBLISHED, counts.max())]
        times = listed((figure(time, 5) for time in shared), most=2 * MOST_WAVES)
        return [f"The waves are at {times}. As recorded, time does not vary within a wave."]
    waves = occasions["time"].groupby(occasions.groupby("subject").cumcount()).agg(["mean", "std", "size"]).fillna(0)
    each = [
        f"visit {number} at {figure(mean, 4)} (SD {figure(sd)}, n = {size:,.0f})"
        for number, (mean, sd, size) in enumerate(waves.to_numpy(), 1)
        if size >= min(FEWEST_PUBLISHED, waves["size"].max())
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


def _assumption(settings: Settings) -> str:
    if settings.model.event_columns:
        return "The model lets the event depend on the class, and takes all else as missing at random."
    if settings.model.models_visits:
        return "The model takes values as missing at random: dropout may depend on earlier values, not on unseen ones."
    return "The method takes values as missing completely at random."


def _follow_up(found: Findings) -> str:
    fit = found.reported.fit
    medians = pd.Series(fit["follow_up"].values).groupby(fit["labels"].values).median()
    each = listed(f"{figure(medians[c])} in {found.clusters.in_prose[c]}" for c in medians.index)
    return f"The median time from the first visit to the last is {each}."


def _specification(found: Findings, audience: Audience) -> dict[str, Answer]:
    settings, own = found.settings, found.reported
    assumptions = list(model.within_classes(settings, found.representation))
    siblings = [each for other, _, each in each_clusterer(own.whole) if other != own.partition.clusterer]
    answers: dict[str, Answer] = {
        "5": (ANSWERED, [methods.software(found)]),
        "6a": _other_variation(found, assumptions[:1], siblings, audience),
        "6b": _other_structures(settings, assumptions, siblings) if assumptions else (NOT_APPLICABLE, ["It has none."]),
        "7": _other_forms(found, audience),
        "8": _covariates(found),
        "9": (YOURS, ["Say how your clusterer was started."]),
    }
    if settings.k == 1:
        answers["9"] = NOT_APPLICABLE, ["There is one class."]
    elif search := list(settings.model.search_description(settings.k)):
        answers["9"] = ANSWERED, search
    return answers


def _other_variation(found: Findings, within: list[str], siblings: list[Settings], audience: Audience) -> Answer:
    within = within or [f"The clusterer was {found.settings.clusterer.description}."]
    tried = [f"We also ran {each.clusterer.description} on the same replicates." for each in siblings]
    tried += [
        f"Fitted once, {model.rival_title(rival.name)} gave clusters of {sizes_of(rival.sizes)} and moved "
        f"{percent(rival.share_moved)} of the subjects."
        for rival in found.rivals
    ]
    # k-means has no model of the variation within a class, so a comparison with it alone answers nothing.
    others = [*(each.model for each in siblings), *(as_clusterer(rival.name) for rival in found.rivals)]
    if any(isinstance(each, Mixture) for each in others):
        return ANSWERED, [*within, *tried]
    option = with_rivals(found.settings, audience)
    call = audience.typed(f"longstab.stability(..., {option})", f"longstab run {option}")
    return MISSING, [*within, *tried, f"Compare others with {call}."]


def _other_structures(ours: Settings, assumptions: list[str], siblings: list[Settings]) -> Answer:
    def structure(settings: Settings) -> tuple[str | None, str | None]:
        return settings.model.covariance_model, settings.model.noise_model

    others = [each for each in siblings if each.model.title == ours.model.title and structure(each) != structure(ours)]
    if others:
        return ANSWERED, [*assumptions, f"We also ran {listed(each.clusterer.description for each in others)}."]
    if ours.model.fits_rows:
        return YOURS, [*assumptions, "Say that with this family, longstab fits no other variance structure."]
    why = [f"The model was chosen because {ours.reason}."] if ours.reason else []
    options = " or ".join(name for name, has in zip(("covariance=", "residual="), structure(ours), strict=True) if has)
    return YOURS, [*assumptions, *why, f"Say why, or give clusterer= a list with other values of {options}."]


def _other_forms(found: Findings, audience: Audience) -> Answer:
    settings, name = found.settings, found.representation
    forms = dict.fromkeys(model.shape(settings, each) for each in (name, *settings.representations))
    if len(forms) < 2 and (passed_over := list(model.passed_over(settings, name))):
        return ANSWERED, [f"We report {listed(forms)}.", *passed_over]
    if len(forms) < 2:
        how = audience.typed("Add representations= to longstab.stability", "Add --representations to longstab run")
        return MISSING, [f"Only one form was fitted, {listed(forms)}. {how}."]
    agreement = found.reported.member["between_ari"].sel(representation_i=name).drop_sel(representation_j=name)
    return ANSWERED, [
        f"We fitted {listed(forms)}, and report the first.",
        f"The lowest ARI of another's partition with it is {agreement.min().item():z.2f}.",
    ]


def _covariates(found: Findings) -> Answer:
    clusterer = found.settings.model
    formulas = {
        "With effects that differed between classes": clusterer.by_class_formula,
        "For class membership": clusterer.membership_formula,
        "For the hazard": clusterer.hazard_formula,
    }
    said = [*model.adjustment(found.settings), *(f"{role}: {each}." for role, each in formulas.items() if each)]
    said += methods.outside(found.evidence)
    return (ANSWERED, said) if said else (NOT_APPLICABLE, ["No covariates were used."])


def _selection(found: Findings, audience: Audience) -> dict[str, Answer]:
    select = audience.typed("Run longstab.select_k, and pass its result as select_k=.", "Use longstab run --select-k.")
    if "select_k" not in found.evidence:
        return dict.fromkeys(("10", "11", "12", "14b"), (MISSING, [f"Only k = {found.settings.k} was fitted.", select]))
    selection = found.evidence["select_k"]
    shown = found.representation if found.representation in selection["representation"].values else None
    sizes = k_table(selection, shown).set_index("k")["sizes"].dropna()  # The continuum has none.
    fitted = f"{counted(len(sizes), 'value')} of k, from {sizes.index.min()} to {sizes.index.max()}"
    return {
        "10": (ANSWERED, [*methods.choice_of_k(found), "The table of fit by k has the figures."])
        if found.preferred_k
        else (MISSING, ["No criterion was computed.", select]),
        "11": (ANSWERED, [f"We fitted {fitted}, in {counted(selection['representation'].size, 'representation')}."]),
        "12": (ANSWERED, ["; ".join(f"k = {k}: {each}" for k, each in sizes.items()) + "."]),
        "14b": _figure("The classes at each k", "plot_classes() on the result of select_k", audience)
        if "class_curve" in selection
        else (MISSING, ["This result of select_k keeps no curves.", select]),
    }


def _figure(title: str, call: str, audience: Audience) -> Answer:
    in_report = audience.has_tables or audience.shell
    return ANSWERED, [f'See the figure "{title}" in the report.' if in_report else f"{call} draws it."]


def _individuals(found: Findings, audience: Audience) -> Answer:
    settings = found.settings
    families = zip(settings.schema.y, settings.fitted_families, strict=True)
    if binary := [name for name, family in families if family.is_binary]:
        return YOURS, [
            f"For {listed(binary)}, the figure of trajectories shows each class's observed proportions, and no "
            "individuals. Add a figure of them, or say why there is none."
        ]
    if not audience.ids:
        return YOURS, ["This page shows no individual trajectories. Add the figure where they may be published."]
    return _figure("Individual trajectories", "plot_trajectories()", audience)


def _solution(found: Findings, audience: Audience) -> dict[str, Answer]:
    sizes = zip(found.clusters.in_prose, found.clusters.sizes, strict=True)
    each = (f"{counted(size, 'subject')} in {name}" for name, size in sizes)
    numbers = [
        f"The partition has {listed(each, most=100)}.",
        *(curves.describe_outcome(found, outcome) for outcome in found.curves),
        "curves() has the groups' means." if found.is_given else "The table of parameters has the estimates.",
    ]
    entropy = found.likelihood.entropy if found.likelihood else np.nan
    return {
        "13": (NOT_APPLICABLE, ["There are no posterior probabilities of several classes."])
        if np.isnan(entropy)
        else (ANSWERED, [f"The relative entropy is {entropy:.2f}. The classification table has the mean posteriors."]),
        "14a": _figure("Class curves", "plot_classes()", audience),
        "14c": _individuals(found, audience),
        "15": (ANSWERED, numbers),
        "16": (YOURS, [f"Publish your script. It needs the seed, {found.settings.rng}, and the versions in item 5."]),
    }
