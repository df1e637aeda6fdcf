"""Assign subjects to the nearest mean curve of clusters that come with no rule of their own."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats


def nearest_rule(x: Floats, members: Floats) -> tuple[Floats, Floats]:
    """A linear rule for ``x[subject, feature]``: a subject's cluster is the argmax of ``x @ slopes.T + offsets``.

    ``members[subject, cluster]`` counts how often each subject was given each label. Two rules are tried. Euclidean
    distance is that of k-means. Fisher's discriminant discounts the directions in which a class's own members vary, as
    a model with random effects does. It returns ``slopes[cluster, feature]`` and ``offsets[cluster]`` of the rule that
    reproduces more of the labels.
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
