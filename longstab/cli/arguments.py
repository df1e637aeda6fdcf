"""The groups of options that commands share. A destination is the name in Python, and None means "not given"."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, _ActionsContainer
from collections.abc import Callable, Collection

import longstab
from longstab.cli import syntax
from longstab.cli.derived import SEVERAL, ParameterDoc, Settings, add_options, entries, parameters

EVIDENCE = "select_k", "controls", "predictors", "external", "replicate"
READING = "names", "sheet", "sep", "decimal", "dayfirst", "na_values", "encoding"
# Options of an analysis that are typed otherwise, or that only a program can give.
APART = "id", "time", "y", "k", "na_values", "rng", "progress", "draws", "screen_outliers"


def add_file(parser: ArgumentParser, first: bool) -> None:
    kinds = "a CSV, Excel, Parquet, Stata, SPSS, SAS or R file"
    parser.add_argument("file", metavar="FILE", type=syntax.path, help=kinds)
    add = parser.add_argument_group("columns" if first else "columns, if named otherwise than in the fit").add_argument
    add("--id", metavar="COLUMN", help="what identifies a subject; in a wide file, by default its row", **SEVERAL)
    add("--time", metavar="COLUMN", help="numbers or dates; in a wide file, a number or column for each --y", **SEVERAL)
    add("--y", metavar="COLUMN", help="the outcome, or several, or a run such as 1960:2016", **SEVERAL)
    add = parser.add_argument_group("reading the file").add_argument
    add("--names", metavar="NAME", help="the name of every column, if FILE has no header", **SEVERAL)
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--sep", metavar="CHAR", help="the separator, such as ';' or tab")
    add("--decimal", metavar="CHAR", choices=[".", ","], help="the decimal mark, '.' or ','")
    add("--dayfirst", action=BooleanOptionalAction, help="whether 01/02/2024 is 1 February")
    codes = "codes for a missing value, such as -99; alone, it says that every value is real"
    add("--na-values", metavar="TEXT", nargs="*", action="extend", help=codes)
    add("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")
    if first:
        add("--time-order", metavar="VISIT", help="the order of named visits, such as baseline week1 final", **SEVERAL)
    add("--subject-data", metavar="FILE", type=syntax.path, help="more columns, with a row for each id")
    new = "new columns, such as 'end = futime / 365.25' 'died = status == 2'"
    add("--define", metavar="NAME=VALUE", type=syntax.definition, help=new, **SEVERAL)
    add("--where", metavar="CONDITION", help="use only these rows, such as 'years <= 2'")


def add_seed(group: _ActionsContainer) -> None:
    purpose = "the random seed (default: 0)"
    group.add_argument("--seed", "--rng", dest="rng", metavar="S", type=syntax.whole(0), default=0, help=purpose)


def _special(several: bool) -> dict[str, Settings]:
    """Where a shell's way to say it is not Python's."""
    from longstab.defaults import clusterer
    from longstab.families import FAMILIES
    from longstab.representations import names

    families, clusterers = ["auto", *FAMILIES], ["auto", *clusterer.SHORT, *["all"] * several]
    representation = {"metavar": "NAME", "type": syntax.names(names.SHORT, syntax.is_formula), **SEVERAL}
    known = f"{', '.join(names.SHORT)}, or a formula such as 'cr(time, df=4)'"
    return {
        "representations": representation | {"help": f"some of {known} (default: {' '.join(names.DEFAULT)})"},
        "representation": representation | {"nargs": 1, "help": f"one of {known} (default: ols)"},
        "clusterer": SEVERAL
        | {
            "metavar": "NAME",
            "type": syntax.names(clusterers, syntax.is_r_file),
            "help": f"{'some' if several else 'one'} of {', '.join(clusterers)}, or a function in a .R file "
            "(default: auto)",
        },
        "family": SEVERAL
        | {
            "metavar": "NAME",
            "type": syntax.family(families),
            "help": f"one of {', '.join(families)}, or OUTCOME=NAME for each of several (default: auto)",
        },
        "labels": {"metavar": "COLUMN|FILE", "help": "a partition made elsewhere, as the reference; it gives k"},
        "truth": {"help": "known classes, to measure recovery"},
        "groups": {"help": "units such as sites or families, which are drawn whole"},
        "strata": {"help": "the strata within which subjects or groups were sampled"},
        "covariates": {"metavar": "FORMULA"},
        "exposure": {"metavar": "COLUMN"},
        "trials": {"metavar": "N_OR_COLUMN", "type": lambda text: int(text) if text.isdecimal() else text},
        "n_boot": {"type": syntax.whole(1)},
        "n_jobs": {"type": int, "help": "threads (default: all cores)"},
        "checkpoint": {"metavar": "DIR", "type": syntax.path},
    }


def add_analysis(
    parser: ArgumentParser, function: Callable[..., object], k: Settings, omit: Collection[str] = ()
) -> None:
    """The options of `longstab.stability` or `longstab.fit`."""
    group = parser.add_argument_group("analysis")
    group.add_argument("-k", "--k", **k)
    special = _special(several=function is longstab.stability)
    add_options(group, function, entries(function, longstab.stability), omit=[*APART, *omit], special=special)
    if "screen_outliers" not in omit:
        purpose = "fit subjects with gross outliers too"
        group.add_argument("--keep-outliers", dest="screen_outliers", action="store_false", default=None, help=purpose)
    add_seed(group)


def add_model(parser: ArgumentParser) -> None:
    """The options of `longstab.GrowthMixture`."""
    model = longstab.GrowthMixture
    group = parser.add_argument_group("growth mixture (with any of these, the default clusterer is growth)")
    described = entries(model, longstab.GaussianMixture)
    special: dict[str, Settings] = {
        "n_starts": {"help": "starts in each replicate's fit; that on all subjects has more"},
        "max_iter": {"help": "the most steps of a fit"},
        "by_class": {"metavar": "FORMULA"},
        "membership": {"metavar": "FORMULA"},
        "event": {"help": "END CAUSE or ENTRY END CAUSE: a Weibull hazard for each cause; 0 is censored"},
        "hazard": {"metavar": "FORMULA"},
        # A Gaussian mixture has other names for it.
        "covariance": {
            "choices": None,
            "metavar": f"{{{','.join(described.get('covariance', ParameterDoc()).choices)}}}",
        },
    }
    add_options(group, model.__init__, described, special=special, step="model")


def add_simulations(parser: ArgumentParser) -> None:
    """The options of `longstab.select_k` and `longstab.controls` that the main analysis does not decide."""
    shared = set(parameters(longstab.stability)) - {"n_boot"} | {"k"}
    ambiguous = set(parameters(longstab.select_k)) & set(parameters(longstab.controls))
    group = parser.add_argument_group("the number of clusters")
    purpose = "compare these numbers of clusters too, and still go on with -k"
    group.add_argument("--select-k", metavar="RANGE", type=syntax.candidates, help=purpose)
    function = longstab.select_k
    add_options(group, function, entries(function), omit=shared, step="select_k", ambiguous=ambiguous)
    group, function = parser.add_argument_group("controls"), longstab.controls
    group.add_argument("--controls", action="store_true", help="also run on populations with and without classes")
    add_options(group, function, entries(function), omit=shared, step="controls", ambiguous=ambiguous)


def add_outside(parser: ArgumentParser) -> None:
    """The options of `longstab.predictors` and `longstab.external`."""
    group = parser.add_argument_group("variables that the clustering does not see")
    add, function = group.add_argument, longstab.external
    add("--baseline", metavar="COLUMN", help="tabulate these by cluster", **SEVERAL)
    add("--predictors", metavar="FORMULA", help="three-step odds of each cluster, such as 'age + sex'")
    add("--external", metavar="COLUMN", help="an outside outcome, or with --external-event its time")
    add_options(
        group,
        function,
        entries(function),
        omit=["data", "baseline", "na_values", "rng", "representation", "clusterer", "position"],
        special={"event": {"metavar": "COLUMN"}, "covariates": {"metavar": "FORMULA"}},
        step="external",
        ambiguous=["event", "kind", "covariates", "n_boot"],
    )


def add_headings(group: _ActionsContainer) -> None:
    add = group.add_argument
    add("--cluster-names", metavar="NAME", help="a name for each cluster, in the order of their numbers", **SEVERAL)
    add("--title", metavar="TEXT", help="the report's heading")


def add_paper(parser: ArgumentParser) -> None:
    add_headings(group := parser.add_argument_group("for a paper"))
    add = group.add_argument
    purpose = "renumber the clusters before they are named: with 1 0, cluster 1 becomes the reference, cluster 0"
    add("--cluster-order", metavar="NUMBER", type=syntax.whole(0), help=purpose, **SEVERAL)
    add("--figures", choices=["pdf", "png", "svg"], help="also write the report's figures as files of this kind")
    add("--supplement", action="store_true", help="also write the report without ids or individual trajectories")


def add_output(parser: ArgumentParser, metavar: str, purpose: str, default: str | None = None) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-o", "--out", metavar=metavar, type=syntax.path, default=default, help=purpose)
    add("--overwrite", action="store_true", help="replace earlier output")
    add("--json", action="store_true", help="print one JSON object instead of text")
    add("-q", "--quiet", action="store_true", help="print no text and no progress, only errors and warnings")
