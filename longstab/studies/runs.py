"""One run of a study: a simulated panel, its analysis, and the few numbers that are kept."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longstab.api import stability
from longstab.engine.rivals import without_rivals
from longstab.parameters import FAILED, UNCONVERGED
from longstab.results import settings_of
from longstab.results.sources import n_distinct
from longstab.results.verdicts import weakest_jaccard
from longstab.statistics import adjusted_rand
from longstab.studies.grid import Cell
from longstab.studies.measures import MEASURES

USUAL = {"id": "id", "time": "time", "y": "y"}


class StudyTask(NamedTuple):
    name: str  # In a checkpoint.
    cell: Cell
    rng: int


@dataclass(frozen=True, eq=False)
class SimulatedPanel:
    """A generator's data, and the arguments that tell `stability` how to read them."""

    data: Any
    layout: dict[str, Any]

    def fingerprint(self) -> str:
        parts: list[Any] = [pd.DataFrame(self.data), pd.Series(self.layout["truth"])]
        return hashlib.sha256(b"".join(np.asarray(pd.util.hash_pandas_object(p)).tobytes() for p in parts)).hexdigest()


@dataclass(frozen=True, eq=False)
class Experiment:
    """What all runs share."""

    generator: Callable[..., Any]
    columns: dict[str, Any]  # id, time, y
    truth: str | None
    k: int | str
    options: dict[str, Any]

    def simulate(self, cell: Cell, rng: int) -> SimulatedPanel:
        try:
            made = self.generator(**cell, rng=rng)
        except Exception as error:
            error.add_note(f"The generator was called with {cell} and rng={rng}.")
            raise
        data, truth = made if isinstance(made, tuple) and len(made) == 2 else (made, self.truth)
        if isinstance(data, np.ndarray):
            return SimulatedPanel(data, {"truth": truth})
        if not isinstance(data, pd.DataFrame):
            raise ValueError(
                "The generator must return a pandas frame, a 2-D array, or a pair of either and the true classes, but "
                f"it returned a {type(made).__name__}."
            )
        # A fitted model's panels come under its own column names.
        columns = self.columns if self.columns != USUAL else data.attrs.get("columns", USUAL)
        return SimulatedPanel(data, {**columns, "truth": "group" if truth is None and "group" in data else truth})

    def analyse(self, cell: Cell, panel: SimulatedPanel, rng: int, **changes: Any) -> xr.Dataset:
        k = cell[self.k] if isinstance(self.k, str) else self.k
        options = panel.layout | self.options | changes
        with without_rivals():
            return stability(panel.data, k=k, rng=rng, n_jobs=1, progress=False, **options)

    def run(self, task: StudyTask) -> dict[str, Any]:
        """Arrays and text only, as a checkpoint holds them. A panel that cannot be analysed gives its `error`."""
        _, cell, rng = task
        panel = self.simulate(cell, rng)
        try:
            outcome = _measures(self.analyse(cell, panel, rng)) | _oracle(panel)
        except ValueError as error:
            outcome = {"error": str(error)}
        return outcome | {"fingerprint": panel.fingerprint()}


def _measures(ds: xr.Dataset) -> dict[str, Any]:
    """What a study keeps of one result of `stability`."""
    settings, grid = settings_of(ds), ds["reference_status"].shape
    status = np.concatenate([ds[name].values.ravel() for name in ("reference_status", "fit_status", "restart_status")])
    ari = pd.DataFrame(ds["ari"].values.reshape(-1, ds.sizes["replicate"])).mean(axis=1)
    jaccard = [weakest_jaccard(ds.sel(clusterer=name)) for name in settings.clusterers] or weakest_jaccard(ds)
    described = [own.clusterer.description for own in settings.clusterers.values()]
    return {
        **{name: ds[name].values for name in MEASURES if name in ds},
        "representation_excess": _excess(ds, "representation") if n_distinct(ds, settings) > 1 else np.nan,
        **({"clusterer_excess": _excess(ds, "clusterer")} if settings.clusterers else {}),
        "ari": ari.to_numpy().reshape(grid),
        "jaccard": np.array(jaccard),
        "ambiguous": ds["ambiguous"].values.mean(axis=-1),
        "n_failed_fits": np.sum(status == FAILED),
        "n_unconverged_fits": np.sum(status == UNCONVERGED),
        "n_outliers": ds["outlier"].values.sum(),
        "n_left_out": ds.sizes["left_out"],
        "clusterer": described or settings.clusterer.description,
    }


def _excess(ds: xr.Dataset, term: str) -> float:
    return float(ds[f"mean_{term}_variance"] - ds[f"mean_{term}_variance_bias"] - ds["mean_sampling_variance"])


def _oracle(panel: SimulatedPanel) -> dict[str, Any]:
    """The recovery of the classifier that knows the true parameters, where the generator gives its labels."""
    truth = panel.layout["truth"]
    if not (isinstance(truth, str) and "oracle" in panel.data and panel.layout["id"]):
        return {}
    subjects = panel.data.groupby(panel.layout["id"], observed=True)[[truth, "oracle"]].first().dropna()
    known, oracle = (pd.factorize(subjects.iloc[:, column])[0] for column in range(2))
    return {"oracle_recovery": adjusted_rand(oracle[None], known)[0]}
