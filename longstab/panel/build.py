"""Validate a long frame, account for every row and subject, and sort it into a panel."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats, Ints
from longstab.panel.codes import Codes, NaValues, as_codes, declared_by, refuse_codes, without_codes
from longstab.panel.columns import as_names, column, covariate, listed, outcome, shown
from longstab.panel.layouts import as_long
from longstab.panel.model import Curves, Long, Panel, Schema
from longstab.panel.subjects import by_id, encode_ids, subject_codes, subject_weights, trait
from longstab.panel.times import read_times

MOST_OUTCOMES, MOST_VISITS = 20, 100_000  # A joint model costs the cube of the number of outcomes.
# Rows are taken for copies if this many visits, and this share of them, have several rows, and those differ less than
# this fraction as often as successive visits do.
FEWEST_COPIES, COPIED_SHARE, COPIES_DIFFER = 10, 0.2, 0.75


def make_panel(
    data: Any,
    *,
    id: Hashable | Sequence[Hashable] = None,
    time: Hashable | Sequence[Hashable] = None,
    y: Hashable | Sequence[Hashable] = None,
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    covariates: str | Sequence[str] = (),
    traits: str | Sequence[str] = (),
    since_first_visit: bool = False,
    min_visits: int = 1,
    na_values: NaValues = None,
    allow_repeats: bool = False,
    like: Schema | None = None,
) -> Panel:
    """Validate longitudinal data and sort them into arrays.

    Parameters
    ----------
    data : DataFrame, 2-D or 3-D array, xarray object, FDataGrid, FDataIrregular or Panel
        A long frame (pandas or polars) has one row per visit. Without `time`, a frame is wide: one row per subject,
        and columns labelled by their times. A Panel is returned as it is.
    id : str or list of str, optional
        The column or columns that identify a subject.
    time : str or list, optional
        The column of numbers, dates, durations, periods or ordered categories. For a wide frame, a list with a number
        or a column of times for each column of `y`.
    y : str or list of str, optional
        The outcome or outcomes. For a wide frame, the columns of its one outcome. "first:last" is a run of columns.
    groups, strata : str, Series, mapping or array, optional
        A column that is constant within each subject, labels by subject id, or one label per row of `data`.
    weights : str, Series, mapping or array, optional
        Survey weights above zero, given like `groups`.
    covariates : list of str, optional
        Columns to keep beside each observed value.
    traits : list of str, optional
        More such columns, which hold one value for each subject. It may stand on any of the subject's rows.
    since_first_visit : bool, default False
        Count time from each subject's first visit with an observed outcome.
    min_visits : int, default 1
        Leave out subjects with fewer rows that hold an observed outcome.
    na_values : list of float or str, optional
        Codes for a missing outcome, such as ``[-99]``. A value that looks like a code and is not among them is refused,
        unless ``[]`` says that every value is real. The default is what `longstab.read` was told, or else `like`.
    allow_repeats : bool, default False
        Take rows that repeat a subject's time and value as true measurements. By default many such rows are refused,
        as stacked imputations or a file appended to itself.
    like : Schema, optional
        Read new data as an earlier panel was read: with its columns (unless `id`, `time` or `y` name others), time
        scale, covariates, `since_first_visit`, `min_visits` and `allow_repeats`.

    Returns
    -------
    Panel
        It does not depend on the order of the rows, and it counts every row and subject that is not used.

    Examples
    --------
    >>> visits = pd.DataFrame({"chick": ["b", "a", "a", "c"], "day": [0, 2, 0, 0], "weight": [40, 51, 42, None]})
    >>> panel = make_panel(visits, id="chick", time="day", y="weight")
    >>> panel.ids.tolist(), panel.outcomes[0].y.tolist()
    (['a', 'b'], [42.0, 51.0, 40.0])
    >>> panel.left_out.to_dict()
    {'c': 'no observed outcome'}
    """
    if isinstance(data, Panel):
        if weights is not None:
            raise ValueError("A Panel is used as it is. Give weights= to the make_panel that makes it.")
        return data
    if like:
        covariates, since_first_visit, min_visits = like.covariates, like.since_first_visit, like.min_visits
        traits, allow_repeats = like.traits, allow_repeats or like.allow_repeats
    if not isinstance(min_visits, int | np.integer) or min_visits < 1:
        raise ValueError(f"min_visits must be a whole number of at least 1, not {min_visits!r}.")
    adjusters = tuple(dict.fromkeys([*as_names(covariates), *as_names(traits)]))
    others = (*adjusters, *(name for name in (groups, strata, weights) if _is_name(name)))
    long = as_long(data, id, time, y, others, like)
    _check_roles(long)

    subject, ids = encode_ids(long.frame, long.id)
    _check_visits(subject, ids)

    def owner(row: int) -> str:
        return f"subject {shown(ids[subject[row]])}" if subject[row] >= 0 else "a row without an id"

    times = read_times(column(long.frame, long.time, "time"), owner, like)
    codes, declared = _codes(na_values, data, like)
    values = [outcome(without_codes(column(long.frame, name, "y"), codes), owner) for name in long.y]
    extra = {str(name): covariate(column(long.frame, name, "covariates"), owner) for name in adjusters}
    extra |= {name: trait(extra[name].rename(name), subject, ids) for name in map(str, as_names(traits))}

    observed = ~np.logical_and.reduce([np.isnan(value) for value in values])
    _check_ids(observed & (subject < 0), long)
    needs = {"missing outcome": observed, "missing time": ~pd.isna(times.values)}
    if extra:
        needs["missing covariate"] = np.logical_and.reduce([value.notna().to_numpy() for value in extra.values()])
    used, kept, left_out, unused_rows = _select(subject, ids, needs, min_visits)
    if isinstance(data, pd.DataFrame):
        unused_rows |= data.attrs.get("unused_rows", {})  # The rows that `read` set aside.

    rows: Any = slice(None) if used.all() else np.flatnonzero(used)
    position = (np.cumsum(kept) - 1)[subject[rows]] if len(left_out) else subject[rows]
    at, unit, origin = times.scale(rows, like)
    if since_first_visit:
        first = np.full(kept.sum(), np.inf)
        np.minimum.at(first, position, at)
        at, origin = at - first[position], None
    table = pd.DataFrame(extra).iloc[rows] if extra else None
    outcomes = tuple(_curves(position, at, value[rows], table, int(kept.sum())) for value in values)
    if like and len(outcomes) != len(like.y):
        raise ValueError(f"The new data need one outcome for each that was analysed: {listed(like.y)}.")
    for i, (name, curves) in enumerate(zip(long.y, outcomes, strict=True)):
        if not like:
            _check_varies(curves.y, name)
        if not allow_repeats:
            _refuse_copies(curves, name, ids[kept])
        refuse_codes(curves.y, name, declared, (like.y_low[i], like.y_high[i]) if like and like.y_low else ())

    def units(labels: Any, role: str) -> Ints | None:
        if labels is None:
            return None
        return subject_codes(*_labelled(labels, role, data, long, subject, ids), ids, np.flatnonzero(kept), role)

    schema = like or Schema(
        id=tuple(map(str, long.id)),
        time=str(long.time),
        y=tuple(map(str, long.y)),
        time_kind="position" if long.layout == "array" else times.kind,
        time_unit=unit,
        time_origin=origin,
        time_categories=times.categories,
        since_first_visit=bool(since_first_visit),
        covariates=tuple(extra),
        traits=tuple(map(str, as_names(traits))),
        groups=_name(groups, "groups"),
        strata=_name(strata, "strata"),
        weights=_name(weights, "weights"),
        min_visits=int(min_visits),
        layout=long.layout,
        wide_columns=long.wide_columns,
        wide_times=long.wide_times,
        inferred_labels=tuple(long.inferred),
        inferred_times=tuple(long.inferred.values()),
        id_is_row=long.id_is_row,
        na_values=declared,
        y_low=tuple(float(curves.y.min()) for curves in outcomes),
        y_high=tuple(float(curves.y.max()) for curves in outcomes),
        allow_repeats=bool(allow_repeats),
    )
    if weights is not None:
        weights = subject_weights(*_labelled(weights, "weights", data, long, subject, ids), ids, np.flatnonzero(kept))
    codes_of_units = units(groups, "groups"), units(strata, "strata")
    return Panel(ids[kept], outcomes, schema, *codes_of_units, left_out, unused_rows, weights)


def _codes(na_values: NaValues, data: object, like: Schema | None) -> tuple[Codes | None, Codes | None]:
    """The codes to blank, and the declaration that holds for these data."""
    given, by_read = as_codes(na_values), declared_by(data)
    if given is not None:
        return given, given
    earlier = as_codes(like.na_values) if like and by_read != () else None
    # Those of `read` are not blanked again: the frame may have been rescaled since.
    return earlier, by_read if earlier is None else earlier


def _is_name(labels: Any) -> bool:
    return labels is not None and not pd.api.types.is_list_like(labels)


def _name(labels: Any, role: str) -> str | None:
    if labels is None:
        return None
    return str(labels if _is_name(labels) else getattr(labels, "name", None) or role)


def _labelled(labels: Any, role: str, data: Any, long: Long, subject: Ints, ids: pd.Index) -> tuple[pd.Series, Ints]:
    """The labels that `groups`, `strata` or `weights` stands for, and the subject of each."""
    if _is_name(labels):
        return column(long.frame, labels, role), subject
    if hasattr(labels, "to_series") and hasattr(labels, "dims"):
        labels = labels.to_series()
    if isinstance(labels, pd.Series) and isinstance(data, pd.DataFrame) and _by_row(labels, data, long, role):
        labels = labels.reindex(data.index)
    elif isinstance(labels, pd.Series | Mapping):
        return by_id(labels, ids, role), np.arange(len(ids))
    owners = subject
    if long.layout == "wide":
        owners = subject[:: len(subject) // len(data)]
    elif long.layout != "long":
        owners = pd.unique(subject)
    if np.shape(labels) != owners.shape:
        raise ValueError(
            f"{role} has the shape {np.shape(labels)}, but the data have {len(owners)} rows. Pass a column's name, "
            "a Series indexed by subject id, or one label per row."
        )
    return pd.Series(labels).rename(role), owners


def _by_row(labels: pd.Series, data: pd.DataFrame, long: Long, role: str) -> bool:
    """Whether a Series is indexed like the frame's rows, as df["site"] is, and not by subject id."""
    if tuple(labels.index.names) == long.id:
        return False
    if labels.index.equals(data.index):
        return True
    if labels.index.nlevels > 1 or not labels.index.is_unique or not data.index.isin(labels.index).all():
        return False
    if len(labels) != len(data) and long.id[0] in data.columns:
        raise ValueError(
            f"The index of {role} could hold row labels or subject ids. Pass a column's name or, for ids, name the "
            f"index: .rename_axis({shown(long.id[0])})."
        )
    return True


def _check_visits(subject: Ints, ids: pd.Index) -> None:
    counts = np.bincount(subject + 1, minlength=2)[1:]
    if counts.max() > MOST_VISITS:
        raise ValueError(
            f"Subject {shown(ids[int(counts.argmax())])} has {counts.max():,} rows, and the limit is "
            f"{MOST_VISITS:,}. Check that id names the subject, or average the values over longer periods."
        )


def _check_roles(long: Long) -> None:
    if len(long.y) > MOST_OUTCOMES:
        raise ValueError(
            f"y has {len(long.y):,} outcomes, and the limit is {MOST_OUTCOMES}. Choose fewer, or combine them into "
            "scores. If the columns are one outcome at several times, give those as time=[...]."
        )
    names = [*long.id, long.time, *long.y]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"Column {shown(name)} is given twice among id, time and y. Each needs its own column.")
    if len(long.frame) == 0:
        raise ValueError("The data have no rows. Check the filter or the file that they came from.")


def _check_ids(orphans: Bools, long: Long) -> None:
    if orphans.any():
        raise ValueError(
            f"The id {listed(long.id)} is missing in {orphans.sum()} of the rows with an observed outcome, first at "
            f"index {shown(long.frame.index[int(orphans.argmax())])}. Fill it in (with .ffill(), if it is written only "
            "on each subject's first row), or drop those rows."
        )


def _check_varies(values: Floats, name: Hashable) -> None:
    if len(values) == 0:
        raise ValueError(f"The outcome {shown(name)} has no observed value. Leave it out of y.")
    if values.min() == values.max():
        raise ValueError(
            f"The outcome {shown(name)} is constant: every value is {values[0]:g}, so there is nothing to cluster. "
            "Check that y names the right column."
        )


def _refuse_copies(curves: Curves, name: Hashable, ids: pd.Index) -> None:
    """Refuse stacked copies of the data, in which each visit would count several times.

    True replicate measurements differ from each other nearly as often as successive visits do. Copies never differ,
    and imputations only where a value was missing.
    """
    is_first = np.append(True, curves.time[1:] != curves.time[:-1])
    is_first[curves.offsets[:-1][curves.n_visits > 0]] = True
    if is_first.all():
        return
    starts = np.flatnonzero(is_first)  # Of each visit's rows, which are sorted by value.
    sizes = np.diff(starts, append=len(is_first))
    repeated = sizes > 1
    if repeated.sum() < max(FEWEST_COPIES, COPIED_SHARE * len(starts)):
        return
    lowest, highest = curves.y[starts], curves.y[starts + sizes - 1]
    differ_within = np.mean(lowest[repeated] != highest[repeated])
    differ_between = np.mean(lowest[1:] != highest[:-1])
    if differ_within < COPIES_DIFFER * differ_between:
        copied = repeated & (lowest == highest)
        row = starts[copied.argmax()]
        raise ValueError(
            f"The data look like stacked imputations, or a file appended to itself: {copied.sum():,} of "
            f"{len(starts):,} visits have several rows with the same {shown(name)}, as subject "
            f"{shown(ids[curves.subject[row]])} has at time {curves.time[row]:g}. Analyse one imputation at a time, or "
            "drop the copies. If the rows are true replicate measurements, pass allow_repeats=True."
        )


def _select(
    subject: Ints, ids: pd.Index, needs: dict[str, Bools], min_visits: int
) -> tuple[Bools, Bools, pd.Series, dict[str, int]]:
    """The rows and subjects to analyse, why each other subject is left out, and the other rows' count by reason."""
    used = np.ones(len(subject), dtype=bool)
    reasons = np.full(len(ids), "", dtype=object)
    kept = np.ones(len(ids), dtype=bool)
    unused: dict[str, int] = {}
    for reason, met in needs.items():
        if lost := np.count_nonzero(used & ~met):
            used &= met
            unused[reason] = int(lost)
            gone = kept & (np.bincount(subject[used], minlength=len(ids)) == 0)
            reasons[gone] = "no observed outcome" if reason == "missing outcome" else f"{reason} at every visit"
            kept &= ~gone
    if min_visits > 1:
        few = kept & (np.bincount(subject[used], minlength=len(ids)) < min_visits)
        if few.any():
            reasons[few] = reason = f"fewer than {min_visits} visits"
            unused[reason] = int(np.count_nonzero(used & few[subject]))
            used &= ~few[subject]
            kept &= ~few
    if not kept.any():
        counts = ", ".join(f"{reason}: {count}" for reason, count in unused.items())
        raise ValueError(
            f"No subject is left to analyse, because no row can be used ({counts}). "
            + ("Lower min_visits." if f"fewer than {min_visits} visits" in unused else "Check those columns.")
        )
    return used, kept, pd.Series(reasons[~kept], index=ids[~kept], dtype=object), unused


def _order(subject: Ints, time: Floats, y: Floats, covariates: pd.DataFrame | None) -> Ints:
    """The permutation that sorts rows by subject, time, value and covariates."""
    within = subject[1:] == subject[:-1]
    if np.all((subject[1:] > subject[:-1]) | (within & (time[1:] >= time[:-1]))):
        order, same = np.arange(len(subject)), within & (time[1:] == time[:-1])
    else:
        # One integer key sorts several times faster than two keys; only tied rows need the others.
        rank, distinct = pd.factorize(time, sort=True)
        key = subject * len(distinct) + rank
        order = np.argsort(key)
        same = np.diff(key[order]) == 0
    if same.any():
        tied = np.append(same, False) | np.append(False, same)
        rows, run = order[tied], np.cumsum(np.append(False, ~same)[tied])
        if covariates is not None:
            rows = rows[np.lexsort([*(pd.factorize(v.iloc[rows], sort=True)[0] for _, v in covariates.items()), run])]
        # Complex numbers sort by real, then imaginary part, and unlike lexsort this profits from the sorted runs.
        order[tied] = rows[np.argsort(run + 1j * y[rows], kind="stable")]
    return order


def _curves(subject: Ints, time: Floats, y: Floats, covariates: pd.DataFrame | None, n_subjects: int) -> Curves:
    """One outcome's observed rows, sorted."""
    seen = ~np.isnan(y)
    if not seen.all():
        subject, time, y = subject[seen], time[seen], y[seen]
        covariates = None if covariates is None else covariates[seen]
    order = _order(subject, time, y, covariates)
    if covariates is not None:
        covariates = covariates.iloc[order].reset_index(drop=True)
        for name in covariates.select_dtypes("category"):
            covariates[name] = covariates[name].cat.remove_unused_categories()
    offsets = np.append(0, np.cumsum(np.bincount(subject, minlength=n_subjects)))
    return Curves(offsets, time[order], y[order], covariates)
