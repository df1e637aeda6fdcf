"""Runs with made-up labels, for testing what is computed from them without fitting anything."""

import numpy as np
import pandas as pd

from longstab.defaults.methods import FittedCurves
from longstab.engine.records import Reference, Replicates, Run
from longstab.engine.settings import Settings
from longstab.panel.model import Curves, Panel, Schema
from longstab.resampling.draws import Protocol
from longstab.specs import Record

NAMES = ("ols", "bspline", "fpca", "mixed")


def noisy_labels(rng, centres, n_replicates, k, noise=0.3):
    """Refits of each partition in `centres`, with subjects of differing reliability and arbitrary numbering."""
    n = centres.shape[1]
    doubt = noise * 2 * rng.random(n) ** 2
    labels = np.empty((len(centres), n_replicates, n), np.int8)
    for b in range(n_replicates):
        moved = rng.random(n) < doubt * 2 * rng.random()
        for m, centre in enumerate(centres):
            labels[m, b] = rng.permutation(k)[np.where(moved, rng.integers(0, k, n), centre)]
    return labels


def made_up_run(n=40, n_boot=30, k=2, m=3, evaluate="all", noise=0.3, differ=0.3, ids=None, seed=0, **settings):
    """A run in which a class's curve and share are its mean subject position and its size, so both can be traced."""
    rng = np.random.default_rng(seed)
    visits = rng.integers(2, 5, n)
    offsets = np.append(0, np.cumsum(visits))
    time = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], visits)).astype(float)
    panel = Panel(
        pd.Index(np.arange(n) + 100) if ids is None else ids,
        (Curves(offsets, time, rng.normal(size=len(time))),),
        Schema(("id",), "time", ("y",)),
    )
    centres = np.where(rng.random((m, n)) < differ, rng.integers(0, k, (m, n)), rng.integers(0, k, n))
    centres = np.array([rng.permutation(k)[centre] for centre in centres], np.int8)

    def classes(labels):
        sizes = np.bincount(labels, minlength=k)
        means = np.bincount(labels, np.arange(n), k) / np.where(sizes > 0, sizes, np.nan)
        return np.tile(means[:, None, None], (1, 1, 5)), sizes / n

    def refits(count, noise):
        labels = noisy_labels(rng, centres, count, k, noise)
        curves, shares = np.empty((m, count, k, 1, 5)), np.empty((m, count, k))
        for index in np.ndindex(m, count):
            curves[index], shares[index] = classes(labels[index])
        counts = np.array([np.bincount(rng.integers(0, n, n), minlength=n).astype(np.int8) for _ in range(count)])
        status, parameters = np.zeros((m, count), np.int8), np.empty((m, count, 0))
        return Replicates(counts.reshape(count, n), labels, status, curves, shares, parameters, np.full(m, ""))

    def portrait(d):
        names = tuple(f"x{j}" for j in range(d))
        return FittedCurves(
            rng.normal(size=(n, d)), names, np.zeros(n, bool), np.zeros((1, 5)), rng.normal(size=(d, 1, 5))
        )

    references = {
        name: Reference(centre, 0, portrait(d), *classes(centre), np.eye(k)[centre], -10.0 * d, 5.0 * d)
        for d, name, centre in zip(range(2, 6), NAMES, centres, strict=False)
    }
    defaults = {
        "k": k,
        "n_boot": n_boot,
        "rng": seed,
        "representations": {name: Record(name, {}, f"{name} scores") for name in references},
        "clusterer": Record("gmm", {}, "Gaussian mixture (VVV)"),
        "protocol": Protocol(evaluate=evaluate),
        "schema": panel.schema,
    }
    grid, weights = np.linspace(0, 3, 5)[None], np.full(m, 1 / m)
    boot, restarts = refits(n_boot, noise), refits(5, noise / 5)
    return Run(panel, np.zeros(n, bool), grid, references, weights, boot, restarts, Settings(**defaults | settings))
