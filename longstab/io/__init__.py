"""From files to frames."""

from longstab.io.labels import read_labels
from longstab.io.reader import read

__all__ = ["read", "read_labels"]
