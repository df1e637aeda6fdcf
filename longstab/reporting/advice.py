"""The summary's line Next: which one step to take, and how it is typed in Python and at a shell."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from longstab.defaults.clusterer import ALL, SHORT
from longstab.engine.settings import Settings
from longstab.reporting.document import Audience
from longstab.reporting.findings import Findings
from longstab.results.verdicts import TOO_FEW
from longstab.specs import Record

WRITE_UP = "write up"
_PURPOSES = {
    "stability": "to see whether the clusters repeat",
    "select_k": "to see whether another number of clusters does better",
    "controls": "to see whether a population without classes looks the same",
    "other k": "to follow the criteria for k",
    "other clusterers": "to measure how much the method matters",
}
# In Python, and at a shell.
_WHOLE_SENTENCES = {
    "own method": (
        "Pass your method as a function, in longstab.stability(..., clusterer=f), to learn how well it repeats.",
        "Pass your method as a function in R, with --clusterer FILE.R, to learn how well it repeats.",
    ),
    "more replicates": ("Add replicates with ds.longstab.extend(200).", "Run it again with a larger --n-boot."),
    "more starts": (
        "Search harder: run it again with n_starts={n} in the clusterer.",
        "Search harder: run it again with --n-starts {n}, and --clusterer naming this one.",
    ),
    "external": (
        "Test the clusters on a variable that they never saw, with longstab.external(ds, outcome, data=...).",
        "Test the clusters on a variable that they never saw, with --external COLUMN.",
    ),
    WRITE_UP: (
        'Write it up, with ds.longstab.checklist(standard="grolts") and ds.longstab.report(path).',
        "Write it up, with checklist.txt and report.html.",
    ),
}


class Step(NamedTuple):
    name: str
    number: int = 0  # The k or the number of starts to use.


def next_step(found: Findings) -> Step:
    """The step that answers the largest open question."""
    settings, stability, done = found.settings, found.stability, found.evidence
    preferred = Counter(sorted(found.preferred_k.values()))
    is_small = bool(found.clusters.too_small) or found.clusters.peels
    is_unweighted = settings.schema.weights is None
    if found.is_given:
        return Step("own method")
    if settings.k == 1:
        return Step(WRITE_UP if "select_k" in done else "select_k")
    if stability is None:
        return Step("stability", settings.k)
    if stability.verdict == TOO_FEW:
        return Step("more replicates")
    is_weak = is_small or not stability.repeats
    if preferred and settings.k not in preferred and (is_weak or max(preferred) == 1):
        return Step("other k", preferred.most_common(1)[0][0])
    if stability.from_optimiser and hasattr(settings.model, "n_starts"):
        return Step("more starts", 5 * (settings.model.n_starts or 20))
    if found.disputing and (is_small or stability.repeats):
        return Step("other clusterers")
    if is_weak and "select_k" not in done:
        return Step("select_k")
    if "controls" not in done and (is_unweighted or not (settings.schema.groups or settings.model.event_columns)):
        return Step("controls", settings.k)
    if "select_k" not in done:
        return Step("select_k")
    if "external" not in done and not settings.model.event_columns:
        return Step("external")
    return Step(WRITE_UP)


def advice(found: Findings, step: Step, audience: Audience) -> str:
    if step.name in _WHOLE_SENTENCES:
        return audience.typed(*_WHOLE_SENTENCES[step.name]).format(n=step.number)
    # The dots stand for the data and the options of this run.
    own = f', clusterer="{name}"' if (name := found.reported.partition.clusterer) else ""
    k = step.number
    at_k = (f"stability(..., k={k})", f"run -k {k}") if k > 1 else (f"fit(...{own}, k=1)", "fit -k 1")
    python, shell = {
        "stability": at_k,
        "other k": at_k,
        "select_k": (f"select_k(...{own})", "run --select-k 1-6"),
        "controls": (f"controls(...{own}, k={k})", "run --controls"),
        "other clusterers": (
            f"stability(..., {with_rivals(found.settings, Audience())})",
            f"run {with_rivals(found.settings, audience)}",
        ),
    }[step.name]
    call = audience.typed(f"run longstab.{python}", f"use longstab {shell}")
    return f"On the same data and options, {call} {_PURPOSES[step.name]}."


def with_rivals(settings: Settings, audience: Audience) -> str:
    """The option, as typed, that runs the built-in clusterers together with the run's own."""
    ours = settings.clusterer
    built_in = (Record.of(SHORT[name]) for name in ALL)
    if any(each.type == ours.type and each.options.items() <= ours.options.items() for each in built_in):
        return audience.typed('clusterer="all"', "--clusterer all")
    if settings.reason or (settings.family_reason and settings.model.noise_model == "subject"):
        return audience.typed('clusterer=["auto", "all"]', "--clusterer auto all")
    return audience.typed('clusterer=[your_clusterer, "all"]', "--clusterer YOURS all")
