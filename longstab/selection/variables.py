"""The variables of the result, from the measures of each representation at each k."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from longstab.engine import Analysis
from longstab.resampling.scheduler import Arrays
from longstab.results import variables
from longstab.results.means import MOST_POINTS

PER_FIT = {
    "log_likelihood": "log-likelihood of the mixture",
    "n_parameters": "free parameters of the mixture",
    "aic": "Akaike's information criterion; lower is better",
    "bic": "Bayesian information criterion; lower is better",
    "sabic": "sample-size adjusted Bayesian information criterion; lower is better",
    "icl": "integrated completed likelihood; lower is better",
    "lrt": "twice the gain in log-likelihood over the candidate before, both with this structure",
    "lrt_p_value": "parametric bootstrap p-value against the candidate before",
    "lrt_samples": "simulated samples behind the p-value",
    "entropy": "relative entropy; 1 is a crisp classification",
    "smallest_class": "the smallest cluster's share of the subjects",
    "nearly_empty": "a cluster is too small to be called stable",
    "ari": "mean adjusted Rand index over replicates",
    "pac": "share of pairs that are together in more than 10% and less than 90% of the replicates",
    "n_replicates": "replicates behind ari, jaccard, pac and the bands",
    "relative_stability": "mean adjusted Rand index, less that of the most stable control",
}
COUNTS = {"n_fits": "fits of the clusterer", "n_failed": "fits of the clusterer that failed"}
ALONE = ("log_likelihood", "bic", "icl", "lrt_p_value", "entropy", "smallest_class")
OF_CONTINUUM = "log_likelihood", "n_parameters", "bic"
EVENT = {
    "event_p_value": "score test of a link between the event and the random effects within classes",
    **{f"{name}_without_event": f"{PER_FIT[name]}; of the trajectories alone" for name in ALONE},
}
CURVES = "class_curve", "class_curve_low", "class_curve_high"
PER_CELL = {
    "": PER_FIT | EVENT | COUNTS,
    "cluster": {
        "cluster_size": "subjects in the cluster",
        "class_share": variables.MEANINGS["class_share"],
        "appa": "average posterior probability among the cluster's members",
        "occ": "odds of correct classification",
        "jaccard": "mean Jaccard index over replicates",
    },
    "cluster outcome grid": {name: variables.MEANINGS[name] for name in CURVES},
    "cluster outcome point": {
        "mean_time": "mean time of the class's visits in a stretch of time",
        "mean_value": "their observed mean",
        "mean_members": "members of the cluster who were seen in that stretch",
    },
    "subject": {"labels": "the partition, with clusters numbered by decreasing size"},
    "control panel": {"control_ari": "mean adjusted Rand index in a panel without classes"},
}
MEANINGS = {
    "representation": {f"continuum_{name}": f"{PER_FIT[name]}; of the continuum" for name in OF_CONTINUUM},
    "k": {"structure": "the model with this many clusters"},
    "outcome grid": {"grid_time": variables.MEANINGS["grid_time"]},
    **{f"representation k {more}": names for more, names in PER_CELL.items()},
}
# These are 0 where they have no value, and all others NaN.
WHOLE: dict[str, type] = dict.fromkeys([*COUNTS, "lrt_samples", "n_replicates", "mean_members"], int)
WHOLE |= {"labels": np.int8, "nearly_empty": bool}


def laid_out(rows: Sequence[Sequence[Arrays]], analysis: Analysis, n_controls: int, n_panels: int) -> Arrays:
    """``rows[representation][k]`` as padded arrays. `analysis` has the largest k."""
    sizes = dict(zip(("outcome", "grid"), analysis.grid.shape, strict=True))
    sizes |= {"cluster": analysis.k, "subject": analysis.panel.n_subjects, "point": MOST_POINTS}
    sizes |= {"control": n_controls, "panel": n_panels}
    arrays: Arrays = {}
    for more, names in PER_CELL.items():
        shape = len(rows), len(rows[0]), *(sizes[dimension] for dimension in more.split())
        for name in names:
            if name not in EVENT or analysis.clusterer.event_columns:
                arrays[name] = np.zeros(shape, WHOLE[name]) if name in WHOLE else np.full(shape, np.nan)
    for m, j in np.ndindex(len(rows), len(rows[0])):
        for name, value in rows[m][j].items():
            arrays[name][m, j, *map(slice, np.shape(value))] = value
    # A few replicates may carry a class on past the reference's follow-up, and would make a band by themselves.
    for name in CURVES[1:]:
        arrays[name][np.isnan(arrays["class_curve"])] = np.nan
    return arrays | {"grid_time": analysis.grid}
