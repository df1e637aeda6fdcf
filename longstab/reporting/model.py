"""The model that was fitted, and how it was refitted, in words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from longstab.engine.settings import Settings
from longstab.mixture.standard_errors import MAX_PARAMETERS
from longstab.reporting.document import Audience
from longstab.representations.basis import POLYNOMIALS
from longstab.results.text import counted, figure, listed, unquoted
from longstab.specs import Record, Spec

_POLYNOMIALS = dict(zip(POLYNOMIALS, ("straight lines", "quadratic curves", "cubic curves"), strict=True))
_FORMS = {"ols": "straight lines", "bspline": "B-splines", "fpca": "functional principal components"}
_RIVALS = {"growth": "a growth mixture", "group_based": "a group-based model", "gmm": "a Gaussian mixture"}
_COVARIANCES = {
    "shared": "with one covariance for all classes",
    "class": "with a covariance for each class",
    "proportional": "with one covariance for all classes, times a factor for each",
}
_NOISES = {"subject": ", with a noise level for each subject", "time": ", with a noise level for each time"}
# The descriptions say these in words.
_SAID = {
    *("center", "normalize", "formula", "df", "n_components", "covariates", "n_starts", "metric", "prior", "random"),
    *("covariance", "residual", "serial", "by_class", "membership", "event", "membership_terms", "families"),
}


def rival_title(name: str) -> str:
    return _RIVALS.get(name, "k-means" if name == "kmeans" else name)


def shape(settings: Settings, name: str) -> str:
    """What a representation is to the clusterer: a form of the class curves, or else each subject's features."""
    record = settings.representations[name]
    if not settings.model.models_visits:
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


def form(settings: Settings, name: str) -> str:
    """The `shape`, with any other options that it takes to repeat it."""
    return shape(settings, name) + own_options(settings.representations[name])


def method_phrase(settings: Settings, name: str) -> str:
    """Such as "growth mixture of straight lines"."""
    model = settings.model
    if settings.sees_no_representation:
        return model.title
    if not model.models_visits:
        return f"{model.title} on each subject's {shape(settings, name)}"
    joint = ", joint with an event" if model.event_columns else ""
    return f"{model.title} of {shape(settings, name)}{_on_link(settings)}{joint}"


def _on_link(settings: Settings) -> str:
    return " on the link's scale" if any(family.has_link for family in settings.fitted_families) else ""


def _outcomes_as(settings: Settings) -> str:
    """Such as "a and b as normal; c as binary"."""
    outcomes: dict[str, list[str]] = {}
    for name in settings.schema.y:
        record = settings.families.get(name)
        outcomes.setdefault(record.description if record else "normal", []).append(name)
    return "; ".join(f"{listed(names)} as {family}" for family, names in outcomes.items())


def families(settings: Settings) -> Iterator[str]:
    """Each outcome's family. Plain normal outcomes need no word."""
    if settings.families or settings.family_reason:
        yield f"The model takes {_outcomes_as(settings)}{_NOISES.get(settings.model.noise_model or '', '')}."


def runners_up(settings: Settings) -> Iterator[str]:
    """The families and options that fitted about as well as those that the data chose."""
    if settings.runners_up:
        yield f"About as good a fit came from: {'; '.join(settings.runners_up)}."


def passed_over(settings: Settings, reported: str) -> Iterator[str]:
    """The forms of the class curves that did not fit. A single fit keeps only their names."""
    names = [name for name in settings.poor_curves if name != reported]
    forms = (shape(settings, name) if name in settings.representations else _FORMS.get(name, name) for name in names)
    if names:
        yield f"Other class curves ({'; '.join(dict.fromkeys(forms))}) did not fit the data, and were passed over."


def choice_of_family(settings: Settings, audience: Audience) -> Iterator[str]:
    """A paragraph with the `families`, and, if the data chose them, why and how to overrule that."""
    sentences = list(families(settings))
    if settings.family_reason:
        sentences.append(f"It was chosen because {settings.family_reason}.")
    if settings.family_reason and not audience.is_public:
        option = audience.typed('family="normal"', "--family normal")
        sentences.append(f"With {option}, the values are taken as they are.")
    if sentences:
        yield " ".join(sentences)


def scales(settings: Settings) -> Iterator[str]:
    """Where parameters are not in the outcome's units."""
    each = dict(zip(settings.schema.y, settings.fitted_families, strict=True))
    if linked := [name for name, family in each.items() if family.has_link]:
        yield f"The parameters of {listed(linked)} are on the link's scale, and class curves in the outcome's units."
    if bounded := [name for name, family in each.items() if family.is_censored]:
        yield f"The parameters of {listed(bounded)} are of the value without its bounds, and class curves with them."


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


def within_classes(settings: Settings, name: str) -> Iterator[str]:
    """How subjects vary around their class's curve, and all else that the clusterer assumes."""
    model = settings.model
    if model.has_random_effects:
        effects = {"intercept": "a random intercept", "line": "a random intercept and slope"}
        if settings.representations[name].type == "fpca":
            effects = {"intercept": "a random effect on the first component", "line": "random effects on the first two"}
        elif shape(settings, name) == "straight lines":
            effects["all"] = effects["line"]
        varied = effects.get(model.random_effects, "random effects on every coefficient")
        yield f"Within a class, subjects varied by {varied}, {_COVARIANCES[str(model.covariance_model)]}."
    elif model.models_visits:
        yield "There were no random effects, so a class's members shared its curve (latent class growth analysis)."
    yield from model.assumptions()


def adjustment(settings: Settings) -> Iterator[str]:
    if settings.covariates:
        formula = unquoted(settings.covariates)
        yield f"Trajectories were adjusted for {formula}, and class curves are shown at the covariates' means."


def _integration(settings: Settings) -> Iterator[str]:
    model = settings.model
    if model.has_random_effects and model.fits_rows:
        yield "The random effects were integrated out by adaptive Gauss-Hermite quadrature."
        if (n := len(settings.schema.y) * (1 if model.random_effects == "intercept" else 2)) > 2:
            yield f"The {n} random effects of the outcomes shared two dimensions, so their covariance is singular."


def describe_model(settings: Settings, name: str) -> Iterator[str]:
    """The model behind one partition, for a paper."""
    model, record = settings.model, settings.clusterer
    assumptions = list(within_classes(settings, name))
    if model.models_visits:
        curves = form(settings, name) + _on_link(settings)
        yield f"We fitted a {model.title} by maximum likelihood, with {curves} as the class curves."
    elif settings.sees_no_representation:
        yield f"Subjects were clustered by the {record.description}, which was given their visits."
    else:
        clusterer = f"a {model.title}" if assumptions else record.description + own_options(record)
        yield f"We reduced each subject to features ({form(settings, name)}), and clustered those by {clusterer}."
    if settings.families or model.models_visits:
        yield f"We modelled {_outcomes_as(settings)}."
    yield from assumptions
    yield from adjustment(settings)
    if reasons := [reason for reason in (settings.family_reason, settings.reason) if reason]:
        yield f"This model was chosen from the data, because {', and because '.join(reasons)}."
    yield from passed_over(settings, name)
    yield from _integration(settings)
    yield from model.search_description(settings.k)


def standard_errors(fit: xr.Dataset, settings: Settings) -> Iterator[str]:
    """Where one representation's standard errors come from, if it has any."""
    schema = settings.schema
    groups, strata = schema.groups, schema.strata
    if "error_freedom" in fit:
        df = fit["error_freedom"].item()
    elif fit["n_parameters"] <= MAX_PARAMETERS:  # A run computes them when they are asked for.
        n_units = np.unique(fit["group"]).size if groups else fit.sizes["subject"]
        df = n_units - 1 if groups or strata or schema.weights else np.inf
    else:
        return
    given = "and are conditional on the model and the number of classes"
    if np.isinf(df):
        is_t = any(family.has_t_noise for family in settings.fitted_families)
        or_scores = " (or from the outer product of the scores, where no smooth rule is exact)" if is_t else ""
        yield f"Standard errors come from the observed information{or_scores}, {given}."
    elif not np.isnan(df):
        units = f"groups ({groups})" if groups else "subjects"
        units = f"{units} within strata ({strata})" if strata else f"{int(df) + 1:,} {units}"
        yield f"Standard errors come from a sandwich over {units}, with t intervals, {given}."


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
        sds = listed(map(figure, protocol.noise))
        phrase += f" with added measurement noise (SD {sds})"
    ways = {"all": "", "out_of_bag": ", evaluated on the subjects not drawn", "in_bag": ", evaluated on those drawn"}
    return phrase + ways[protocol.evaluate]


def resamples(settings: Settings) -> bool:
    return settings.protocol.resampling not in ("noise", "restarts")
