"""The pairwise variables: arrays for a small panel, and computed from the labels on each read for a large one."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from longstab._typing import Floats, Ints
from longstab.resampling.draws import evaluated_subjects
from longstab.results.variables import TERMS
from longstab.statistics.factors import Factors
from longstab.statistics.pairs import TILE, Packed, Tile, rectangle

EAGER_LIMIT = 1_000  # subjects
MEMORY_LIMIT = 2_000_000_000  # bytes in one read
PAIRWISE = ("coclustering", *(f"{term}_variance" for term in TERMS), "pair_evaluations")


@dataclass(frozen=True, eq=False)
class PairSource:
    """All that the pairwise variables follow from."""

    labels: Ints  # method, replicate, subject
    counts: Ints
    evaluate: str
    factors: Factors
    k: int

    @property
    def weights(self) -> Floats:
        """Of each method."""
        return self.factors.weights

    def terms(self, coclustering: Floats) -> tuple[Floats, ...]:
        """Each pair's terms, from C (method, ...)."""
        return tuple(self.factors.split(coclustering))

    def pack(self, subjects: Ints, methods: Any = slice(None)) -> Packed:
        evaluated = evaluated_subjects(self.counts[:, subjects], self.evaluate) if self.evaluate != "all" else None
        labels = self.labels.take(subjects, axis=2)[methods]
        return Packed.of(labels, self.k, np.arange(len(subjects)), evaluated)

    def read(self, name: str, packed: Packed, tile: Tile) -> Floats | Ints:
        """A variable on a tile: (method, row, partner), where the first axis may be a dummy."""
        if name == "pair_evaluations":
            return packed.evaluations(tile)[None]
        shares = packed.coclustering(tile)
        return (
            shares if name == "coclustering" else self.terms(shares)[TERMS.index(name.removesuffix("_variance"))][None]
        )

    def block(self, name: str, rows: Ints, columns: Ints, methods: Ints | None = None) -> Floats:
        """A variable for every pair of a row and a column."""
        chosen = slice(None) if methods is None else methods
        packed = self.pack(np.concatenate([rows, columns]), chosen)
        values = np.empty((len(packed.digits) if name == "coclustering" else 1, len(rows), len(columns)))
        for tile in rectangle(len(rows), len(rows), len(columns)):
            values[:, tile.rows[0] : tile.rows[-1] + 1] = self.read(name, packed, tile)
        return values

    def points(self, name: str, first: Ints, second: Ints) -> Floats:
        """A variable for a list of pairs: (method, pair)."""
        subjects, positions = np.unique(np.concatenate([first, second]), return_inverse=True)
        tile = Tile(positions[: len(first)], positions[len(first) :], 1)
        return self.read(name, self.pack(subjects), tile)[..., 0].astype(float)


class PairwiseArray(BackendArray):
    """One pairwise variable, of which xarray asks for the slices that the user reads."""

    def __init__(self, source: PairSource, name: str) -> None:
        n = source.labels.shape[2]
        self.source, self.name = source, name
        self.shape = (*source.factors.shape, n, n) if name == "coclustering" else (n, n)
        self.dtype = np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Floats:
        axes = [np.arange(size)[part] for size, part in zip(self.shape, key.tuple, strict=True)]
        pointwise = isinstance(key, indexing.VectorizedIndexer)
        shapes = [np.shape(axis) for axis in axes]
        shape = np.broadcast_shapes(*shapes) if pointwise else sum(shapes, ())
        self._refuse_if_large(shape)
        if prod(shape) == 0:
            return np.empty(shape)
        if not pointwise:
            *chosen, rows, columns = (np.atleast_1d(axis) for axis in axes)
            methods = np.ravel_multi_index(np.ix_(*chosen), self.shape[:-2]).ravel() if chosen else None
            return self.source.block(self.name, rows, columns, methods).reshape(shape)
        values, step = np.empty(prod(shape)), 16 * TILE
        for start in range(0, len(values), step):
            *chosen, first, second = (np.broadcast_to(axis, shape).flat[start : start + step] for axis in axes)
            found = self.source.points(self.name, first, second)
            method = np.ravel_multi_index(chosen, self.shape[:-2]) if chosen else 0
            values[start : start + step] = found[method, np.arange(len(first))]
        return values.reshape(shape)

    def _refuse_if_large(self, shape: tuple[int, ...]) -> None:
        size = prod(shape) * self.dtype.itemsize
        if size > MEMORY_LIMIT:
            raise ValueError(
                f"Reading {self.name} as {' × '.join(f'{length:,}' for length in shape)} values needs "
                f"{size / 1e9:,.1f} GB of memory, and one read is limited to {MEMORY_LIMIT / 1e9:g} GB. Slice it "
                f"first, as in ds.{self.name}.isel(subject_i=slice(1000), subject_j=slice(1000)), or use "
                "ds.longstab.pairs() or the subject_* variables. ds.longstab.save(path) keeps everything without it."
            )


def pairwise_arrays(source: PairSource) -> dict[str, Any]:
    """The pairwise variables. ``pair_evaluations`` is there only if pairs have their own denominators."""
    everyone = np.arange(source.labels.shape[2])
    terms = [f"{term}_variance" for term in source.factors.terms]
    evaluations = [] if source.evaluate == "all" else ["pair_evaluations"]
    names = ["coclustering", *terms, *evaluations]
    if len(everyone) > EAGER_LIMIT:
        return {name: indexing.LazilyIndexedArray(PairwiseArray(source, name)) for name in names}
    shares = source.block("coclustering", everyone, everyone)
    counts = [source.block(name, everyone, everyone)[0] for name in evaluations]
    by_method = shares.reshape(*source.factors.shape, *shares.shape[1:])
    return dict(zip(names, [by_method, *source.terms(shares), *counts], strict=True))
