"""Classes against a continuous score as explanations of an outside variable. See `docs/external.md`."""

from longstab.auxiliary.external.comparison import external

__all__ = ["external"]
