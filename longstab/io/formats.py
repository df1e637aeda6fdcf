"""Binary formats, each through its usual library."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def _excel(path: Path) -> Any:
    with warnings.catch_warnings():
        # These are about styles and extensions, none of which holds data.
        warnings.filterwarnings("ignore", module="openpyxl")
        return pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)


def _parquet(path: Path) -> Any:
    # Nullable types keep all the digits of a 64-bit id in a column with gaps.
    frame = pd.read_parquet(path, engine="pyarrow", dtype_backend="numpy_nullable")
    return frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])


def _feather(path: Path) -> Any:
    return pd.read_feather(path, dtype_backend="numpy_nullable")


def _stata(path: Path) -> Any:
    # Value labels would turn months 0, 6 and 24 into three evenly spaced categories.
    return pd.read_stata(path, convert_categoricals=False, preserve_dtypes=False)


def _readstat(kind: str) -> Callable[[Path], Any]:
    def reader(path: Path) -> Any:
        import pyreadstat

        return getattr(pyreadstat, f"read_{kind}")(str(path))[0]

    return reader


def _r(path: Path) -> Any:
    import rdata

    def floats(values: Any) -> Any:
        return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)

    def difftime(values: Any, attrs: Any) -> Any:
        unit: Any = {"secs": "s", "mins": "min", "hours": "h", "days": "D", "weeks": "W"}[str(attrs["units"][0])]
        return pd.to_timedelta(floats(values), unit=unit)

    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda values, _: pd.to_datetime(floats(values), unit="D"),
        "POSIXct": lambda values, _: pd.to_datetime(floats(values), unit="s", utc=True),
        "difftime": difftime,
        # bit64 keeps each integer in the bits of a double, and the smallest one stands for NA.
        "integer64": lambda values, _: pd.arrays.IntegerArray(bits := values.view(np.int64), bits == -(2**63)),
    }
    with warnings.catch_warnings():
        # Subclasses such as tibbles are read as the data frames that they are.
        warnings.filterwarnings("ignore", "Missing constructor|Unknown encoding|Wrong extension|Unknown file type")
        found = rdata.read_rds(path, constructor_dict=classes)
    return found if isinstance(found, pd.DataFrame | Mapping) else {}


# Extension → the format's name, the extra that installs its library, and the reader.
_FORMATS: dict[str, tuple[str, str, Callable[[Path], Any]]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], ("Excel", "excel", _excel)),
    **dict.fromkeys([".parquet", ".pq"], ("Parquet", "parquet", _parquet)),
    **dict.fromkeys([".feather", ".arrow"], ("Feather", "parquet", _feather)),
    ".dta": ("Stata", "", _stata),
    **dict.fromkeys([".sav", ".zsav"], ("SPSS", "spss", _readstat("sav"))),
    ".sas7bdat": ("SAS", "spss", _readstat("sas7bdat")),
    ".xpt": ("SAS transport", "spss", _readstat("xport")),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("R data", "rds", _r)),
}
# A workbook's sheets are grids of cells, like a text file; the other formats have named, typed columns.
WORKBOOKS = {suffix for suffix, (name, _, _) in _FORMATS.items() if name == "Excel"}
TYPED = _FORMATS.keys() - WORKBOOKS


def load(path: Path) -> dict[str, pd.DataFrame]:
    """The tables in a file, by name."""
    name, extra, reader = _FORMATS[path.suffix.lower()]
    try:
        found = reader(path)
    except ImportError as error:
        raise ImportError(f'Reading {name} files needs the extra "{extra}": pip install "longstab[{extra}]"') from error
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise ValueError(
            f"{path.name} cannot be read as {name} ({error}). Check that the file is whole and that its extension "
            "is right, or save it as CSV."
        ) from error
    tables = {path.stem: found} if isinstance(found, pd.DataFrame) else found
    return {str(key): table for key, table in tables.items() if isinstance(table, pd.DataFrame)}
