"""Classes against a continuous score as explanations of an outside variable. See `docs/external.md`."""

from longstab.evidence.external.comparison import external
from longstab.evidence.external.wording import describe

__all__ = ["describe", "external"]
