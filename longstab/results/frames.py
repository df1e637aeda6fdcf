"""Subjects and pairs, ranked and classified."""

from __future__ import annotations

import os
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import statistics
from longstab._files import replacing
from longstab._typing import Bools, Floats, Ints
from longstab.results.measures import SETTLED, pair_source
from longstab.results.observations import subject_index
from longstab.results.pairwise import EAGER_LIMIT, PairSource
from longstab.results.selection import current, kind, settings_of, with_subjects
from longstab.statistics.pairs import ALL_PAIRS_LIMIT, TIE, PairDesign, Tile, dominates, pair_terms, weighted

STATUSES = ["stable", "sampling-limited", "flipping", "nearly empty cluster", "not evaluated"]
RANKINGS = {"total": (1, 1), "sampling": (1, 0), "representation": (0, 1)}
DEFAULT_TOP = 10_000
MAX_TOP = 5_000_000
# Past ALL_PAIRS_LIMIT, pairs are sought among this many of the least stable subjects and as many of the rest.
CANDIDATES = 2_000


def _status(sampling: Floats, representation: Floats, settled: Bools | bool, suspect: Bools) -> pd.Categorical[str]:
    total = sampling + representation
    calm = settled & (total <= SETTLED * (1 - SETTLED) + TIE)
    cases = [np.isnan(total), calm & suspect, calm, dominates(sampling, representation)]
    return pd.Categorical.from_codes(np.select(cases, [4, 3, 0, 2], 1), pd.Index(STATUSES))


def _suspect(ds: xr.Dataset) -> Bools:
    """Who is in a nearly empty cluster. Everyone is suspect if no representation has two real clusters."""
    used = ds["representation_weight"].values > 0
    tiny, labels = ds["nearly_empty"].values[used], ds["labels"].values[used]
    return np.asarray(np.take_along_axis(tiny, labels, axis=1).any(axis=0) | np.all(np.sum(~tiny, axis=1) < 2))


def subject_status(ds: xr.Dataset) -> pd.Categorical[str]:
    """Each subject's status, in the order of a result that is `current`."""
    weights, ambiguous = ds["representation_weight"].values, ds["ambiguous"].values
    pooled = weighted(weights, ds["label_frequency"].values)
    settled = np.any(pooled >= SETTLED - TIE, axis=1) & ~ambiguous[weights > 0].any(axis=0)
    terms = ds["subject_sampling_variance"].values, ds["subject_representation_variance"].values
    return _status(*terms, settled, _suspect(ds))


def subjects(ds: xr.Dataset) -> pd.DataFrame:
    """A row for each subject, the least stable first."""
    ds = with_subjects(ds)
    if kind(ds) == "fit":
        return _subjects_of_fit(ds)
    sampling, representation = ds["subject_sampling_variance"].values, ds["subject_representation_variance"].values
    labels = ds["labels"].values
    frequency = np.take_along_axis(ds["label_frequency"].values, labels[..., None], axis=2)[..., 0]
    columns: dict[str, Any] = {
        "status": subject_status(ds),
        "sampling_variance": sampling,
        "representation_variance": representation,
        "n_visits": ds["n_visits"].values,
        "outlier": ds["outlier"].values,
        "penalised": ds["penalised"].values.any(axis=0),
    }
    for prefix, values in ("label", labels), ("frequency", frequency), ("ambiguous", ds["ambiguous"].values):
        columns |= {f"{prefix}_{name}": row for name, row in zip(ds["representation"].values, values, strict=True)}
    return pd.DataFrame(columns, subject_index(ds, settings_of(ds).schema)).iloc[_ranked(sampling + representation)]


def _subjects_of_fit(ds: xr.Dataset) -> pd.DataFrame:
    posterior = ds["model_posterior"].values[0]
    columns = {
        "label": ds["labels"].values[0],
        **posterior_columns(posterior),
        "n_visits": ds["n_visits"].values,
        "outlier": ds["outlier"].values,
        "penalised": ds["penalised"].values[0],
    }
    return pd.DataFrame(columns, subject_index(ds, settings_of(ds).schema)).iloc[_ranked(-posterior.max(axis=1))]


def posterior_columns(posterior: Floats) -> dict[str, Floats]:
    """From ``posterior[subject, cluster]``. A method without a likelihood has none."""
    return {f"posterior_{cluster}": each for cluster, each in enumerate(posterior.T) if not np.isnan(each).all()}


def _ranked(scores: Floats) -> Ints:
    """Positions by falling score, with ties in their given order and NaN last."""
    return np.argsort(-scores.round(12), kind="stable")


def pairs(ds: xr.Dataset, top: int | None = None, by: str = "total") -> pd.DataFrame:
    """A row for each of the ``top`` least stable pairs."""
    if by not in RANKINGS:
        raise ValueError(f"by={by!r} is not one of {list(RANKINGS)}.")
    if top is not None and not (isinstance(top, int | np.integer) and 1 <= top <= MAX_TOP):
        raise ValueError(f"top={top!r} must be a whole number from 1 to {MAX_TOP:,}.")
    ds = current(ds)
    n, source = ds.sizes["subject"], pair_source(ds, settings_of(ds))
    top = top or (n * n if n <= EAGER_LIMIT else DEFAULT_TOP)
    candidates = np.arange(n)
    if n > ALL_PAIRS_LIMIT:
        terms = ds["subject_sampling_variance"].values, ds["subject_representation_variance"].values
        order = _ranked(np.dot(RANKINGS[by], terms))
        rest = order[np.linspace(CANDIDATES, n - 1, CANDIDATES).astype(int)]
        candidates = np.union1d(order[:CANDIDATES], rest)
    first, second, shares = _highest(source, candidates, top, RANKINGS[by])
    sampling, representation = pair_terms(shares, source.weights)
    ids, suspect = ds.indexes["subject"], _suspect(ds)
    frame = pd.DataFrame(
        {
            "subject_i": ids[first],
            "subject_j": ids[second],
            "status": _status(sampling, representation, True, suspect[first] | suspect[second]),
            "sampling_variance": sampling,
            "representation_variance": representation,
            "coclustering": weighted(source.weights, shares),
            **{f"coclustering_{name}": row for name, row in zip(ds["representation"].values, shares, strict=True)},
        }
    )
    frame.attrs = {"n_pairs": n * (n - 1) // 2, "n_searched": len(candidates) * (len(candidates) - 1) // 2}
    if len(frame) < frame.attrs["n_pairs"]:
        # The name of the columns is the one caption that a frame prints.
        sought = "" if len(candidates) == n else f" searched, out of {frame.attrs['n_pairs']:,}"
        frame.columns.name = f"top {len(frame):,} of {frame.attrs['n_searched']:,} pairs{sought}"
    return frame


def _highest(source: PairSource, candidates: Ints, top: int, ranking: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
    """The highest pairs among the candidates, in order, and their co-clustering."""
    packed, n = source.pack(candidates), len(candidates)
    scores: list[Floats] = [np.empty(0)]
    keys, cutoff = [np.empty(0, int)], -np.inf

    def prune() -> None:
        merged = np.concatenate(scores)
        best = _ranked(merged)[:top]
        scores[:], keys[:] = [merged[best]], [np.concatenate(keys)[best]]

    for tile in PairDesign(candidates).tiles():
        score = weighted(np.array(ranking), np.array(pair_terms(packed.coclustering(tile), source.weights)))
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
    """One partition for all replicates and representations."""
    ds = current(ds)
    source = pair_source(ds, settings_of(ds))
    votes = np.nan_to_num(weighted(source.weights, ds["label_frequency"].values)).argmax(axis=1)
    labels = statistics.consensus(source.labels, source.weights, np.vstack([votes, ds["labels"].values]), source.k)
    return xr.DataArray(labels, {"subject": ds["subject"]}, "subject", "consensus")


def _as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if risky and not re.fullmatch(r"[+-]\d+(\.\d+)?", value) else value


def write_subjects(ds: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write `subjects` as a CSV file."""
    write_csv(subjects(ds), path)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> None:
    """Write a frame and its index so that the user's text stays text. Excel knows UTF-8 only by its byte-order mark."""
    frame = frame.reset_index(allow_duplicates=True)
    for position, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_string_dtype(dtype):
            frame.isetitem(position, frame.iloc[:, position].map(_as_text).to_numpy())
    with replacing(path) as temporary:
        # With this line ending, a carriage return inside an id is quoted and cannot start a row.
        frame.rename(columns=_as_text).to_csv(temporary, index=False, lineterminator="\r\n", encoding=encoding)
