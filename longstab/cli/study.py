"""What ``run`` and ``fit`` do with a result: the outside variables, the report, and the files for a paper."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import longstab
from longstab.cli.console import finish, progress, say
from longstab.cli.derived import given_for
from longstab.cli.files import EVIDENCE, REPORT, RESULT, SUBJECTS, SUPPLEMENT, given, inputs
from longstab.cli.output import Output, facts
from longstab.report import FIGURES, write_figures
from longstab.reporting import paper
from longstab.reporting.document import SHELL
from longstab.reporting.findings import find
from longstab.reporting.methods import methods
from longstab.reporting.summary import summary
from longstab.results import read, write_subjects
from longstab.results.evidence import given_evidence
from longstab.results.frames import write_csv
from longstab.results.partition import judged_once

COMMANDS = {"stability": "run", "fit": "fit", "continuum": "fit"}  # By the kind of result that they write.
METHODS, CHECKLIST = "methods.txt", "checklist.txt"
TABLES = {name: f"table-{name}.csv" for name in paper.TABLES}
# All belong to one result: a later command must not leave an earlier one's controls or tables beside its own.
OUTPUTS = (
    *(RESULT, SUBJECTS, REPORT, SUPPLEMENT, METHODS, CHECKLIST),
    *EVIDENCE.values(),
    *TABLES.values(),
    *(f"figure-{name}.{kind}" for name in FIGURES for kind in ("pdf", "png", "svg")),
)


def _refuse_other_command(command: str, folder: Path) -> None:
    """``run`` and ``fit`` write different files, so replacing one's result would leave its others beside the new."""
    try:
        found = COMMANDS.get(read(longstab.load(folder / RESULT)).kind, command)
    except (ValueError, OSError):
        return
    if found != command:
        raise FileExistsError(f"{folder} holds the output of longstab {found}. Give another --out, or empty it.")


def prepare(args: Namespace, k: int | None, *more: str) -> Output:
    """Refuse, before any work, what would fail at its end. `k` is None where the data will decide it."""
    for step in "controls", "external":
        if (options := list(given_for(args, step))) and not getattr(args, step):
            raise ValueError(f"The option {options[0].replace('_', '-')} is for --{step}. Add that, or leave it out.")
    if args.cluster_names and k and len(set(args.cluster_names)) != k:
        raise ValueError(f"--cluster-names needs {k} different names, one for each cluster.")
    if args.cluster_order and sorted(args.cluster_order) != list(range(k or len(args.cluster_order))):
        raise ValueError("--cluster-order needs each cluster's number once, counted from 0, as in 1 0.")
    if len(given_for(args, "external").keys() & {"event", "landmark"}) == 1:
        raise ValueError("An outside event needs both --external-event and --landmark.")
    output = Output(args, [args.out / name for name in (*OUTPUTS, *more)], inputs(args))
    _refuse_other_command(args.command, args.out)
    return output


@dataclass
class Study:
    """Each result is saved before the next is begun, so that a later failure loses none."""

    args: Namespace
    folder: Path
    ds: xr.Dataset
    evidence: dict[str, xr.Dataset] = field(default_factory=dict)

    @judged_once()
    def save(self) -> None:
        try:
            if self.args.cluster_order:
                self.ds = self.ds.longstab.order_clusters(self.args.cluster_order)
            if self.args.cluster_names:
                self.ds = self.ds.longstab.name_clusters(self.args.cluster_names)
        finally:
            self.ds.longstab.save(self.folder / RESULT)
        write_subjects(self.ds, self.folder / SUBJECTS)
        say(self.args, f"{summary(self.ds, given_evidence(self.ds, **self.evidence), SHELL, self.args.details)}\n")

    def add(self, kind: str, result: xr.Dataset, shown: bool = True) -> None:
        self.evidence[kind] = result
        result.longstab.save(self.folder / EVIDENCE[kind])
        if shown:
            say(self.args, f"{summary(result, self.evidence, SHELL)}\n")

    def relate(self, data: pd.DataFrame) -> None:
        """To the variables that the clustering did not see."""
        args = self.args
        if args.predictors:
            self.add("predictors", longstab.predictors(self.ds, args.predictors, data=data))
        if args.external:
            progress(args, f"Comparing the clusters with scores, as explanations of {args.external} ...")
            options = given_for(args, "external") | given(args, "baseline", "rng")
            self.add("external", longstab.external(self.ds, args.external, data=data, **options))

    @judged_once()
    def write_paper(self, data: pd.DataFrame) -> None:
        args, folder, own, evidence = self.args, self.folder, self.ds.longstab, self.evidence
        baseline = {"baseline": own.table("baseline", data=data, variables=args.baseline)} if args.baseline else {}
        for name, table in (paper.tables(self.ds, evidence) | baseline).items():
            write_csv(table, folder / TABLES[name], index=False)
        found = find(self.ds, given_evidence(self.ds, **evidence))
        (folder / METHODS).write_text(f"{methods(found)}\n", "utf-8")
        (folder / CHECKLIST).write_text(f"{paper.grolts_text(paper.grolts(found, SHELL))}\n", "utf-8")
        progress(args, "Writing the report ...")
        own.report(folder / REPORT, **evidence, **baseline, title=args.title)
        if args.figures:
            for path in write_figures(self.ds, folder, args.figures, subjects=True, **evidence):
                path.rename(folder / f"figure-{path.name}")
        if args.supplement:
            own.report(folder / SUPPLEMENT, **evidence, **baseline, title=args.title, subjects=False)

    def finish(self, output: Output, **more: Any) -> None:
        folder = output.folder
        written = {target.name: folder / target.name for target in output.targets if (folder / target.name).exists()}
        found = facts(self.ds) | {kind: facts(each) for kind, each in self.evidence.items()} if self.args.json else {}
        text = f"Wrote {', '.join(written)} in {folder}. Open {folder / REPORT}"
        finish(self.args, text, {**found, **more, "files": written})
