"""The commands, with their help and examples."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Callable, Collection
from typing import NamedTuple

import longstab
from longstab.cli import arguments, syntax
from longstab.cli.arguments import add_file, add_output, add_seed

GENERATORS = "classes", "continuum", "hidden_curvature"
ANALYSIS = "FILE --id COLUMN --time COLUMN --y COLUMN -k K"
CHICKS = "data/chickweight.csv --id chick --time day --y weight"
LIVER = "data/pbcseq.csv --id id --time years --y log_bili"
FITTED = "a saved result or model, or a folder of `longstab run` or `longstab fit`"


def _run(parser: argparse.ArgumentParser) -> None:
    add_file(parser, first=True)
    k = {"type": syntax.candidates, "help": "the number of clusters, or a range such as 1-6 to choose it from"}
    arguments.add_analysis(parser, longstab.stability, k)
    arguments.add_model(parser)
    arguments.add_simulations(parser)
    arguments.add_outside(parser)
    arguments.add_paper(parser)
    parser.add_argument("--details", action="store_true", help="print the whole summary, as the report has it")
    add = parser.add_argument_group("long runs").add_argument
    add("--scheduler", metavar="ADDRESS", help="run the replicates on this Dask scheduler's workers")
    add_output(parser, "DIR", "for the result, the report and tables (default: %(default)s)", "longstab-result")


def _fit(parser: argparse.ArgumentParser) -> None:
    add_file(parser, first=True)
    k = {"required": True, "type": syntax.classes, "help": "the number of clusters, from 1, or continuum"}
    arguments.add_analysis(parser, longstab.fit, k)
    arguments.add_model(parser)
    arguments.add_outside(parser)
    arguments.add_paper(parser)
    parser.add_argument("--details", action="store_true", help="print the whole summary, as the report has it")
    add_output(parser, "DIR", "for the model, the report and tables (default: %(default)s)", "longstab-fit")


def _share(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", type=syntax.path, help=FITTED)
    add_output(parser, "FILE", "a netCDF file, which predict takes (default: %(default)s)", "model.nc")


def _report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", type=syntax.path, help="a saved result, or a folder with one and its evidence")
    for kind in arguments.EVIDENCE:
        add(f"--{kind.replace('_', '-')}", metavar="FILE", type=syntax.path, help=f"a saved result of longstab.{kind}")
    arguments.add_headings(parser)
    add("--supplement", action="store_true", help="leave out ids and individual trajectories")
    add_output(parser, "FILE", "(default: report.html or supplement.html beside the result)")


def _add_new_subjects(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", type=syntax.path, help=FITTED)
    add_file(parser, first=False)
    parser.add_argument("--allow-repeats", action="store_true", help="take repeated rows as true measurements")


def _predict(parser: argparse.ArgumentParser, out: str = "predictions.csv") -> None:
    _add_new_subjects(parser)
    add = parser.add_argument
    add("--use-event", action="store_true", help="let the new subjects' events count towards their classes")
    add("--no-check", action="store_true", help="go on even if the times or values seem to be in other units")
    add_output(parser, "FILE", "a CSV file (default: %(default)s)", out)


def _forecast(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--times", metavar="T", type=float, nargs="+", help="(default: those of FILE's rows with a missing outcome)")
    add("--level", metavar="P", type=float, default=0.95, help="of the prediction intervals (default: %(default)s)")
    _predict(parser, "forecasts.csv")


def _replicate(parser: argparse.ArgumentParser) -> None:
    _add_new_subjects(parser)
    add_seed(parser)
    add_output(parser, "FILE", "a netCDF file, which report takes (default: %(default)s)", "replicate.nc")


def _simulate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("generator", choices=GENERATORS, type=lambda text: text.replace("-", "_"))
    group = parser.add_argument_group("design")
    add = group.add_argument
    add("--n", type=int, help="subjects (default: 150)")
    add("--visits", metavar="N", type=int, help="planned visits, from time 0 to 1 (default: 8)")
    add("--noise", metavar="SD", type=float, help="measurement error (default: 0.15)")
    add("--jitter", metavar="SHARE", type=float, help="how far a visit may move, as a share of the gap to the next")
    add("--keep", metavar=("FEWEST", "MOST"), type=int, nargs=2, help="each subject attends a random subset of visits")
    add("--dropout", metavar="CHANCE", type=float, help="the chance that a subject stops early")
    add("--sites", metavar="N", type=int, help="sites with effects of their own")
    add_seed(group)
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
    add_output(parser, "FILE", "a CSV file (default: standard output)")


def _compare_r(parser: argparse.ArgumentParser) -> None:
    add_file(parser, first=True)
    k = {"required": True, "type": syntax.candidates, "help": "the number of clusters"}
    arguments.add_analysis(parser, longstab.stability, k, omit=["clusterer", "labels", "truth", "checkpoint"])
    add_output(parser, "FILE", "save the comparison in this netCDF file")


class Command(NamedTuple):
    add_options: Callable[[argparse.ArgumentParser], None]
    usage: str
    purpose: str
    examples: list[str]


COMMANDS = {
    "run": Command(
        _run,
        ANALYSIS,
        "measure how stable the clusters of a panel are, and write a report",
        [
            f"{CHICKS} -k 2",
            f"{CHICKS} -k 1-4 --controls --out chicks",
            f"{CHICKS} -k 2 --clusterer all --figures pdf",
            f"{LIVER} -k 2 --predictors 'age + sex' --baseline age sex stage",
        ],
    ),
    "fit": Command(
        _fit,
        ANALYSIS,
        "fit one model, and write its parameters, curves and labels",
        [f"{CHICKS} -k 2 --representation quadratic", f"{LIVER} -k 2 --membership 'age + sex' --out liver"],
    ),
    "report": Command(
        _report,
        "RESULT",
        "write the HTML report on a saved result",
        [
            "longstab-result --title 'Growth of chicks' --cluster-names light heavy --overwrite",
            "result.nc --controls controls.nc --out chicks.html",
        ],
    ),
    "predict": Command(
        _predict,
        "RESULT FILE",
        "give new subjects labels, with their frequencies or posteriors",
        ["longstab-result new_chicks.csv", "longstab-result/result.nc visits.xlsx --id animal --out labels.csv"],
    ),
    "forecast": Command(
        _forecast,
        "RESULT FILE",
        "forecast subjects' next values from their visits so far",
        ["longstab-fit new_chicks.csv --times 18 21"],
    ),
    "replicate": Command(
        _replicate,
        "RESULT FILE",
        "fit a model afresh in another cohort, and compare the classes",
        ["model.nc second_cohort.csv"],
    ),
    "share": Command(
        _share,
        "RESULT",
        "save a result's model without any subject's id, values or label",
        ["longstab-fit --out model.nc"],
    ),
    "simulate": Command(
        _simulate,
        "GENERATOR",
        "write a panel whose truth is known, with the columns id, time and y",
        [
            "classes --differ shape --separation 5 --shares 0.8 0.2 --out panel.csv",
            "continuum --kind lognormal --n 500 --dropout 0.3 > panel.csv",
        ],
    ),
    "compare-r": Command(
        _compare_r,
        ANALYSIS,
        "run the same features and draws through R's mclust, and compare",
        [f"{CHICKS} -k 2", f"{CHICKS} -k 3 --n-boot 20 --out mclust.nc"],
    ),
}


def make_parser(wanted: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """With the options of the `wanted` commands alone, since reading an analysis's options loads the library."""
    parser = argparse.ArgumentParser(
        prog="longstab",
        description=longstab.__doc__,
        epilog=f"example:\n  longstab run {CHICKS} -k 2\n\n`longstab COMMAND --help` gives a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"longstab {longstab.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, title="commands")
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name,
            # argparse would put FILE last, where an option with several values swallows it.
            usage=f"longstab {name} {command.usage} [options]",
            help=command.purpose,
            description=textwrap.fill(f"{command.purpose[0].upper()}{command.purpose[1:]}.", 79),
            epilog="examples:\n" + "\n".join(f"  longstab {name} {example}" for example in command.examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if name in wanted:
            command.add_options(own)
    return parser
