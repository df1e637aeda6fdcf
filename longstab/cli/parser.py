"""The commands' arguments and help. An option's destination is its name in Python, and None means "not given"."""

from __future__ import annotations

import argparse
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import longstab

# Repeated here, since help must not wait for the library to load. A test holds them to its names.
REPRESENTATIONS = "ols", "bspline", "fpca", "mixed", "raw", "slope", "quadratic", "cubic", "dtw"
CLUSTERERS = "auto", "gmm", "growth", "group_based", "kmeans"
FAMILIES = "auto", "normal", "t", "skewed", "censored", "binomial", "ordinal", "poisson", "negative_binomial", "zip"
GENERATORS = "classes", "continuum", "hidden_curvature"
CHICKS = "data/chickweight.csv --id chick --time day --y weight"
FITTED = "a saved result or model, or a folder of `longstab run` or `longstab fit`"
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {least}, not {text!r}")
        return int(text)

    return parse


def _candidates(text: str) -> list[int]:
    """3, 1-6, 1:6, 1..6 or 2,4,8. A range includes both ends."""
    found: set[int] = set()
    for part in text.split(","):
        if not (match := re.fullmatch(r"\s*(\d{1,3})(?:(?:-|:|\.\.)(\d{1,3}))?\s*", part)):
            raise argparse.ArgumentTypeError(f"must be a number such as 3, or a range such as 1-6, not {text!r}")
        if not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)) or numbers[0] == 0:
            raise argparse.ArgumentTypeError(f"must run upward from 1 or more, as in 1-6, not {text!r}")
        found.update(numbers)
    if max(found) < 2:
        raise argparse.ArgumentTypeError("one cluster is always stable. Give 2 or more, or a range such as 1-6")
    return sorted(found)


def _representations(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if unknown := [name for name in names or [text] if name not in REPRESENTATIONS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(REPRESENTATIONS)}")
    return names


def _family(text: str) -> tuple[str, str]:
    """FAMILY or OUTCOME=FAMILY, as the outcome (which may be empty) and the family."""
    outcome, _, family = text.rpartition("=")
    if (family := family.strip().lower()) not in FAMILIES:
        raise argparse.ArgumentTypeError(f"{family!r} is not one of {', '.join(FAMILIES)}")
    return outcome.strip(), family


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _command(commands: Any, name: str, usage: str, purpose: str, *examples: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        # argparse would put FILE last, where an option with several values swallows it.
        usage=f"longstab {name} {usage} [options]",
        help=purpose,
        description=textwrap.fill(f"{purpose[0].upper()}{purpose[1:]}.", 79),
        epilog="examples:\n" + "\n".join(f"  longstab {name} {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _add_file(parser: argparse.ArgumentParser, first: bool) -> None:
    parser.add_argument("file", metavar="FILE", type=_path, help="a CSV, Excel, Parquet, Stata, SPSS, SAS or R file")
    add = parser.add_argument_group("columns" if first else "columns, if named otherwise than in the fit").add_argument
    add("--id", metavar="COLUMN", help="what identifies a subject; in a wide file, by default its row", **SEVERAL)
    add("--time", metavar="COLUMN", help="numbers or dates; in a wide file, a number or column for each --y", **SEVERAL)
    add("--y", metavar="COLUMN", help="the outcome, or several, or a run such as 1960:2016", **SEVERAL)
    add = parser.add_argument_group("reading the file").add_argument
    add("--names", metavar="NAME", help="the name of every column, if FILE has no header", **SEVERAL)
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--sep", metavar="CHAR", help="the separator, such as ';' or tab")
    add("--decimal", metavar="CHAR", choices=[".", ","], help="the decimal mark, '.' or ','")
    add("--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is 1 February")
    add(
        "--na-values",
        metavar="TEXT",
        nargs="*",
        action="extend",
        help="codes for a missing value, such as -99; alone, it says that every value is real",
    )
    add("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")


def _add_pipeline(parser: argparse.ArgumentParser, k_help: str) -> Any:
    group = parser.add_argument_group("analysis")
    add = group.add_argument
    add("-k", "--k", required=True, type=_candidates, help=k_help)
    add(
        "--representations",
        metavar="NAME",
        type=_representations,
        help=f"some of {', '.join(REPRESENTATIONS)} (default: the first four)",
        **SEVERAL,
    )
    add("--n-boot", metavar="B", type=_whole(1), help="the number of replicates (run: 200)")
    add("--groups", metavar="COLUMN", help="resample whole groups, such as sites or families")
    add("--strata", metavar="COLUMN", help="resample within strata")
    add("--weights", metavar="COLUMN", help="survey weights")
    _add_visits(group)
    return group


def _add_visits(group: Any) -> None:
    add = group.add_argument
    add("--min-visits", metavar="N", type=_whole(1), help="leave out subjects with fewer visits")
    add("--since-first-visit", action="store_true", default=None, help="count time from each subject's first visit")
    add("--time-order", metavar="VISIT", help="the order of named visits, such as baseline week1 final", **SEVERAL)
    _add_seed(add)


def _add_seed(add: Callable[..., object]) -> None:
    add("--seed", "--rng", dest="rng", metavar="S", type=_whole(0), default=0, help="the random seed (default: 0)")


def _add_clusterer(add: Callable[..., object]) -> None:
    add("--clusterer", choices=CLUSTERERS, help="(default: auto)")
    add(
        "--family",
        metavar="NAME",
        type=_family,
        help=f"one of {', '.join(FAMILIES)}, or OUTCOME=NAME for each of several (default: auto)",
        **SEVERAL,
    )
    add("--exposure", metavar="COLUMN", help="each visit's time at risk, for counts")
    add("--covariates", metavar="FORMULA", help="effects on the trajectory to adjust for, such as 'age + drug:time'")
    add("--keep-outliers", dest="screen_outliers", action="store_false", default=None, help="fit gross outliers too")


def _add_output(parser: argparse.ArgumentParser, metavar: str, purpose: str, default: str | None = None) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-o", "--out", metavar=metavar, type=_path, default=default, help=purpose)
    add("--overwrite", action="store_true", help="replace earlier output")
    add("--json", action="store_true", help="print one JSON object instead of text")
    add("-q", "--quiet", action="store_true", help="print no text and no progress, only errors and warnings")


def _add_run(commands: Any) -> None:
    parser = _command(
        commands,
        "run",
        "FILE --id COLUMN --time COLUMN --y COLUMN -k K",
        "measure how stable the clusters of a panel are, and write a report",
        f"{CHICKS} -k 2",
        f"{CHICKS} -k 1-4 --controls --out chicks",
        "data/pbcseq.csv --id id --time years --y log_bili albumin -k 2 --json",
    )
    _add_file(parser, first=True)
    add = _add_pipeline(parser, "the number of clusters, or a range such as 1-6 to choose it from").add_argument
    _add_clusterer(add)
    add("--controls", action="store_true", help="also run the pipeline on populations with and without classes")
    add = parser.add_argument_group("protocol").add_argument
    add("--resampling", choices=["bootstrap", "subsample", "noise", "restarts"], help="(default: bootstrap)")
    add("--evaluate", choices=["all", "out_of_bag", "in_bag"], help="who counts in a replicate (default: all)")
    add("--fraction", metavar="F", type=float, help="the share of subjects in a subsample (default: 0.8)")
    add("--noise", metavar="SD", type=float, nargs="+", help="measurement noise to add: one for each outcome")
    add = parser.add_argument_group("long runs").add_argument
    add("--n-jobs", metavar="N", type=int, help="threads (default: all cores)")
    add("--checkpoint", metavar="DIR", type=_path, help="keep replicates here; the same command then resumes")
    add("--scheduler", metavar="ADDRESS", help="run the replicates on this Dask scheduler's workers")
    _add_output(parser, "DIR", "for result.nc, subjects.csv and report.html (default: %(default)s)", "longstab-result")


def _add_fit(commands: Any) -> None:
    parser = _command(
        commands,
        "fit",
        "FILE --id COLUMN --time COLUMN --y COLUMN -k K",
        "fit one model, and write its parameters, curves and labels",
        f"{CHICKS} -k 2 --representation quadratic",
        "data/pbcseq.csv --id id --time years --y log_bili -k 2 --clusterer growth --out liver",
    )
    _add_file(parser, first=True)
    group = parser.add_argument_group("model")
    add = group.add_argument
    add("-k", "--k", required=True, type=_whole(1), help="the number of clusters, from 1")
    add(
        "--representation", choices=REPRESENTATIONS, metavar="NAME", help=f"{', '.join(REPRESENTATIONS)} (default: ols)"
    )
    _add_clusterer(add)
    add("--groups", metavar="COLUMN", help="such as sites or families; standard errors then come from a sandwich")
    add("--strata", metavar="COLUMN", help="the strata of a survey, for the sandwich")
    add("--weights", metavar="COLUMN", help="survey weights")
    _add_visits(group)
    _add_output(parser, "DIR", "for result.nc, three CSV files and a figure (default: %(default)s)", "longstab-fit")


def _add_share(commands: Any) -> None:
    parser = _command(
        commands,
        "share",
        "RESULT",
        "save a result's model without any subject's id, values or label",
        "longstab-fit --out model.nc",
    )
    parser.add_argument("result", metavar="RESULT", type=_path, help=FITTED)
    _add_output(parser, "FILE", "a netCDF file, which predict takes (default: %(default)s)", "model.nc")


def _add_report(commands: Any) -> None:
    parser = _command(
        commands,
        "report",
        "RESULT",
        "write the HTML report on a saved result",
        "longstab-result --title 'Growth of chicks' --overwrite",
        "result.nc --controls controls.nc --out chicks.html",
    )
    add = parser.add_argument
    add("result", metavar="RESULT", type=_path, help="a saved result, or a folder of `longstab run` with its evidence")
    for kind in "controls", "select-k", "external":
        add(f"--{kind}", metavar="FILE", type=_path, help=f"a saved result of longstab.{kind.replace('-', '_')}")
    add("--title", metavar="TEXT", help="the report's heading")
    _add_output(parser, "FILE", "(default: report.html beside the result)")


def _add_predict(commands: Any) -> None:
    parser = _command(
        commands,
        "predict",
        "RESULT FILE",
        "give new subjects labels, with their frequencies or posteriors",
        "longstab-result new_chicks.csv",
        "longstab-result/result.nc visits.xlsx --id animal --out labels.csv",
    )
    parser.add_argument("result", metavar="RESULT", type=_path, help=FITTED)
    _add_file(parser, first=False)
    _add_output(parser, "FILE", "a CSV file (default: %(default)s)", "predictions.csv")


def _add_simulate(commands: Any) -> None:
    parser = _command(
        commands,
        "simulate",
        "GENERATOR",
        "write a panel whose truth is known, with the columns id, time and y",
        "classes --differ shape --separation 5 --shares 0.8 0.2 --out panel.csv",
        "continuum --kind lognormal --n 500 --dropout 0.3 > panel.csv",
    )
    parser.add_argument("generator", choices=GENERATORS, type=lambda text: text.replace("-", "_"))
    add = parser.add_argument_group("design").add_argument
    add("--n", type=int, help="subjects (default: 150)")
    add("--visits", metavar="N", type=int, help="planned visits, from time 0 to 1 (default: 8)")
    add("--noise", metavar="SD", type=float, help="measurement error (default: 0.15)")
    add("--jitter", metavar="SHARE", type=float, help="how far a visit may move, as a share of the gap to the next")
    add("--keep", metavar=("FEWEST", "MOST"), type=int, nargs=2, help="each subject attends a random subset of visits")
    add("--dropout", metavar="CHANCE", type=float, help="the chance that a subject stops early")
    add("--sites", metavar="N", type=int, help="sites with effects of their own")
    _add_seed(add)
    add = parser.add_argument_group("classes and hidden_curvature").add_argument
    add("--separation", metavar="D", type=float, help="the distance between neighbouring classes")
    add("--differ", metavar="HOW", help="classes: level, slope or shape")
    add("--shares", metavar="SHARE", type=float, nargs="+", help="classes: the chance of each")
    add("-k", "--k", type=int, help="hidden_curvature: the number of classes")
    add = parser.add_argument_group("continuum").add_argument
    add("--kind", help="gaussian, lognormal, heavy_tailed, uniform or onset")
    add("--along", metavar="DIRECTION", help="level, slope or mix")
    add("--spread", metavar="X", type=float, help="above 1, it elongates the cloud")
    add("--floor", metavar="SHARE", type=float, help="the share of values at the lowest value")
    add("--max-score", metavar="N", type=int, help="round the outcome to the whole numbers 0 to N")
    _add_output(parser, "FILE", "a CSV file (default: standard output)")


def _add_compare_r(commands: Any) -> None:
    parser = _command(
        commands,
        "compare-r",
        "FILE --id COLUMN --time COLUMN --y COLUMN -k K",
        "run the same features and draws through R's mclust, and compare",
        f"{CHICKS} -k 2",
        f"{CHICKS} -k 3 --n-boot 20 --out mclust.nc",
    )
    _add_file(parser, first=True)
    _add_pipeline(parser, "the number of clusters")
    _add_output(parser, "FILE", "save the comparison in this netCDF file")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="longstab",
        description=longstab.__doc__,
        epilog=f"example:\n  longstab run {CHICKS} -k 2\n\n`longstab COMMAND --help` gives a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"longstab {longstab.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, title="commands")
    for add in _add_run, _add_fit, _add_report, _add_predict, _add_share, _add_simulate, _add_compare_r:
        add(commands)
    return parser
