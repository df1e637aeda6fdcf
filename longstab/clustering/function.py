"""Any pipeline as a clusterer: a function from the frame of one draw to labels."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from threading import Lock, RLock
from types import CodeType
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from longstab._typing import Floats, Ints
from longstab.clustering.base import Clusterer, failure_of, indicators
from longstab.mixture.search import Search
from longstab.panel import Curves, Panel, make_panel
from longstab.panel.columns import as_names, listed
from longstab.parameters import CONVERGED, FAILED, Parameters
from longstab.representations import Data, Features

ROW = "longstab row"

SEEDS = 2**31 - 1  # R's integers end here, and scikit-learn's seeds soon after.

_one_at_a_time, _bookkeeping = RLock(), Lock()


def _visits(curves: Curves) -> pd.MultiIndex:
    """A unique key for each row: its subject, its time, and its place among the subject's rows at that time."""
    keys = pd.DataFrame({"subject": curves.subject, "time": curves.time})
    return pd.MultiIndex.from_frame(keys.assign(repeat=keys.groupby(["subject", "time"]).cumcount()))


def other_columns(data: object, panel: Panel) -> pd.DataFrame | None:
    """The columns of a long frame that the panel does not hold, indexed as by `_visits`. None if there are none."""
    schema = panel.schema
    if not isinstance(data, pd.DataFrame) or schema.layout != "long":
        return None
    held = {schema.id[-1], schema.time, *schema.y, *schema.covariates}
    others = data.loc[:, [str(name) not in held for name in data.columns]]
    if others.columns.empty:
        return None
    # Reading the frame again with its rows numbered shows where each one went.
    like = replace(schema, covariates=(*schema.covariates, ROW))
    numbered = make_panel(data.assign(**{ROW: np.arange(len(data))}), like=like)
    outcomes = numbered.take(numbered.ids.get_indexer(panel.ids)).outcomes
    rows = pd.concat([own.covariates[ROW].set_axis(_visits(own)) for own in outcomes if own.covariates is not None])
    rows = rows[~rows.index.duplicated()]
    return others.iloc[rows.to_numpy(int)].set_axis(rows.index)


@dataclass(frozen=True, eq=False)
class Frames:
    """A table of the visits at which any outcome was observed, sorted by subject and time, to draw frames from."""

    table: pd.DataFrame  # All but the id and the outcomes.
    places: list[Ints]  # For each outcome, the table's row for each of its values.
    layout: Curves  # Each subject's rows in the table, and their times.

    @classmethod
    def of(cls, data: Data, others: pd.DataFrame | None) -> Frames:
        keys = [_visits(visits.curves) for visits in data]
        parts = [pd.DataFrame(v.curves.covariates, range(len(k))).set_axis(k) for v, k in zip(data, keys, strict=True)]
        table = pd.concat(parts)
        table = table[~table.index.duplicated()].sort_index()
        if others is not None:
            table = pd.concat([table, others.reindex(table.index)], axis=1)
        subject, time = (table.index.get_level_values(level).to_numpy() for level in ("subject", "time"))
        layout = Curves(np.searchsorted(subject, np.arange(data[0].n_subjects + 1)), time, time)
        return cls(table.reset_index(drop=True), [table.index.get_indexer(own) for own in keys], layout)

    def drawn(self, data: Data, fit: int, subjects: Ints) -> pd.DataFrame:
        """A long frame of these subjects, who may repeat, under the ids 1, 2, ... and with this fit's outcomes."""
        schema, rows = data[0].schema, self.layout.rows(subjects)
        ids = np.repeat(np.arange(1, len(subjects) + 1), self.layout.n_visits[subjects])
        own = {schema.id[-1]: ids, schema.time: self.layout.time[rows]}
        for visits, places in zip(data, self.places, strict=True):
            values = np.full(len(self.table), np.nan)
            values[places] = visits.y[fit % len(visits.y)]
            own[visits.name] = values[rows]
        rest = self.table.iloc[rows].reset_index(drop=True).drop(columns=list(own), errors="ignore")
        return pd.concat([pd.DataFrame(own), rest], axis=1)


def nearest_rule(x: Floats, members: Floats) -> tuple[Floats, Floats]:
    """A linear rule for ``x[subject, feature]``: a subject's cluster is the argmax of ``x @ slopes.T + offsets``.

    ``members[subject, cluster]`` counts how often each subject was given each label. Two rules are tried. Euclidean
    distance is that of k-means. Fisher's discriminant discounts the directions in which a class's own members vary, as
    a model with random effects does. It returns ``slopes[cluster, feature]`` and ``offsets[cluster]`` of the rule that
    reproduces more of the labels.
    """
    sizes = members.sum(axis=0)
    means = members.T @ x / np.maximum(sizes, 1)[:, None]
    subject, cluster = np.nonzero(members)
    deviations, counts = x[subject] - means[cluster], members[subject, cluster]
    within = (deviations.T * counts) @ deviations / sizes.sum()
    # One subject's worth of spread in every direction, which matters only where features outnumber subjects.
    ridge = np.trace(within) / sizes.sum() or 1.0
    discounted = np.linalg.solve(within + ridge * np.eye(len(within)), means.T).T

    rules = []
    for slopes, prior in (means, 0.0), (discounted, np.log(np.maximum(sizes, 1))):
        offsets = np.where(sizes > 0, prior - np.vecdot(slopes, means) / 2, np.finfo(float).min)
        rules.append((slopes, offsets))
    return max(rules, key=lambda rule: counts @ ((x[subject] @ rule[0].T + rule[1]).argmax(axis=1) == cluster))


class FunctionInput(NamedTuple):
    """The visits for the function, and the features by which it is extended to other subjects."""

    features: Features
    data: Data


def _instructions(code: CodeType) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        elif not isinstance(constant, frozenset):  # Its order differs between processes.
            yield constant


def _codes(returned: object, n: int, k: int, fewest: int) -> Ints:
    """What a function gave for the ids 1 to n, as numbers from 0, and −1 for an id without a label."""
    ids = pd.RangeIndex(1, n + 1)
    if isinstance(returned, pd.Series | Mapping):
        labels = pd.Series(returned)
        labels = labels.set_axis(labels.index.get_level_values(-1)).dropna()
    elif (values := np.asarray(returned)).shape == (n,):
        labels = pd.Series(values, ids).dropna()
    else:
        shape = f" of shape {values.shape}" if values.ndim else ""
        raise ValueError(f"It must return a label for each of the {n} ids, not a {type(returned).__name__}{shape}.")
    if len(unknown := labels.index[~labels.index.isin(ids)]):
        raise ValueError(f"Its labels must be indexed by the frame's ids, 1 to {n}, not by {listed(unknown[:3])}.")
    if labels.index.has_duplicates and (labels.groupby(level=0).nunique() > 1).any():
        raise ValueError("It gave one id several labels.")
    codes, found = pd.factorize(labels[~labels.index.duplicated()].reindex(ids))
    if not fewest <= len(found) <= k:
        raise ValueError(f"It found {len(found)} cluster{'s' * (len(found) != 1)}, with k={k}.")
    return codes.astype(np.int8)


@dataclass(frozen=True)
class Function(Clusterer):
    """Any pipeline, as ``function(frame, k, seed)``. A bare function as ``clusterer=`` stands for ``Function(f)``.

    It is called once for each draw, however many representations there are. `frame` is long, under your own column
    names, sorted by subject and time. Its ids run from 1, with a new one for each time that a subject was drawn. Times
    are numbers, as in the result. `seed` is a whole number below 2³¹. It returns a Series of labels by those ids.

    Subjects that were not drawn, or got no label, go to the cluster with the nearest mean curve under each
    representation. A call that raises, or finds more than k clusters, is counted as failed. A result holds no code:
    ``predict`` needs none, and ``extend`` takes the function again as ``clusterer=``.

    Parameters
    ----------
    function : callable
    columns : list of str, optional
        Other columns that it needs. It gets all those of a long pandas frame in any case. These also come from other
        layouts, and are kept in the result for ``extend``. A row that lacks one is left out, and counted.
    threadsafe : bool, default False
        Whether calls may overlap. By default they are made one at a time.
    label : str, optional
        What the summary calls it. The default is the function's name.

    Examples
    --------
    >>> import longstab
    >>> import pandas as pd
    >>> def by_last_weight(frame, k, seed):
    ...     return pd.qcut(frame.groupby("chick")["weight"].last(), k, labels=False)
    >>> chicks = longstab.datasets.chickweight()
    >>> ds = longstab.stability(chicks, id="chick", time="day", y="weight", k=2, clusterer=by_last_weight, n_boot=10)
    >>> ds.cluster_size.sel(representation="ols").values
    array([25, 25])
    """

    name = "function"
    function: Callable[[pd.DataFrame, int, int], object] | None = None  # None in a loaded result.
    _: KW_ONLY
    columns: Sequence[str] = ()
    threadsafe: bool = False
    label: str = ""
    _fingerprint: str = field(default="", repr=False)
    _others: pd.DataFrame | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(map(str, as_names(self.columns))))
        if self.function is None and self._fingerprint:
            return
        if not callable(self.function):
            raise ValueError(
                f"Function takes a function of frame, k and seed, not {self.function!r:.200}. For R code, use "
                "longstab.r.Function."
            )
        inner = self.function.func if isinstance(self.function, partial) else self.function
        name = getattr(inner, "__name__", type(inner).__name__)
        object.__setattr__(self, "label", self.label or (name if name.isidentifier() else "function"))
        object.__setattr__(self, "threadsafe", self.threadsafe or getattr(inner, "threadsafe", False))
        object.__setattr__(self, "_fingerprint", hashlib.sha256(self._text().encode()).hexdigest()[:16])

    def _text(self) -> str:
        """What tells an edited function from the one that a checkpoint was begun with."""
        function, bound = self.function, []
        if isinstance(function, partial):
            given = (*function.args, *function.keywords.values())
            function, bound = function.func, [each for each in given if isinstance(each, str | int | float)]
        if code := getattr(function, "__code__", None):
            return repr([*bound, *_instructions(code)])
        return str(getattr(function, "code", ""))  # That of longstab.r.Function.

    def record(self) -> dict[str, Any]:
        options = {"columns": list(self.columns), "label": self.label, "_fingerprint": self._fingerprint}
        return {"type": Function.name, "options": options, "description": self.describe()}

    def describe(self) -> str:
        return f"function {self.label!r} (undrawn subjects follow the nearest mean curve)"

    def reading(self, data: object, panel: Panel) -> Self:
        return replace(self, _others=other_columns(data, panel))

    def columns_digest(self) -> str | None:
        if self._others is None:
            return None
        rows = pd.util.hash_pandas_object(self._others.astype(str).sort_index())
        return hashlib.sha256(repr(list(self._others)).encode() + rows.to_numpy().tobytes()).hexdigest()

    def learn(self, data: Data) -> Self:
        remedy = "It is given repeated rows. Leave weights out: the function gets that column, and may use it."
        data[0].schema.refuse_weights(f"The function {self.label!r}", remedy)
        return self

    def shown(self, view: Features, data: Data) -> FunctionInput:
        return FunctionInput(view, data)

    def _called(self, data: Data, fit: int, subjects: Ints, k: int, search: Search) -> Ints | str:
        """The label of each drawn subject, or why the call failed."""
        visits, seed = data[0], int(search.seeds[fit]) % SEEDS

        def call() -> Ints | str:
            frames = visits.observed.remember(("frames", id(self._others)), lambda: Frames.of(data, self._others))
            frame = frames.drawn(data, fit, subjects)
            assert self.function
            try:
                with Lock() if self.threadsafe else _one_at_a_time:
                    returned = self.function(frame, k, seed)
                # One cluster on all subjects would pass for a perfectly stable partition.
                return _codes(returned, len(subjects), k, fewest=min(k, 2) if search.thorough else 1)
            except ImportError:
                raise
            except Exception as error:
                if search.thorough:
                    raise ValueError(
                        f"The function {self.label!r} failed on all subjects. {failure_of(error)}"
                    ) from error
                return failure_of(error)

        # Every representation asks for the same draw, perhaps on threads of their own.
        key = id(self.function), fit % len(visits.y), k, seed, hashlib.sha256(subjects.tobytes()).digest()
        with _bookkeeping:
            turn = visits.remember(("turn", *key), Lock)
        with turn:
            return visits.remember(key, call)

    def fit(self, features: FunctionInput, weights: Floats, k: int, search: Search) -> Parameters:
        """A fit holds the rule for subjects that the function did not see, and no code."""
        if self.function is None:
            raise ValueError(
                f"This result was made with the function {self.label!r}, and holds no code. Pass the same function "
                "as clusterer=."
            )
        values, n_fits = features.features.values, len(weights)
        members, status, failures = np.zeros((*weights.shape, k)), np.full(n_fits, CONVERGED), [""] * n_fits
        slopes, offsets = np.zeros((n_fits, k, values.shape[2])), np.zeros((n_fits, k))
        for fit, counts in enumerate(weights):
            subjects = np.repeat(np.arange(len(counts)), counts.astype(int))
            if isinstance(codes := self._called(features.data, fit, subjects, k, search), str):
                status[fit], failures[fit] = FAILED, codes
                continue
            np.add.at(members[fit], (subjects[codes >= 0], codes[codes >= 0]), 1)
            slopes[fit], offsets[fit] = nearest_rule(values[fit % len(values)], members[fit])
        rule = {"class_slope": slopes, "class_offset": offsets}
        # A subject whose copies were split takes their commonest label.
        own = indicators(members.argmax(axis=2), k)
        membership = np.where(members.any(axis=2, keepdims=True), own, self.classify(rule, features.features))
        return rule | {"membership": membership, "status": status, "failure": np.array(failures)}

    def classify(self, parameters: Parameters, features: Features) -> Floats:
        scores = features.values @ parameters["class_slope"].mT + parameters["class_offset"][:, None]
        return indicators(scores.argmax(axis=2), scores.shape[2])
