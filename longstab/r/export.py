"""A result as files that R alone can check."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import results
from longstab._typing import Floats, Ints
from longstab.api.stored import FittedModels
from longstab.clustering import GaussianMixture
from longstab.engine import Analysis
from longstab.engine.runner import Samples, batches
from longstab.parameters import FAILED
from longstab.r.mclust import LARGEST_INTEGER, Mclust
from longstab.resampling import streams
from longstab.resampling.streams import Entropy
from longstab.results.frames import write_csv
from longstab.specs import Record

SCRIPT = "check_longstab.R"
MAX_SUBJECTS = 5_000  # The script holds matrices of all pairs.
MEANS = ("mean_sampling_variance", "mean_representation_variance", "dominant_fraction")


def _counterpart(recorded: Record, stored: FittedModels) -> Mclust:
    """The result's own mclust, or else the structure that it used or that "gmm" would take."""
    if recorded.type == Mclust.name:
        return recorded.build()
    native = recorded.build() if recorded.type == GaussianMixture.name else GaussianMixture()
    native, _ = native.resolve(list(stored.method_set.features.values()), stored.method_set.everyone, stored.settings.k)
    return Mclust(str(native.covariance), metric=native.metric)


def _features(analysis: Analysis, name: str, mclust: Mclust, counts: Ints, seed: Entropy) -> Floats:
    """What mclust gets, ``[fit, subject, feature]``, on the full sample and then on each draw."""
    parts = batches(analysis, range(len(counts)))
    drawn = (Samples.drawn(analysis, [(seed, b) for b in part], counts=counts[part]) for part in parts)
    rows = []
    for samples in Samples.whole(analysis, streams.REFERENCE, [(seed, 0)]), *drawn:
        bound = samples.bind(analysis, name)
        x = np.array([x for x, _ in mclust.coordinates(bound.view, bound.weights)])
        rows.append(np.where(bound.learnt["status"][:, None, None] == FAILED, np.nan, x))
    x = np.concatenate(rows)
    return x[:1] if (x == x[0]).all() else x


def to_r(
    ds: xr.Dataset, folder: str | os.PathLike[str], *, mclust: Mclust | None = None, representations: Any = None
) -> Path:
    """Write features, draws, labels and a script with which R repeats the analysis. Writing them needs no R.

    ``Rscript check_longstab.R`` recomputes the decomposition from longstab's labels, and again from mclust's fits to
    the same features and draws, and prints the differences. Where a family has a link, the features are on its scale.

    Parameters
    ----------
    ds : xarray.Dataset
        A result of `longstab.stability`, of up to 5,000 subjects.
    folder : str or path
        It is created if need be. An earlier export in it is replaced, and other files are never overwritten.
    mclust : longstab.r.Mclust, optional
        What the script fits. The default is the result's covariance structure, without a prior.
    representations : dict, optional
        Your own representation objects by name, if the result was made with any.

    Returns
    -------
    pathlib.Path
        The script.

    Examples
    --------
    >>> import longstab, tempfile
    >>> ds = longstab.stability(longstab.datasets.sleepstudy(), id="subject", time="days", y="reaction", k=2, n_boot=5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.longstab.to_r(folder).name
    'check_longstab.R'
    """
    if not isinstance(mclust, Mclust | None):
        raise ValueError(f"mclust must be a longstab.r.Mclust, such as longstab.r.Mclust('EEE'), not {mclust!r}.")
    ds = results.current(results.one_clusterer(ds, "to_r"))
    results.needs_model(ds, "to_r")
    if (n := ds.sizes["subject"]) > MAX_SUBJECTS:
        raise ValueError(
            f"The script holds all pairs in memory, which limits it to {MAX_SUBJECTS:,} subjects, and this result has "
            f"{n:,}. Use longstab.r.compare_mclust, or run stability on a sample."
        )
    run = results.run_of(ds)
    run.settings.schema.refuse_weights("The check in R", "Export a result that was made without them.")
    stored, options, counts, seed = (
        FittedModels(ds, representations),
        run.settings,
        run.replicates.counts,
        run.settings.rng,
    )
    analysis = stored.analysis_with(GaussianMixture())
    mclust = mclust or _counterpart(options.clusterer, stored)

    subjects, replicates = ds.indexes["subject"].rename("subject"), pd.RangeIndex(len(counts) + 1, name="replicate")
    columns = [f"replicate_{b}" for b in replicates]
    settings = mclust.arguments(analysis.k) | {
        "models": " ".join(mclust.models),
        "evaluate": analysis.protocol.evaluate,
        "longstab": options.clusterer.description,
        "here": mclust.describe(),
        **{name: ds[name].item() for name in MEANS},
    }
    seeds = [*streams.seeds(seed, streams.REFERENCE, [0]), *streams.seeds(seed, streams.STARTS, range(len(counts)))]
    tables = {
        "settings": pd.DataFrame([settings]).set_index("k"),
        "representations": ds["representation_weight"].to_series().to_frame("weight"),
        "draws": pd.DataFrame(np.vstack([~run.outlier, counts]).T, subjects, ["fitted", *columns[1:]]),
        "seeds": pd.DataFrame({"seed": np.array(seeds) % LARGEST_INTEGER}, replicates),
    }
    for m, (name, reference) in enumerate(run.references.items()):
        x, names = _features(analysis, name, mclust, counts, seed), reference.portrait.feature_names
        index = pd.MultiIndex.from_product([replicates[: len(x)], subjects])
        tables[f"features_{m + 1}"] = pd.DataFrame(np.vstack(list(x)), index, list(names))
        labels = np.vstack([reference.labels, run.replicates.labels[m]]).T + 1
        tables[f"labels_{m + 1}"] = pd.DataFrame(labels, subjects, columns)
    return _write(tables, Path(folder).expanduser())


def _write(tables: dict[str, pd.DataFrame], folder: Path) -> Path:
    script, files = folder / SCRIPT, {folder / f"{name}.csv": table for name, table in tables.items()}
    if not script.exists() and (taken := [file for file in files if file.exists()]):
        raise FileExistsError(f"{taken[0]} exists, and is no part of an earlier export. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    check, fit = (Path(__file__).with_name(name).read_text("utf-8") for name in ("check.R", "fit_mclust.R"))
    script.write_text(check.replace("# include fit_mclust.R\n", fit), "utf-8")
    for file, table in files.items():
        write_csv(table, file, "utf-8")  # R on Windows would read a byte-order mark into the first name.
    return script
