"""Numbers → Dataset, and what is read from one. `docs/variables.md` describes the variables."""

from longstab.results.assembly import build, build_fit, identity
from longstab.results.frames import consensus, pairs, subjects, write_subjects
from longstab.results.kinds import provenance, read, settings, settings_of, sign
from longstab.results.members import by_clusterer, matched_labels, needs_model, one_clusterer, pooled_frequency
from longstab.results.runs import panel_of, replicates_of, run_of, runs_of
from longstab.results.slicing import (
    current,
    select,
    terms_of,
    with_fits,
    with_subjects,
)
from longstab.results.storage import load, save
from longstab.results.text import Text

__all__ = [
    "Text",
    "build",
    "build_fit",
    "by_clusterer",
    "consensus",
    "current",
    "identity",
    "load",
    "matched_labels",
    "needs_model",
    "one_clusterer",
    "pairs",
    "panel_of",
    "pooled_frequency",
    "provenance",
    "read",
    "replicates_of",
    "run_of",
    "runs_of",
    "save",
    "select",
    "settings",
    "settings_of",
    "sign",
    "subjects",
    "terms_of",
    "with_fits",
    "with_subjects",
    "write_subjects",
]
