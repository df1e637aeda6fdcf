"""The model that was fitted, as a paper describes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from longstab.engine.settings import Settings
from longstab.mixture.search import Search
from longstab.representations.basis import POLYNOMIALS
from longstab.results.text import counted, listed, unquoted
from longstab.specs import Record, Spec

_POLYNOMIALS = dict(zip(POLYNOMIALS, ("straight lines", "quadratic curves", "cubic curves"), strict=True))
_COVARIANCES = {
    "shared": "with one covariance for all classes",
    "class": "with a covariance for each class",
    "proportional": "with one covariance for all classes, times a factor for each",
}
_RESIDUALS = {
    "class": "Each class had its own residual variance.",
    "subject": "Each subject had its own residual variance, from one log-normal distribution.",
}
_STRUCTURES = {"VVV": "a full covariance matrix for each class", "EEE": "one full covariance matrix for all classes"}
# The descriptions say these in words.
_SAID = {
    *("center", "normalize", "formula", "df", "n_components", "covariates", "n_starts", "metric", "prior", "random"),
    *("covariance", "residual", "serial", "by_class", "membership", "event", "membership_terms", "families"),
}


def is_growth(settings: Settings) -> bool:
    return settings.clusterer.type == "growth"


def is_group_based(settings: Settings) -> bool:
    return is_growth(settings) and settings.clusterer.options["random"] == "none"


def on_sums(settings: Settings) -> bool:
    """Whether every outcome is normal on some scale, so that the likelihood needs no quadrature."""
    return all(family.from_sums for family in settings.fitted_families)


def shape(settings: Settings, name: str) -> str:
    """What a representation is to the clusterer: a form of the class curves, or else each subject's features."""
    record = settings.representations[name]
    if not is_growth(settings):
        return record.description
    options = record.options
    formula = options.get("formula", "time")
    form = {
        "bspline": f"B-splines of degree {options.get('degree')} with {options.get('df')} coefficients",
        "fpca": f"curves from {counted(options.get('n_components') or 0, 'functional principal component')}",
    }.get(record.type) or _POLYNOMIALS.get(formula, f"curves in {formula}")
    changes = {"center": "level", "normalize": "amplitude"}
    without = listed(word for option, word in changes.items() if options.get(option))
    return f"{form}, without each subject's own {without}" if without else form


def model_name(settings: Settings) -> str:
    if is_growth(settings):
        return "group-based trajectory model" if is_group_based(settings) else "growth mixture"
    return settings.clusterer.description.partition(" (")[0]


def method_phrase(settings: Settings, name: str) -> str:
    """Such as "growth mixture of straight lines"."""
    if settings.clusterer.type == "function":
        return model_name(settings)
    if not is_growth(settings):
        return f"{model_name(settings)} on {shape(settings, name)}"
    joint = ", joint with an event" if settings.clusterer.options.get("event") else ""
    return f"{model_name(settings)} of {shape(settings, name)}{_scale(settings)}{joint}"


def _scale(settings: Settings) -> str:
    return " on the link's scale" if any(record.build().has_link for record in settings.families.values()) else ""


def _shown(value: Any) -> str:
    """An option from its JSON record, as it would be typed."""
    match value:
        case {"type": name, "options": options} | {"class": name, "parameters": options}:
            return f"{name.rpartition('.')[2]}({', '.join(f'{key}={_shown(each)}' for key, each in options.items())})"
        case {"class": name}:
            return str(name)
        case {"dict": items}:
            return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in items) + "}"
        case {"tuple": items} | [*items]:
            return f"[{', '.join(map(_shown, items))}]"
    return str(value)


def own_options(record: Record) -> str:
    """In brackets, the options that no sentence gives, where they are not the defaults."""
    try:
        kind = type(record.build())
    except (LookupError, ValueError):  # It holds an object of the user's own.
        kind = Spec
    defaults = {field.name: field.default for field in fields(kind)}
    said = _SAID if kind.__module__.startswith("longstab.") else ()
    own = {name: value for name, value in record.options.items() if name not in said and value != defaults.get(name)}
    return f" ({', '.join(f'{name}={_shown(value)}' for name, value in own.items())})" if own else ""


def within_classes(settings: Settings, name: str) -> str:
    """How subjects vary around their class's curve."""
    options = settings.clusterer.options
    if not is_growth(settings):
        structure = options.get("covariance", "")
        return f"The mixture had {_STRUCTURES.get(structure, 'the covariance structure')} ({structure})."
    if is_group_based(settings):
        return "There were no random effects, so a class's members shared its curve (latent class growth analysis)."
    random = "line" if options["random"] == "all" and not on_sums(settings) else options["random"]
    effects = {"intercept": "a random intercept", "line": "a random intercept and slope"}
    if settings.representations[name].type == "fpca":
        effects = {"intercept": "a random effect on the first component", "line": "random effects on the first two"}
    elif shape(settings, name) == "straight lines":
        effects["all"] = effects["line"]
    varied = effects.get(random, "random effects on every coefficient")
    return f"Within a class, subjects varied by {varied}, {_COVARIANCES[options['covariance']]}."


def residuals(settings: Settings) -> Iterator[str]:
    options = settings.clusterer.options
    if is_growth(settings) and on_sums(settings):
        yield _RESIDUALS.get(options["residual"], "The residual variance was the same in all classes.")
    if options.get("serial"):
        yield "Beside the independent noise stood a process whose correlation fell exponentially with time."


def covariates(settings: Settings) -> Iterator[str]:
    options = settings.clusterer.options
    if settings.covariates:
        formula = unquoted(settings.covariates)
        yield f"Trajectories were adjusted for {formula}, and class curves are at the covariates' means."
    if options.get("by_class"):
        yield f"The effects of {options['by_class']} differed between classes."
    if options.get("membership"):
        yield f"Class membership followed a multinomial logit in {options['membership']}, fitted with the curves."


def event(settings: Settings) -> Iterator[str]:
    if columns := settings.clusterer.options.get("event"):
        *entry, end, died = columns["tuple"]
        delayed = f", with delayed entry at {entry[0]}" if entry else ""
        yield (
            f"The time to the event ({died}, at {end}{delayed}) had a Weibull distribution in each class, and was "
            "fitted jointly with the trajectories (a joint latent class model)."
        )


def starts(settings: Settings) -> str | None:
    """How hard the fit on all subjects was sought."""
    options, kind = settings.clusterer.options, settings.clusterer.type
    if kind == "kmeans":
        return f"We kept the best of {counted(options['n_starts'], 'start')} by k-means++."
    if kind not in ("growth", "gmm") or settings.k == 1 or "tol" not in options:
        return None
    costly = kind == "growth" and (not (on_sums(settings) or is_group_based(settings)) or bool(options.get("serial")))
    budget = Search(np.zeros(1, int), thorough=True).budget(options["n_starts"], settings.k, costly)
    count = f"up to {budget.most:,} starts"  # A model with many features gets fewer.
    if np.isfinite(budget.finds):
        count += ", until its best optimum had been found repeatedly, or clear classes had withstood further starts"
    return (
        f"The EM algorithm made short runs from {count}. The starts came from k-means with random seeds, and from "
        f"changes to the best fit so far. The best runs went on for up to {options['max_iter']:,} iterations, until "
        f"the mean log-likelihood changed by less than {options['tol'] / 100:g}."
    )


def describe_model(settings: Settings, name: str) -> Iterator[str]:
    """The model behind one partition."""
    record, options = settings.clusterer, settings.clusterer.options
    form = shape(settings, name) + own_options(settings.representations[name])
    if is_growth(settings):
        yield f"We fitted a {model_name(settings)} by maximum likelihood,"
        yield f"with {form}{_scale(settings)} as the class means."
        yield from [within_classes(settings, name), *residuals(settings)]
    elif record.type == "function":
        yield f"Subjects were clustered by the {record.description}, which was given their visits."
    elif record.type != "gmm":
        clusterer = record.description + own_options(record)
        yield f"We reduced each subject to features ({form}), and clustered those by {clusterer}."
    else:
        yield f"We reduced each subject to features ({form}), and fitted a Gaussian mixture to those."
        yield within_classes(settings, name)
        if prior := options.get("prior"):
            subjects = "one subject" if prior == 1 else f"{prior:g} subjects"
            yield f"A prior with the weight of {subjects} kept the covariances from collapsing."
        if options.get("metric", "coefficients") != "coefficients":
            yield f"That structure held in the {options['metric']} metric."
    yield from [*covariates(settings), *event(settings), *filter(None, [starts(settings)])]
