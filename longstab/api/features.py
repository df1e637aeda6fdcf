"""One representation's features, for looking at."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from longstab.engine.options import Reading, takes
from longstab.engine.outliers import find_outliers
from longstab.parameters import FAILED
from longstab.representations import as_representation, visits_of


@takes(Reading)
def represent(
    data: object, *, representation: object = None, screen_outliers: bool = False, **options: Any
) -> pd.DataFrame:
    """Each subject's features under one representation, fitted on all subjects, in the user's units.

    Parameters
    ----------
    data, id, time, y, min_visits, since_first_visit, na_values, allow_repeats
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
    panel = Reading(**options).panel(data, spec.columns if spec else ())
    spec = spec or as_representation("raw" if panel.schema.layout == "array" else "ols")
    outlier = find_outliers(panel) if screen_outliers else np.zeros(panel.n_subjects, bool)
    outcomes = visits_of(panel, ~outlier)
    encoding = spec.encoding(outcomes)
    parameters = encoding.fit(outcomes, 1.0 * ~outlier[None])
    if np.any(parameters["status"] == FAILED):
        raise ValueError(f"The {spec.describe()} could not be fitted. Use a representation with fewer features.")
    features = encoding.view(parameters, outcomes)
    frame = pd.DataFrame(features.coefficients[0], panel.ids, list(features.names))
    frame.attrs = {
        "penalised": panel.ids[encoding.penalised(outcomes)].tolist(),
        "outliers": panel.ids[outlier].tolist(),
        "left_out": panel.left_out.to_dict(),
    }
    return frame
