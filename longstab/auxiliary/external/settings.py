"""What a result of `external` was made with."""

from longstab.results.options import ExternalSettings

__all__ = ["ExternalSettings"]
