"""Assign subjects to the nearest mean curve of clusters that come with no rule of their own."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats


def nearest_rule(x: Floats, members: Floats) -> tuple[Floats, Floats]:
    """``slopes[cluster, feature]`` and ``offsets[cluster]``, such that ``x @ slopes.T + offsets`` is largest there.

    ``members[subject, cluster]`` counts the subjects that have a label. Plain distance is the rule of k-means. A model
    with random effects discounts the directions in which a class's own members vary, as Fisher's discriminant does.
    The rule is the one of the two that gives more of these subjects their own label.
    """
    sizes = members.sum(axis=0)
    means = members.T @ x / np.maximum(sizes, 1)[:, None]
    subject, cluster = np.nonzero(members)
    deviations, counts = x[subject] - means[cluster], members[subject, cluster]
    within = (deviations.T * counts) @ deviations / sizes.sum()
    # One subject's worth of spread in every direction, which matters only where features outnumber subjects.
    ridge = np.trace(within) / sizes.sum() or 1.0
    discounted = np.linalg.solve(within + ridge * np.eye(len(within)), means.T).T

    rules = []
    for slopes, prior in (means, 0.0), (discounted, np.log(np.maximum(sizes, 1))):
        offsets = np.where(sizes > 0, prior - np.vecdot(slopes, means) / 2, np.finfo(float).min)
        rules.append((slopes, offsets))
    return max(rules, key=lambda rule: counts @ ((x[subject] @ rule[0].T + rule[1]).argmax(axis=1) == cluster))
