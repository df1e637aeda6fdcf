"""Numbers → Dataset, and what is read from one. `docs/results.md` describes the variables and the file."""

from longstab.results.assembly import build, build_fit, identity, provenance, sign
from longstab.results.frames import consensus, pairs, subjects, write_subjects
from longstab.results.inverses import panel_of, replicates_of, run_of
from longstab.results.selection import (
    current,
    kind,
    own_settings,
    select,
    settings,
    settings_of,
    with_fits,
    with_subjects,
)
from longstab.results.storage import load, save
from longstab.results.text import Text

__all__ = [
    "Text",
    "build",
    "build_fit",
    "consensus",
    "current",
    "identity",
    "kind",
    "load",
    "own_settings",
    "pairs",
    "panel_of",
    "provenance",
    "replicates_of",
    "run_of",
    "save",
    "select",
    "settings",
    "settings_of",
    "sign",
    "subjects",
    "with_fits",
    "with_subjects",
    "write_subjects",
]
