"""From a command's arguments to the data and the options of an analysis."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import longstab
from longstab.cli import files, syntax
from longstab.cli.arguments import READING
from longstab.cli.derived import given_for, parameters
from longstab.cli.files import given
from longstab.clustering import Clusterer, Function
from longstab.defaults.clusterer import SHORT, suited
from longstab.representations.covariates import covariate_columns
from longstab.representations.names import DEFAULT, as_representations


class Request(NamedTuple):
    """What was asked for. Options about reading have been applied to the data."""

    frame: pd.DataFrame
    options: dict[str, Any]
    unselected: pd.DataFrame  # With the rows that --where leaves out, which may hold a subject's baseline.


def _family(pairs: list[tuple[str, str]]) -> str | dict[str, str]:
    """One name for all outcomes, or one for each outcome that is named."""
    by_outcome = dict(pairs)
    if len(by_outcome) < len(pairs) or ("" in by_outcome and len(pairs) > 1):
        raise ValueError("--family takes one name, or OUTCOME=NAME once for each outcome, as in visits=poisson pain=t.")
    return by_outcome.get("", by_outcome)


def _with_option(clusterers: dict[str, Any], name: str, value: object) -> dict[str, Any]:
    """An option goes to each clusterer that can take it. Having no random effects is what makes a model group-based."""
    changed, refusals = {}, []
    for key, each in clusterers.items():
        spec = SHORT.get(each) if isinstance(each, str) else each
        if spec and name in {field.name for field in fields(spec)} and (key, name) != ("group_based", "random"):
            try:
                changed[key] = replace(spec, **{name: value})
            except ValueError as error:
                refusals.append(error)
    if not changed:
        flag = name.replace("_", "-")
        raise refusals[0] if refusals else ValueError(f"--{flag} needs --clusterer growth, not {' '.join(clusterers)}.")
    return clusterers | changed


def _clusterers(names: list[str], model: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """By name, with the `model`'s options."""
    specs = as_representations(options.get("representations", options.get("representation", DEFAULT))).values()
    everything = suited(specs, needs_model="exposure" in options and options.get("family", "auto") == "auto")
    meant = {"all": everything, "auto": ["growth" if model else "auto"]}
    names = [each for name in names for each in meant.get(name, [name])]
    clusterers: dict[str, Any] = {}
    for name in dict.fromkeys(names):
        if syntax.is_r_file(name):
            path = syntax.path(name)
            label = path.stem if path.stem not in {*names, *clusterers} else name
            clusterers[label] = Function(longstab.r.Function(path.read_text("utf-8-sig")), label=label)
        else:
            clusterers[name] = name
    for name, value in model.items():
        clusterers = _with_option(clusterers, name, value)
    return clusterers


def _flat(lists: list[list[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))


def _columns(args: Namespace, options: dict[str, Any], clusterers: list[object]) -> list[str]:
    """Those that the options name, beside id, time and y. A wrong name then shows before any work."""
    kinds, outside = parameters(longstab.stability), given_for(args, "external")
    columns = [value for name, value in options.items() if kinds.get(name) == "Labels" and isinstance(value, str)]
    columns += [*given(args, "exposure", "external").values(), *filter(None, [outside.get("event")])]
    columns += [options["trials"]] if isinstance(options.get("trials"), str) else []
    columns += getattr(args, "baseline", None) or []
    formulas = [options.get("covariates"), getattr(args, "predictors", None), outside.get("covariates")]
    formulas += [each.by_class_formula for each in clusterers if isinstance(each, Clusterer)]
    columns += [name for formula in formulas for name in covariate_columns(formula, options.get("time"))]
    return columns + [name for each in clusterers if isinstance(each, Clusterer) for name in each.traits]


def request(args: Namespace) -> Request:
    """Read FILE, and gather the options of `longstab.fit` or `longstab.stability`."""
    kinds = parameters(longstab.fit if args.command == "fit" else longstab.stability)
    named = files.columns(args)
    options = given(args, *(name for name in kinds if name not in (*READING, "k"))) | named
    for name in options.keys() & {"representation", "representations"}:
        options[name] = _flat(options[name])
    for name, value in options.items():
        if kinds[name] == "Numbers" and len(value) == 1:
            options[name] = value[0]
    if "family" in options:
        options["family"] = _family(args.family)
    if "labels" in options and (syntax.path(args.labels).is_file() or Path(args.labels).suffix.lower() == ".csv"):
        options["labels"] = syntax.path(args.labels)
    if "progress" in kinds and args.quiet:
        options["progress"] = False
    clusterers: dict[str, Any] = {}
    if (model := given_for(args, "model")) or "clusterer" in options:
        clusterers = _clusterers(_flat(args.clusterer or [["auto"]]), model, options)
        options["clusterer"] = clusterers if len(clusterers) > 1 else next(iter(clusterers.values()))
    frame = files.read(args, named, _columns(args, options, list(clusterers.values())))
    return Request(files.selected(args, frame), options, frame)
