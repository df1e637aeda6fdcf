"""Binary formats, each through its usual library."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from longstab.io.delimited import wrong_encoding
from longstab.io.r import read_r

# A path and an encoding, to a frame or to frames by name.
Reader = Callable[[Path, str | None], Any]


def _excel(path: Path, _: str | None) -> Any:
    with warnings.catch_warnings():
        # These are about styles and extensions, none of which holds data.
        warnings.filterwarnings("ignore", module="openpyxl")
        engine: Literal["calamine", "openpyxl"] = "calamine" if path.suffix.lower() == ".xls" else "openpyxl"
        return pd.read_excel(path, engine=engine, sheet_name=None, header=None, dtype=object, na_filter=False)


def _parquet(path: Path, _: str | None) -> Any:
    # Nullable types keep all the digits of a 64-bit id in a column with gaps.
    frame = pd.read_parquet(path, engine="pyarrow", dtype_backend="numpy_nullable")
    return frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])


def _feather(path: Path, _: str | None) -> Any:
    return pd.read_feather(path, dtype_backend="numpy_nullable")


def _stata(path: Path, _: str | None) -> Any:
    # Value labels would turn months 0, 6 and 24 into three evenly spaced categories.
    return pd.read_stata(path, convert_categoricals=False, preserve_dtypes=False)


def _readstat(kind: str) -> Reader:
    def reader(path: Path, encoding: str | None) -> Any:
        import pyreadstat

        read = partial(getattr(pyreadstat, f"read_{kind}"), str(path), encoding=encoding)
        frame = read()[0]
        # pyreadstat makes a duration a time of day, and 36 hours noon. The file holds seconds.
        if clocks := [name for name, values in frame.items() if pd.api.types.infer_dtype(values) == "time"]:
            for name, seconds in read(usecols=clocks, disable_datetime_conversion=True)[0].items():
                frame[name] = pd.to_timedelta(seconds, unit="s")
        return frame

    return reader


# Extension → the format's name, the extra that installs its library, and the reader.
_FORMATS: dict[str, tuple[str, str, Reader]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], ("Excel", "excel", _excel)),
    **dict.fromkeys([".parquet", ".pq"], ("Parquet", "parquet", _parquet)),
    **dict.fromkeys([".feather", ".arrow"], ("Feather", "parquet", _feather)),
    ".dta": ("Stata", "", _stata),
    **dict.fromkeys([".sav", ".zsav"], ("SPSS", "spss", _readstat("sav"))),
    ".sas7bdat": ("SAS", "spss", _readstat("sas7bdat")),
    ".xpt": ("SAS transport", "spss", _readstat("xport")),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("R data", "rds", read_r)),
}
# A workbook's sheets are grids of cells, like a text file; the other formats have named, typed columns.
WORKBOOKS = {suffix for suffix, (name, _, _) in _FORMATS.items() if name == "Excel"}
TYPED = _FORMATS.keys() - WORKBOOKS


def load(path: Path, encoding: str | None) -> dict[str, pd.DataFrame]:
    """The tables in a file, by name."""
    name, extra, reader = _FORMATS[path.suffix.lower()]
    try:
        found = reader(path, encoding)
    except ImportError as error:
        raise ImportError(f'Reading {name} files needs the extra "{extra}": pip install "longstab[{extra}]"') from error
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        if extra == "spss" and (isinstance(error, UnicodeError) or re.search("encoding|character set", str(error))):
            raise wrong_encoding(path, encoding) from error
        # rdata cannot pass over every object that a workspace may hold.
        other = "the data frame alone, with saveRDS()" if path.suffix.lower() in (".rda", ".rdata") else "it as CSV"
        raise ValueError(
            f"{path.name} cannot be read as {name} ({error}). Check that the file is whole and that its extension "
            f"is right, or save {other}."
        ) from error
    return {path.stem: found} if isinstance(found, pd.DataFrame) else {str(key): found[key] for key in found}
