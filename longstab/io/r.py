"""R's files: their data frames and matrices, whatever else they hold."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from longstab._typing import Floats

if TYPE_CHECKING:
    from rdata.parser import RObject

Attributes = Mapping[str, Any]

_VECTORS = {"LGL", "INT", "REAL", "CPLX", "STR"}
_ATTRIBUTES = {b"names", b"dim", b"dimnames", b"class", b"levels", b"row.names", b"units", b"na_values", b"na_range"}


def _null() -> RObject:
    from rdata.parser import RObject, RObjectInfo, RObjectType

    return RObject(RObjectInfo(RObjectType.NILVALUE, False, False, False, 0, 0), None, None)


def _attributes(node: RObject | None) -> RObject:
    """Those of a chain of attributes that say what the values are."""
    if node is None or node.tag is None:
        return _null()
    name, (value, rest) = (node.tag.referenced_object or node.tag).value.value, node.value
    if name not in _ATTRIBUTES:
        return _attributes(rest)
    # rdata cannot convert a table() whose dimensions have blank names.
    return replace(node, value=(replace(value, attributes=None), _attributes(rest)))


def _data_only(node: RObject) -> RObject:
    """The object with NULL for each function, formula or environment in it. rdata fails on many of those."""
    kind = node.info.type.name
    if kind not in {*_VECTORS, "VEC", "LIST"}:
        return _null()
    value = node.value if kind in _VECTORS else [_data_only(part) for part in node.value]
    attributes = _attributes(node.attributes)
    return replace(node, value=value, attributes=attributes if attributes.tag else None)


def _floats(values: Any) -> Floats:
    return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)


def _finite(values: Any) -> Floats:
    """R's min() and max() of no dates are infinite, and pandas can hold those only as missing."""
    numbers = _floats(values)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _factor(codes: Any, attrs: Attributes, ordered: bool = False) -> pd.Categorical:
    """R lets a level be NA, as addNA() makes it, or occur twice."""
    places, levels = pd.factorize(np.asarray(attrs["levels"], dtype=object))
    known = np.append(-1, places)[np.ma.filled(codes, 0).astype(int)]
    return pd.Categorical.from_codes(known, pd.Index(levels.tolist()), ordered)


def _difftime(values: Any, attrs: Attributes) -> pd.TimedeltaIndex:
    unit: Any = {"secs": "s", "mins": "min", "hours": "h", "days": "D", "weeks": "W"}[str(attrs["units"][0])]
    return pd.to_timedelta(_finite(values), unit=unit)


def _spss(values: Any, attrs: Attributes) -> Any:
    """haven keeps SPSS's missing-value codes among the values, and lists them beside."""
    series = pd.Series(np.asarray(values) if values.dtype.kind in "UO" else _floats(values))
    missing = series.isin(np.asarray(attrs.get("na_values", [])))
    if "na_range" in attrs:
        missing |= series.between(*attrs["na_range"])
    return series.mask(missing).array


def _matrix(values: Any) -> pd.DataFrame:
    """As R's as.data.frame(): unnamed columns are V1, V2, ..., and row names are the subjects."""
    names = getattr(values, "indexes", {})
    rows = names["dim_0"].rename("subject") if "dim_0" in names else None
    columns = list(names.get("dim_1", [f"V{j + 1}" for j in range(values.shape[1])]))
    return pd.DataFrame(_floats(values), rows, columns)


def _is_matrix(values: Any) -> bool:
    return getattr(values, "ndim", 0) == 2 and not isinstance(values, pd.DataFrame) and values.dtype.kind in "biuf"


def _flat(name: str, values: Any) -> Iterator[tuple[str, Any]]:
    """A column as plain vectors. One from scale() stays one, and a Surv `s` becomes s.time and s.status."""
    values = _matrix(values) if _is_matrix(values) else values
    if isinstance(values, pd.DataFrame):
        yield from ((name if values.shape[1] == 1 else f"{name}.{part}", v.array) for part, v in values.items())
    elif getattr(values, "ndim", 0) == 1:
        yield name, values.values if hasattr(values, "dims") else values


def _frame(columns: Any, attrs: Attributes) -> pd.DataFrame:
    from rdata import conversion

    rows = conversion.dataframe_constructor({}, attrs).index
    named = columns.items() if isinstance(columns, Mapping) else ()
    vectors = {name: v for column in named for name, v in _flat(*column) if len(v) == len(rows)}
    return conversion.dataframe_constructor(vectors, attrs)


_CLASSES: dict[Any, Any] = {
    "data.frame": _frame,
    "factor": _factor,
    "ordered": partial(_factor, ordered=True),
    "Date": lambda values, _: pd.to_datetime(_finite(values), unit="D", errors="coerce"),
    "POSIXct": lambda values, _: pd.to_datetime(_finite(values), unit="s", utc=True, errors="coerce"),
    "difftime": _difftime,
    "haven_labelled_spss": _spss,
    # bit64 keeps each integer in the bits of a double, and the smallest one stands for NA.
    "integer64": lambda values, _: pd.arrays.IntegerArray(bits := values.view(np.int64), bits == -(2**63)),
}


def read_r(path: Path, encoding: str | None) -> dict[str, pd.DataFrame]:
    """The data frames and numeric matrices in a file, by name."""
    from rdata import conversion, parser

    with warnings.catch_warnings():
        # Subclasses such as tibbles are read as the data frames that they are.
        warnings.filterwarnings("ignore", "Missing constructor|Unknown encoding|Wrong extension|Unknown file type")
        parsed = parser.parse_file(path)
        parsed = replace(parsed, object=_data_only(parsed.object))
        found = conversion.convert(parsed, constructor_dict=_CLASSES, default_encoding=encoding)
    objects = found if isinstance(found, Mapping) else {path.stem: found}
    tables = {str(name): _matrix(each) if _is_matrix(each) else each for name, each in objects.items()}
    return {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame)}
