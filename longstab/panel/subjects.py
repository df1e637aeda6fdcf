"""Who each row belongs to: subject ids, and what holds for all of a subject's rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Floats, Ints
from longstab.panel.columns import as_names, column, listed, shown


def _plain(distinct: pd.Index, name: Hashable) -> pd.Index:
    """Distinct labels in a dtype that netCDF can hold."""
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories[distinct.codes]
    if distinct.dtype == object:
        distinct = pd.Index(distinct.tolist(), tupleize_cols=False) if distinct.inferred_type != "string" else distinct
    kind = distinct.dtype.kind
    if kind == "M":
        dates = pd.DatetimeIndex(distinct)
        return dates if dates.tz is None else dates.tz_convert(None)
    if kind not in "biuf":
        text = distinct if distinct.inferred_type == "string" else [str(label) for label in distinct]
        return pd.Index(text, dtype=object)
    numbers = distinct.to_numpy(dtype=getattr(distinct.dtype, "numpy_dtype", None))
    if kind == "f":
        if np.any(np.abs(numbers) > 2.0 ** (np.finfo(numbers.dtype).nmant + 1)):
            raise ValueError(
                f"Column {shown(name)} holds labels such as {np.abs(numbers).max():.0f} as {numbers.dtype}, which "
                "cannot keep all their digits, so different ones may have merged. Read it as integers or as text."
            )
        if np.any(numbers % 1 != 0):
            return pd.Index(numbers.astype(np.float64))
    return pd.Index(numbers.astype(np.uint64 if kind == "u" and numbers.max(initial=0) >= 2**63 else np.int64))


def _in_order(codes: Ints, distinct: pd.Index) -> tuple[Ints, pd.Index]:
    """Renumber the codes so that the labels are sorted; -1 stays."""
    if distinct.is_monotonic_increasing:
        return codes, distinct
    if distinct.dtype == object:
        # Python's sort compares text several times faster than NumPy's sort of objects.
        order = np.array(sorted(range(len(distinct)), key=distinct.tolist().__getitem__))
    else:
        order = distinct.argsort()
    rank = np.full(len(order) + 1, -1)
    rank[order] = np.arange(len(order))
    return rank[codes], distinct[order]


def encode(values: pd.Series) -> tuple[Ints, pd.Index]:
    """Each row's position among the sorted distinct labels (-1 if missing or blank), and those labels."""
    try:
        seen, found = pd.factorize(values)
    except TypeError as error:
        raise ValueError(f"Column {shown(values.name)} must hold numbers or text as labels ({error}).") from None
    codes, distinct = _in_order(seen, _plain(pd.Index(found), values.name))
    if distinct.dtype != object:
        return codes, distinct
    text = distinct.to_numpy()
    twice = text[1:][text[1:] == text[:-1]]
    if len(twice):
        raise ValueError(
            f"Column {shown(values.name)} holds {twice[0]} both as text and as another type. If these are the same, "
            "convert the column with .astype(str)."
        )
    blank = np.array([not label.strip() for label in text], dtype=bool)
    if blank.any():
        return np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[codes], distinct[~blank]
    return codes, distinct


def encode_ids(frame: pd.DataFrame, names: Sequence[Hashable]) -> tuple[Ints, pd.Index]:
    """Like `encode`, for an id of one column or several. Several are joined as "site/number"."""
    parts = [encode(column(frame, name, "id")) for name in names]
    if len(parts) == 1:
        return parts[0]
    known = np.all([codes >= 0 for codes, _ in parts], axis=0)
    joint = np.zeros(known.sum(), dtype=np.int64)
    joined = np.array([""], dtype=object)
    for position, (codes, distinct) in enumerate(parts):
        # Escaping keeps ("a/b", "c") apart from ("a", "b/c").
        text = np.array([str(label).replace("\\", "\\\\").replace("/", "\\/") for label in distinct], dtype=object)
        joint, pairs = pd.factorize(joint * len(text) + codes[known])
        joined = joined[pairs // len(text)] + ("/" if position else "") + text[pairs % len(text)]
    subject = np.full(len(frame), -1)
    subject[known] = joint
    return _in_order(subject, pd.Index(joined, dtype=object))


def subject_ids(frame: pd.DataFrame, columns: Hashable | Sequence[Hashable]) -> pd.Index:
    """Each row's subject, spelt as in a result's ``subject`` coordinate.

    Parameters
    ----------
    frame : pandas.DataFrame
        Any table with the id among its columns or index levels.
    columns : str or list of str
        The id column, or the columns that make up the id.

    Returns
    -------
    pandas.Index
        One id per row.

    Examples
    --------
    >>> subject_ids(pd.DataFrame({"site": ["Oslo", "Lund"], "no": [7, 7]}), ["site", "no"]).tolist()
    ['Oslo/7', 'Lund/7']
    """
    codes, ids = encode_ids(frame, as_names(columns))
    if np.any(codes < 0):
        raise ValueError(
            f"The id {listed(as_names(columns))} is missing in {np.sum(codes < 0)} of {len(codes)} rows. "
            "Fill it in, or drop those rows."
        )
    return ids[codes]


def by_id(labels: Any, ids: pd.Index, role: str) -> pd.Series:
    """The entries of a Series or mapping for these ids, missing where it has none."""
    series = labels if isinstance(labels, pd.Series) else pd.Series(dict(labels))
    levels = [f"id of {role} {level + 1}" for level in range(series.index.nlevels)]
    keys = subject_ids(series.index.set_names(levels).to_frame(index=False), levels)
    codes, distinct = encode(series.rename(role))
    keyed, distinct_keys = pd.factorize(keys)
    per_key = _constant_within(codes, keyed, distinct_keys, distinct, role)
    found = np.append(per_key, -1)[distinct_keys.get_indexer(ids)]
    return pd.Series(pd.Categorical.from_codes(found, distinct), name=role)


def _constant_within(codes: Ints, subject: Ints, ids: pd.Index, distinct: pd.Index, what: str) -> Ints:
    """Each subject's one code, or -1 if none of its rows has one."""
    given = (codes >= 0) & (subject >= 0)
    codes, subject = codes[given], subject[given]
    result = np.full(len(ids), -1)
    result[subject] = codes
    differs = result[subject] != codes
    if differs.any():
        who = subject[differs].min()
        raise ValueError(
            f"{what} must be constant within a subject, but subject {shown(ids[who])} has "
            f"{listed(distinct[np.unique(codes[subject == who])])}. Give each subject one value or, if ids repeat "
            "across sites, name both columns: id=[site, number]."
        )
    return result


def subject_codes(values: pd.Series, subject: Ints, ids: pd.Index, kept: Ints, role: str) -> Ints:
    """The group or stratum (0, 1, ... in sorted order) of the subjects at `kept`, from one label per row."""
    codes, distinct = encode(values)
    what = role if values.name == role else f"Column {shown(values.name)} ({role})"
    result = _constant_within(codes, subject, ids, distinct, what)[kept]
    if np.any(result < 0):
        raise ValueError(
            f"{what} has no value for subject {listed(ids[kept[result < 0]], 5)}. Give every subject one; a Series "
            "or mapping must be indexed by subject id."
        )
    return np.unique(result, return_inverse=True)[1]


def trait(values: pd.Series, subject: Ints, ids: pd.Index) -> pd.Series:
    """Each row's value of a column that describes subjects. It is missing only if none of the subject's rows has it."""
    codes, distinct = pd.factorize(values)
    own = _constant_within(codes, subject, ids, pd.Index(distinct), f"Column {shown(values.name)}")
    return pd.Series(pd.Index(distinct).array.take(np.append(own, -1)[subject], allow_fill=True), dtype=values.dtype)


def subject_weights(values: pd.Series, subject: Ints, ids: pd.Index, kept: Ints) -> Floats:
    """The survey weights of the subjects at `kept`, with mean 1, from one for each row."""
    what = "weights" if values.name == "weights" else f"Column {shown(values.name)} (weights)"
    codes, distinct = pd.factorize(values.astype(object))
    own = _constant_within(codes, subject, ids, pd.Index(distinct), what)[kept]
    if np.any(own < 0):
        raise ValueError(
            f"{what} has no value for subject {listed(ids[kept[own < 0]], 5)}. Give every subject one, or drop those "
            "subjects; a Series or mapping must be indexed by subject id."
        )
    weights = np.asarray(pd.to_numeric(pd.Series(distinct), errors="coerce"), float)[own]
    if (bad := ~(np.isfinite(weights) & (weights > 0))).any():
        raise ValueError(
            f"{what} must be a finite number above zero, but is {listed(distinct[pd.unique(own[bad])], 3)} for subject "
            f"{listed(ids[kept[bad]], 5)}. Correct it, or drop the subjects who are outside the survey's sample."
        )
    relative = weights / weights.max()  # Equal weights then come out as exactly 1.
    return relative / relative.mean()
