"""The pairwise variables: arrays for a small panel, and computed from the labels on each read for a large one."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from longstab._typing import Bools, Floats, Ints
from longstab.statistics.pairs import TILE, Packed, Tile, pair_terms, rectangle

EAGER_LIMIT = 1_000  # subjects
MEMORY_LIMIT = 2_000_000_000  # bytes in one read
PAIRWISE = ("coclustering", "sampling_variance", "representation_variance", "pair_evaluations")


def evaluated_subjects(counts: Ints, evaluate: str) -> Bools | None:
    """Who counts in each replicate under a protocol; None if everyone does."""
    return None if evaluate == "all" else counts == 0 if evaluate == "out_of_bag" else counts > 0


@dataclass(frozen=True, eq=False)
class PairSource:
    """All that the pairwise variables follow from."""

    labels: Ints
    counts: Ints
    evaluate: str
    weights: Floats
    k: int

    def pack(self, subjects: Ints, representations: Any = slice(None)) -> Packed:
        evaluated = evaluated_subjects(self.counts[:, subjects], self.evaluate) if self.evaluate != "all" else None
        labels = self.labels.take(subjects, axis=2)[representations]
        return Packed.of(labels, self.k, np.arange(len(subjects)), evaluated)

    def read(self, name: str, packed: Packed, tile: Tile) -> Floats | Ints:
        """A variable on a tile: (representation, row, partner), where the first axis may be a dummy."""
        if name == "pair_evaluations":
            return packed.evaluations(tile)[None]
        shares = packed.coclustering(tile)
        return shares if name == "coclustering" else pair_terms(shares, self.weights)[name != "sampling_variance"][None]

    def block(self, name: str, rows: Ints, columns: Ints, representations: Ints | None = None) -> Floats:
        """A variable for every pair of a row and a column."""
        chosen = slice(None) if representations is None else representations
        packed = self.pack(np.concatenate([rows, columns]), chosen)
        values = np.empty((len(packed.digits) if name == "coclustering" else 1, len(rows), len(columns)))
        for tile in rectangle(len(rows), len(rows), len(columns)):
            values[:, tile.rows[0] : tile.rows[-1] + 1] = self.read(name, packed, tile)
        return values

    def points(self, name: str, first: Ints, second: Ints) -> Floats:
        """A variable for a list of pairs: (representation, pair)."""
        subjects, positions = np.unique(np.concatenate([first, second]), return_inverse=True)
        tile = Tile(positions[: len(first)], positions[len(first) :], 1)
        return self.read(name, self.pack(subjects), tile)[..., 0].astype(float)


class PairwiseArray(BackendArray):
    """One pairwise variable, of which xarray asks for the slices that the user reads."""

    def __init__(self, source: PairSource, name: str) -> None:
        n_representations, _, n = source.labels.shape
        self.source, self.name = source, name
        self.shape = (n_representations, n, n) if name == "coclustering" else (n, n)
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
            return self.source.block(self.name, rows, columns, *chosen).reshape(shape)
        values, step = np.empty(prod(shape)), 16 * TILE
        for start in range(0, len(values), step):
            *chosen, first, second = (np.broadcast_to(axis, shape).flat[start : start + step] for axis in axes)
            found = self.source.points(self.name, first, second)
            values[start : start + step] = found[chosen[0] if chosen else 0, np.arange(len(first))]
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
    names = PAIRWISE[:3] if source.evaluate == "all" else PAIRWISE
    if len(everyone) > EAGER_LIMIT:
        return {name: indexing.LazilyIndexedArray(PairwiseArray(source, name)) for name in names}
    shares = source.block("coclustering", everyone, everyone)
    counts = [source.block(name, everyone, everyone)[0] for name in names[3:]]
    return dict(zip(names, [shares, *pair_terms(shares, source.weights), *counts], strict=True))
