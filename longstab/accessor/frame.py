"""The functions that start from a long frame, as its methods."""

from __future__ import annotations

from typing import Any

import pandas as pd
import xarray as xr


@pd.api.extensions.register_dataframe_accessor("longstab")
class FrameAccessor:
    """``df.longstab``: the functions that start from a long frame, as its methods."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def stability(self, **options: Any) -> xr.Dataset:
        """`longstab.stability` on this frame."""
        from longstab.api import stability

        return stability(self._frame, **options)

    def fit(self, **options: Any) -> xr.Dataset:
        """`longstab.fit` on this frame."""
        from longstab.api import fit

        return fit(self._frame, **options)

    def represent(self, **options: Any) -> pd.DataFrame:
        """`longstab.represent` on this frame."""
        from longstab.api import represent

        return represent(self._frame, **options)

    def select_k(self, **options: Any) -> xr.Dataset:
        """`longstab.select_k` on this frame."""
        from longstab.selection import select_k

        return select_k(self._frame, **options)

    def controls(self, **options: Any) -> xr.Dataset:
        """`longstab.controls` on this frame."""
        from longstab.null_models import controls

        return controls(self._frame, **options)
