"""One representation's features, for looking at."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from longstab.engine.outliers import find_outliers
from longstab.kernels.em import FAILED
from longstab.panel import make_panel
from longstab.panel.codes import NaValues
from longstab.representations import as_representation, visits_of


def represent(
    data: Any,
    *,
    id: Any = None,
    time: Any = None,
    y: Any = None,
    representation: Any = None,
    min_visits: int = 1,
    since_first_visit: bool = False,
    na_values: NaValues = None,
    screen_outliers: bool = False,
) -> pd.DataFrame:
    """Each subject's features under one representation, fitted on all subjects, in the user's units.

    Parameters
    ----------
    data, id, time, y, min_visits, since_first_visit, na_values
        As for `longstab.stability`.
    representation : str or object, optional
        The default is "ols", or "raw" for an array.
    screen_outliers : bool, default False
        Keep subjects with gross outliers out of the fit, as `longstab.stability` does.

    Returns
    -------
    pandas.DataFrame
        Subjects × features. Its ``attrs`` list the ids that are ``penalised``, ``outliers``, and ``left_out``.

    Examples
    --------
    >>> import longstab
    >>> chicks = longstab.datasets.chickweight()
    >>> lines = longstab.represent(chicks, id="chick", time="day", y="weight", representation="ols")
    >>> lines.loc[1].round(2).to_dict()
    {'intercept': 24.47, 'slope': 7.99}
    """
    spec = None if representation is None else as_representation(representation)
    layout = {"id": id, "time": time, "y": y, "min_visits": min_visits, "since_first_visit": since_first_visit}
    panel = make_panel(data, covariates=spec.columns if spec else (), na_values=na_values, **layout)
    spec = spec or as_representation("raw" if panel.schema.layout == "array" else "ols")
    outlier = find_outliers(panel) if screen_outliers else np.zeros(panel.n_subjects, bool)
    features = spec.prepare(visits_of(panel, ~outlier)).features(1.0 * ~outlier[None])
    if np.any(features.status == FAILED):
        raise ValueError(f"The {spec.describe()} could not be fitted. Use a representation with fewer features.")
    frame = pd.DataFrame(features.coefficients[0], panel.ids, list(features.names))
    frame.attrs = {
        "penalised": panel.ids[features.penalised].tolist(),
        "outliers": panel.ids[outlier].tolist(),
        "left_out": panel.left_out.to_dict(),
    }
    return frame
