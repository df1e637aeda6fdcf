"""The user's outside variables, as one value for each subject of a result."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import results
from longstab._typing import Bools
from longstab.api import as_fit
from longstab.formulas import columns_in, design_of, quoted
from longstab.panel import columns, subject_ids
from longstab.panel.codes import NaValues, as_codes, declared_by, refuse_codes, without_codes
from longstab.panel.columns import listed, shown
from longstab.panel.times import read_times
from longstab.results.partition import focus
from longstab.results.text import counted, unquoted

MAX_LEVELS = 20
FEWEST_SUBJECTS = 12
ADVICE = "Use the columns of data=, and check that no numeric one is held as text."


def with_clusters(
    ds: xr.Dataset, function: str, representation: str | None, clusterer: str | None
) -> tuple[xr.Dataset, str]:
    """One clusterer's result in the shape of `stability`'s, and the representation to show."""
    ds = as_fit(ds, representation, clusterer, scores=True)
    ds, name = focus(results.with_subjects(ds), representation, clusterer)
    ds = results.with_subjects(ds)
    if ds.sizes["cluster"] < 2:
        raise ValueError(f"This model has k=1, and longstab.{function} compares clusters. Fit it with k=2 or more.")
    return ds, name


class Variables:
    """Finds a variable by its column in `data`, or by id, and lines it up with the result's subjects."""

    def __init__(self, ds: xr.Dataset, data: pd.DataFrame | None) -> None:
        if data is not None and not isinstance(data, pd.DataFrame):
            raise ValueError(f"data must be a pandas DataFrame, not a {type(data).__name__}. Convert it first.")
        self.ids, self.left_out = ds.indexes["subject"], ds["left_out"].to_index()
        settings = results.settings_of(ds)
        self.schema, self.data = settings.schema, data
        # The columns that the classes rest on besides the trajectory, and the option that brought each in.
        model = settings.model
        self.seen = dict.fromkeys(columns_in(model.membership_formula or "1", ADVICE), "membership")
        self.seen |= dict.fromkeys(columns_in(model.hazard_formula or "1", ADVICE), "hazard")
        self.seen |= dict.fromkeys(model.event_columns, "event")
        self.at_first_visit: list[str] = []

    def owner(self, position: int) -> str:
        return f"subject {shown(self.ids[position])}"

    def unseen(self, values: pd.Series) -> pd.Series:
        """The variable, unless it helped to make the classes."""
        if option := self.seen.get(str(values.name)):
            raise ValueError(
                f"{shown(values.name)} is in the clusterer's {option}=, so the classes were made with it, and it would "
                "count twice. Read its effect in the model's .longstab.parameters(), or fit the model without it."
            )
        return values

    def read(self, given: Any, role: str, may_vary: bool = False) -> pd.Series:
        """One value a subject, missing where there is none. A column that may vary is read at the first visit."""
        if isinstance(given, xr.DataArray):
            given = given.to_series() if given.dims == ("subject",) and "subject" in given.coords else given.values
        if isinstance(given, pd.DataFrame):
            raise ValueError(f"{role} must be one variable. Pass the frame as data=, and name its column.")
        if isinstance(given, pd.Series | Mapping):
            values = given if isinstance(given, pd.Series) else pd.Series(dict(given))
            values = values.rename(role if values.name is None else str(values.name))
            return self._per_subject(values, self._index_positions(values.index, role, isinstance(given, Mapping)))
        if pd.api.types.is_list_like(given):
            if np.shape(given) != (len(self.ids),):
                raise ValueError(
                    f"{role} has the shape {np.shape(given)}, but the result has {len(self.ids)} subjects. Give one "
                    "value for each, in the order of ds.subject; or a Series indexed by id; or a column name and data=."
                )
            return pd.Series(given, name=role)
        if self.data is None:
            raise ValueError(f"{role} is given as the column {shown(given)}, so pass the frame that holds it as data=.")
        return self._per_subject(columns.column(self.data, given, role), self._row_positions(self.data), may_vary)

    def decoded(self, values: pd.Series, na_values: NaValues, is_time: bool = False) -> pd.Series:
        """A variable without its declared codes. A far time such as 999 is a usual way to write censoring."""
        codes = as_codes(na_values)
        values = without_codes(values, codes)
        if not is_time and values.dtype.kind in "iuf":
            declared = declared_by(self.data) if codes is None else codes
            refuse_codes(columns.outcome(values, self.owner), values.name, declared)
        return values

    def _row_positions(self, data: pd.DataFrame) -> np.ndarray:
        names = self.schema.id
        by_row = self.schema.time_kind == "position" or self.schema.id_is_row
        if (by_row and not set(names) <= set(columns.labels(data))) or not names:
            return self._index_positions(data.index, "data", trusted=False)
        named = np.all([columns.column(data, name, "id").notna() for name in names], axis=0)
        positions = np.full(len(data), -1)
        positions[named] = self._positions(subject_ids(data[named], names), "data")
        return positions

    def _index_positions(self, index: pd.Index, role: str, trusted: bool) -> np.ndarray:
        levels = [f"index of {role} ({level})" for level in range(index.nlevels)]
        keys = subject_ids(index.set_names(levels).to_frame(index=False), levels)
        positions = self._positions(keys, role)
        # Row numbers overlap with whole-number ids, and would give subjects each other's values.
        strangers = keys[(positions < 0) & ~keys.isin(self.left_out)]
        if len(strangers) and not trusted and index.names == [None]:
            raise ValueError(
                f"The index of {role} has no name, and holds {listed(strangers, 3)}, which are not subjects of the "
                "result. If these are row numbers, name the column and pass its frame as data=. If they are ids, "
                "name the index: .rename_axis('id')."
            )
        return positions

    def _positions(self, keys: pd.Index, role: str) -> np.ndarray:
        positions = self.ids.get_indexer(keys)
        if not np.any(positions >= 0):
            raise ValueError(
                f"No id in {role} ({listed(keys.unique(), 3)}) is a subject of the result ({listed(self.ids, 3)}). "
                "Give both the same type and spelling."
            )
        return positions

    def _per_subject(self, values: pd.Series, positions: np.ndarray, may_vary: bool = False) -> pd.Series:
        rows = np.flatnonzero(positions >= 0)
        values = values.reset_index(drop=True)
        by_subject = values.iloc[rows].groupby(positions[rows])
        distinct = by_subject.nunique()
        if distinct.max() > 1:
            if not (may_vary and self.data is not None and self.schema.time in map(str, columns.labels(self.data))):
                who = int(distinct.index.to_numpy()[distinct.argmax()])
                raise ValueError(
                    f"{shown(values.name)} must have one value a subject, but {self.owner(who)} has "
                    f"{listed(by_subject.get_group(who).dropna().unique(), 3)}. Reduce it to one value first"
                    + (f", or add the column {shown(self.schema.time)} to use the first visit." if may_vary else ".")
                )
            time = columns.column(self.data, self.schema.time, "time").iloc[rows]
            times = read_times(time, lambda row: self.owner(positions[rows[row]])).values
            ranks = pd.Series(times, index=rows).rank().groupby(positions[rows])
            first = ranks.obj.index[ranks.obj == ranks.transform("min")]
            by_subject = values.iloc[first].groupby(positions[first])
            if (distinct := by_subject.nunique()).max() > 1:
                raise ValueError(
                    f"{shown(values.name)} has several values at the first visit of "
                    f"{self.owner(int(distinct.index.to_numpy()[distinct.argmax()]))}. If data= stacks imputations, "
                    "pass one at a time. Otherwise reduce it to one value a subject."
                )
            self.at_first_visit.append(str(values.name))
        return by_subject.first().reindex(range(len(self.ids)))

    def covariates(self, given: Any) -> tuple[str | None, pd.DataFrame]:
        """The formula of the covariates, and the columns that it uses."""
        if given is None or (not isinstance(given, str) and not len(given)):
            return None, pd.DataFrame(index=range(len(self.ids)))
        if self.data is None or isinstance(given, pd.DataFrame | pd.Series):
            raise ValueError("covariates must name columns, as in 'age + C(sex)'; pass the frame with them as data=.")
        formula = given.strip().removeprefix("~") if isinstance(given, str) else " + ".join(map(quoted, given))
        if re.match(r"[^('\"]*~", formula):
            raise ValueError(f"covariates takes the right side of a formula alone, as in 'age + sex', not {given!r}.")
        asked = columns_in(formula, ADVICE)
        names = [name for name in columns.labels(self.data) if str(name) in asked] if isinstance(given, str) else given
        found = {name: self.unseen(self.read(name, "a covariate", may_vary=True)) for name in names}
        used = {name: columns.covariate(values, self.owner) for name, values in found.items()}
        return formula, pd.DataFrame(used, index=range(len(self.ids)))


def count_used(reasons: Mapping[str, Bools], advice: str = "") -> tuple[Bools, dict[str, int]]:
    """Who is used, and how many are not, each under the first reason that applies."""
    used, counts = np.ones_like(next(iter(reasons.values()))), {}
    for name, applies in reasons.items():
        counts[name] = int(np.sum(used & applies))
        used &= ~applies
    if used.sum() < FEWEST_SUBJECTS:
        lost = "".join(f"; {name[2:].replace('_', ' ')}: {count}" for name, count in counts.items() if count)
        few = counted(int(used.sum()), "subject")
        raise ValueError(f"Only {few} can be compared, and {FEWEST_SUBJECTS} are needed{lost}.{advice}")
    return used, {"n_used": int(used.sum()), **counts}


def covariate_design(formula: str | None, frame: pd.DataFrame, used: Bools) -> tuple[pd.DataFrame, dict[str, Bools]]:
    """The covariates' model matrix for the subjects that are used, and which of its columns each variable enters.

    The matrix has full rank.
    """
    if formula is None:
        return pd.DataFrame(np.empty((used.sum(), 0))), {}
    data = {
        str(name): values.cat.remove_unused_categories() if values.dtype == "category" else values
        for name, values in frame[used].items()
    }
    with np.errstate(all="ignore"):
        learnt = design_of(formula, data, ADVICE)
        design = pd.DataFrame(learnt.matrix(data, used.sum()), columns=learnt.names)
    for term in design.columns[~np.isfinite(design.to_numpy()).all(axis=0)]:
        raise ValueError(
            f"The covariate {unquoted(term)} is not finite for every subject, as from log(0). Change the formula."
        )
    if design.shape[1] > len(design) / 2:
        raise ValueError(
            f"The covariates {unquoted(formula)!r} make {design.shape[1]} columns for {len(design)} subjects. "
            "Use fewer, and check that no numeric column is held as text."
        )
    terms = design.drop(columns="Intercept", errors="ignore").items()
    for name, values in [*((name, data[name]) for name in sorted(learnt.columns)), *terms]:
        if values.nunique() < 2:
            raise ValueError(f"The covariate {name} is constant over the {len(design)} subjects in use. Leave it out.")
    _refuse_collinear(design)
    return design, {name: learnt.uses(name) for name in columns_in(formula, ADVICE) if name in learnt.columns}


def _refuse_collinear(design: pd.DataFrame) -> None:
    triangle = np.linalg.qr(design.to_numpy() / np.linalg.norm(design, axis=0)).R
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < 1e-10).tolist():
        others = design.columns[:j][np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) > 1e-6]
        raise ValueError(
            f"The covariate {unquoted(design.columns[j])} is collinear with {unquoted(listed(others))} over the "
            f"{len(design)} subjects in use. Leave one of them out."
        )


def categories(values: pd.Series) -> pd.Categorical:
    """A variable's levels, in their own order if they have one. Blank text is missing."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        values = values.convert_dtypes()
        if values.dtype.kind not in "biuf":
            values = values.astype("string").str.strip().mask(lambda text: text == "")
    levels = pd.Categorical(values).remove_unused_categories()
    if len(levels.categories) > MAX_LEVELS:
        raise ValueError(
            f"{shown(values.name)} has {len(levels.categories)} categories ({listed(levels.categories, 4)}), and the "
            f"limit is {MAX_LEVELS}. Merge some or, if it is a measurement, convert it with pd.to_numeric."
        )
    return levels


def holds_numbers(values: pd.Series) -> bool:
    """Whether a variable is a measurement. One that is numbers but for some stray text is refused."""
    if isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.infer_dtype(values) == "boolean":
        return False
    if values.dtype.kind in "mM":
        raise ValueError(f"{shown(values.name)} holds dates or durations. Convert it to a number.")
    numbers, text = columns.parse_numbers(values)
    if 0 < text.sum() < np.isfinite(numbers).sum():
        raise ValueError(
            f"{shown(values.name)} mixes numbers with text ({listed(values[text].unique(), 3)}). Set the text to NaN "
            "if it means missing, or convert the column with .astype('category') if all values are labels."
        )
    return not text.any()
