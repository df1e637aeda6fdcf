"""Subjects and pairs, ranked and classified."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import statistics
from longstab._files import replacing
from longstab._typing import Bools, Floats, Ints
from longstab.results.kinds import Prediction, read, settings_of
from longstab.results.measures import SETTLED, pair_source
from longstab.results.members import matched_labels, pooled_frequency
from longstab.results.names import cluster_names, named_columns
from longstab.results.observations import subject_index, visit_counts
from longstab.results.pairwise import EAGER_LIMIT, PairSource
from longstab.results.partition import Reported, reported
from longstab.results.slicing import current, terms_of, with_subjects
from longstab.results.verdicts import is_given
from longstab.statistics.pairs import ALL_PAIRS_LIMIT, TIE, PairDesign, Tile, dominates, weighted

STATUSES = ["stable", "sampling-limited", "flipping", "nearly empty cluster", "not evaluated", "borderline"]
BY_CLUSTERER = "clusterer-dependent"
# For labels that the user gave, by the share of replicates that agree with them.
SUPPORT = {"supported": SETTLED, "uncertain": 0.5, "contradicted": 0.0}
# A subject whose posterior is below this is not called stable, however well the refits agree.
SURE = 0.8
DEFAULT_TOP = 10_000
MAX_TOP = 5_000_000
# Past ALL_PAIRS_LIMIT, pairs are sought among this many of the least stable subjects and as many of the rest.
CANDIDATES = 2_000


def _status(terms: Sequence[Floats], settled: Bools | bool, suspect: Bools) -> pd.Categorical[str]:
    """From the terms in the order of `terms_of`. The interaction counts with the clusterer."""
    sampling, representation, *others = terms
    total, clusterer = np.sum(terms, axis=0), np.sum(others, axis=0)
    calm = settled & (total <= SETTLED * (1 - SETTLED) + TIE)
    by_method = dominates(sampling, representation + clusterer)
    cases = [np.isnan(total), calm & suspect, calm, by_method & dominates(representation, clusterer), by_method]
    codes = np.select(cases, [4, 3, 0, len(STATUSES), 2], 1)
    return pd.Categorical.from_codes(codes, pd.Index(STATUSES + [BY_CLUSTERER] * bool(others)))


def _by_method(ds: xr.Dataset, variable: str) -> Any:
    """With the clusterers and the representations along one first axis."""
    values = ds[variable].values
    return values.reshape(-1, *values.shape[2:]) if "clusterer" in ds.dims else values


def _method_names(ds: xr.Dataset) -> list[str]:
    clusterers = [f"{name}_" for name in ds["clusterer"].values] if "clusterer" in ds.dims else [""]
    return [f"{clusterer}{name}" for clusterer in clusterers for name in ds["representation"].values]


def _weighs(ds: xr.Dataset) -> Bools:
    return pair_source(ds, settings_of(ds)).weights > 0


def _subject_terms(ds: xr.Dataset) -> dict[str, Floats]:
    return {f"{term}_variance": ds[f"subject_{term}_variance"].values for term in terms_of(ds)}


def _suspect(ds: xr.Dataset) -> Bools:
    """Who is in a nearly empty cluster. Everyone is suspect if no method has two real clusters."""
    tiny, labels = (_by_method(ds, variable)[_weighs(ds)] for variable in ("nearly_empty", "labels"))
    return np.asarray(np.take_along_axis(tiny, labels, axis=1).any(axis=0) | np.all(np.sum(~tiny, axis=1) < 2))


def subject_status(ds: xr.Dataset) -> pd.Categorical[str]:
    """Each subject's status, in the order of a result that is `current`."""
    if is_given(ds):
        support = _support(ds)
        codes = np.select([support >= least - TIE for least in SUPPORT.values()], [0, 1, 2], 3)
        return pd.Categorical.from_codes(codes, pd.Index([*SUPPORT, "not evaluated"]))
    ambiguous = _by_method(ds, "ambiguous")[_weighs(ds)].any(axis=0)
    fit = reported(ds).fit
    # Refits that agree on another label than the reported one do not settle it.
    settled = (np.minimum(pooled_frequency(ds).max(axis=1), own_frequency(fit)) >= SETTLED - TIE) & ~ambiguous
    status = _status(list(_subject_terms(ds).values()), settled, _suspect(ds))
    status[(status == "stable") & (fit["model_posterior"].values.max(axis=1) < SURE)] = "borderline"
    return status


def own_frequency(ds: xr.Dataset) -> Floats:
    """Each method's share of replicates that give a subject its reference label."""
    return np.take_along_axis(ds["label_frequency"].values, ds["labels"].values[..., None], axis=-1)[..., 0]


def _support(ds: xr.Dataset) -> Floats:
    return weighted(ds["representation_weight"].values, own_frequency(ds))


def subjects(ds: xr.Dataset) -> pd.DataFrame:
    """A row for each subject, the least stable first."""
    if isinstance(read(ds), Prediction):
        return _new_subjects(ds)
    own = reported(with_subjects(ds))
    ds, fit = own.whole, own.fit
    columns: dict[str, Any] = {"label": fit["labels"].values, **_posteriors(fit)}
    if own.verdict is None:
        doubt = -fit["model_posterior"].values.max(axis=1)
    elif is_given(ds):
        doubt, columns = -_support(ds), {"status": subject_status(ds), **columns, "support": _support(ds)}
    else:
        terms = _subject_terms(ds)
        doubt, columns = sum(terms.values()), {"status": subject_status(ds), **columns, **terms}
    columns |= {"n_visits": visit_counts(ds, ds.sizes["subject"]), "outlier": ds["outlier"].values}
    columns["penalised"] = own.member["penalised"].values.any(axis=0)
    each = _method_columns(own) if own.verdict else {}
    frame = pd.DataFrame(columns | each, subject_index(ds, own.settings.schema))
    frame = named_columns(frame, fit, ["label", *(name for name in each if name.startswith("label_"))])
    frame.attrs["representation"] = own.partition.representation
    return frame.iloc[np.lexsort((fit["model_posterior"].values.max(axis=1), -doubt.round(12)))]


def _method_columns(own: Reported) -> dict[str, Any]:
    """Every label is in the numbers of the recommended clusterer, so that equal labels mean matching clusters."""
    ds, labels = own.whole, matched_labels(own.whole)
    if "clusterer" in ds.dims:
        labels = own.fit["matched_cluster"].values.argsort().astype(labels.dtype)[labels]
    frequency = own_frequency(ds).reshape(labels.shape)
    variables = {"label": labels, "frequency": frequency, "ambiguous": _by_method(ds, "ambiguous")}
    return {
        f"{prefix}_{name}": row
        for prefix, values in variables.items()
        for name, row in zip(_method_names(ds), values, strict=True)
    }


def _new_subjects(ds: xr.Dataset) -> pd.DataFrame:
    """Under the partition that was recommended when they were assigned, in their own order."""
    wanted = json.loads(ds.attrs.get("recommended", "{}"))
    for dimension in {"clusterer", "representation"} & set(ds.dims):
        names = ds[dimension].values.tolist()
        ds = ds.sel({dimension: wanted.get(dimension) if wanted.get(dimension) in names else names[0]})
    columns = {"label": ds["labels"].values, **_posteriors(ds)}
    if "label_frequency" in ds:
        columns |= {"frequency": own_frequency(ds), "ambiguous": ds["ambiguous"].values}
    columns |= {name: ds[name].values for name in ("n_visits", "fits_no_class") if name in ds}
    return named_columns(pd.DataFrame(columns, subject_index(ds, settings_of(ds).schema)), ds, ["label"])


def _posteriors(fit: xr.Dataset) -> dict[str, Floats]:
    return posterior_columns(fit["model_posterior"].values, cluster_names(fit)) if "model_posterior" in fit else {}


def posterior_columns(posterior: Floats, names: Iterable[object] | None = None) -> dict[str, Floats]:
    """From ``posterior[subject, cluster]``. A method without a likelihood has none."""
    pairs = zip(names or range(posterior.shape[1]), posterior.T, strict=True)
    return {f"posterior_{name}": each for name, each in pairs if not np.isnan(each).all()}


def _ranked(scores: Floats) -> Ints:
    """Positions by falling score, with ties in their given order and NaN last."""
    return np.argsort(-scores.round(12), kind="stable")


def pairs(ds: xr.Dataset, top: int | None = None, by: str = "total") -> pd.DataFrame:
    """A row for each of the ``top`` least stable pairs."""
    if top is not None and not (isinstance(top, int | np.integer) and 1 <= top <= MAX_TOP):
        raise ValueError(f"top={top!r} must be a whole number from 1 to {MAX_TOP:,}.")
    ds = current(ds)
    if by not in (choices := ["total", *terms_of(ds)]):
        raise ValueError(f"by={by!r} is not one of {choices}.")
    ranking = np.array([by in ("total", term) for term in terms_of(ds)], float)
    n, source = ds.sizes["subject"], pair_source(ds, settings_of(ds))
    top = top or (n * n if n <= EAGER_LIMIT else DEFAULT_TOP)
    candidates = np.arange(n)
    if n > ALL_PAIRS_LIMIT:
        order = _ranked(ranking @ list(_subject_terms(ds).values()))
        rest = order[np.linspace(CANDIDATES, n - 1, CANDIDATES).astype(int)]
        candidates = np.union1d(order[:CANDIDATES], rest)
    first, second, shares = _highest(source, candidates, top, ranking)
    terms = source.terms(shares)
    ids, suspect = ds.indexes["subject"], _suspect(ds)
    frame = pd.DataFrame(
        {
            "subject_i": ids[first],
            "subject_j": ids[second],
            "status": _status(terms, True, suspect[first] | suspect[second]),
            **{f"{term}_variance": values for term, values in zip(terms_of(ds), terms, strict=True)},
            "coclustering": weighted(source.weights, shares),
            **{f"coclustering_{name}": row for name, row in zip(_method_names(ds), shares, strict=True)},
        }
    )
    if is_given(ds):  # The refits are of another method than the one that made the labels.
        frame = frame.drop(columns="status")
    frame.attrs = {"n_pairs": n * (n - 1) // 2, "n_searched": len(candidates) * (len(candidates) - 1) // 2}
    if len(frame) < frame.attrs["n_pairs"]:
        # The name of the columns is the one caption that a frame prints.
        sought = "" if len(candidates) == n else f" searched, out of {frame.attrs['n_pairs']:,}"
        frame.columns.name = f"top {len(frame):,} of {frame.attrs['n_searched']:,} pairs{sought}"
    return frame


def _highest(source: PairSource, candidates: Ints, top: int, ranking: Floats) -> tuple[Ints, Ints, Floats]:
    """The highest pairs among the candidates, in order, and their co-clustering."""
    packed, n = source.pack(candidates), len(candidates)
    scores: list[Floats] = [np.empty(0)]
    keys, cutoff = [np.empty(0, int)], -np.inf

    def prune() -> None:
        merged = np.concatenate(scores)
        best = _ranked(merged)[:top]
        scores[:], keys[:] = [merged[best]], [np.concatenate(keys)[best]]

    for tile in PairDesign(candidates).tiles():
        score = weighted(ranking, np.array(source.terms(packed.coclustering(tile))))
        score = np.nan_to_num(score, nan=-1).round(12)
        kept = (score > cutoff) & (tile.partners > tile.rows[:, None])
        scores.append(score[kept])
        keys.append((tile.rows[:, None] * n + tile.partners)[kept])
        if sum(map(len, scores)) > 2 * top:
            prune()
            cutoff = scores[0][-1]
    prune()
    first, second = np.divmod(keys[0], n)
    return candidates[first], candidates[second], packed.coclustering(Tile(first, second, 1))[..., 0]


def consensus(ds: xr.Dataset) -> xr.DataArray:
    """One partition for all replicates and methods."""
    ds = current(ds)
    source = pair_source(ds, settings_of(ds))
    votes = np.nan_to_num(pooled_frequency(ds)).argmax(axis=1)
    labels = statistics.consensus(source.labels, source.weights, np.vstack([votes, matched_labels(ds)]), source.k)
    return xr.DataArray(labels, {"subject": ds["subject"]}, "subject", "consensus")


def _as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if risky and not re.fullmatch(r"[+-]\d+(\.\d+)?", value) else value


def write_subjects(ds: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write `subjects` as a CSV file."""
    write_csv(subjects(ds), path)


def write_csv(
    frame: pd.DataFrame, path: str | os.PathLike[str], encoding: str = "utf-8-sig", index: bool = True
) -> None:
    """Write a frame and its index so that the user's text stays text. Excel knows UTF-8 only by its byte-order mark."""
    frame = frame.reset_index(drop=not index, allow_duplicates=True)
    for position, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_string_dtype(dtype) or isinstance(dtype, pd.CategoricalDtype):
            frame.isetitem(position, frame.iloc[:, position].astype(object).map(_as_text).to_numpy())
    with replacing(path) as temporary:
        # With this line ending, a carriage return inside an id is quoted and cannot start a row.
        frame.rename(columns=_as_text).to_csv(temporary, index=False, lineterminator="\r\n", encoding=encoding)
