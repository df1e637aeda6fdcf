"""Numbers → Dataset, and what is read from one. `docs/results.md` describes the variables and the file."""

from longstab.results.assembly import build, provenance

__all__ = ["build", "provenance"]
