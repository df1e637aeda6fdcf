"""Several outcomes as one set of features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from longstab._typing import Floats
from longstab.kernels.sums import packed, unpacked
from longstab.models.mixed_fit import fit_mixed
from longstab.representations.features import Curveset, Features, Regression, block_diagonal, side_by_side


def join(parts: Mapping[str, Features], shares: Sequence[float], weights: Floats) -> Features:
    """Features whose squared distance is the sum of the outcomes' own, each times its share."""
    features = list(parts.values())
    factors = np.repeat(np.sqrt(shares), [len(part.names) for part in features])
    curves = Curveset.join([part.curves for part in features])
    sources = {name: part.source for name, part in parts.items() if part.source}
    return Features(
        values=side_by_side([part.values for part in features], 2) * factors,
        names=tuple(f"{outcome}: {name}" for outcome, part in parts.items() for name in part.names),
        units=block_diagonal([part.units for part in features]) / factors[:, None],
        offset=side_by_side([part.offset for part in features], 2),
        curves=Curveset(curves.origin, curves.axes / factors[:, None, None]),
        penalised=np.any([part.penalised for part in features], axis=0),
        status=reduce(np.maximum, [np.asarray(part.status) for part in features]),
        regress=features[0].regress and (lambda: _join_regressions([part.regression for part in features], weights)),
        source=join(sources, shares, weights) if sources else None,
    )


def _join_regressions(parts: Sequence[Regression], weights: Floats) -> Regression:
    """One regression with a block for each outcome. Each is scaled by its noise in a fit of one class to the draw."""
    degree = np.concatenate([part.degree for part in parts])
    order, p = np.argsort(degree, kind="stable"), len(degree)
    ends = np.cumsum([len(part.degree) for part in parts])
    matrices, log_scale = np.zeros((*weights.shape, p + 1, p + 1)), np.zeros(weights.shape)
    noises = np.array([fit_mixed(part.sums, weights).noise for part in parts])
    for part, end, ratio in zip(parts, ends, noises / noises.min(axis=0), strict=True):
        at = np.append(np.argsort(order)[end - len(part.degree) : end], p)
        matrices[..., at[:, None], at] += unpacked(part.sums) / ratio[:, None, None, None]
        log_scale += part.log_scale + 0.5 * np.log(ratio)[:, None] * part.sums[..., -1]
    curves = Curveset.join([part.curves for part in parts])
    sums = packed(matrices, np.sum([part.sums[0, :, -1] for part in parts], axis=0))
    return Regression(sums, Curveset(curves.origin, curves.axes[:, order]), degree[order], log_scale)
