"""A linear mixed model in which each subject has its own noise level, as a part of a mixture.

A subject's noise has the standard deviation σ exp(τx), where x takes a few values with given probabilities: the nodes
of a Gauss–Hermite rule. Noise of r times the variance is the plain model on the sums over r, with n log r added to
log |V|. So `kernels.mixed` does the work, and takes the nodes for its blocks.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels import parts
from longstab.kernels.jit import inlined, method
from longstab.kernels.mixed import LinearMixed
from longstab.kernels.simd import lanes, summed, vectors

# Subjects that lie exactly on their curves would otherwise draw τ, and the likelihood, to infinity.
MOST_SPREAD = 2.0


class NoiseLevelsKernel(NamedTuple):
    sums: Floats  # fit or 1, block, sum, lane
    normal: LinearMixed  # With one block for each node, kept apart.
    spread: Floats  # 1: τ
    nodes: Floats
    log_weights: Floats  # node
    precision: Floats  # node: 1/r
    by_class: Floats  # class, lane
    log_joint: Floats  # class, node, lane
    posterior: Floats  # class, node, lane: given the class
    squares: Floats  # node: of the residuals, in units of the noise


@cache
def rule(n_nodes: int) -> tuple[Floats, Floats]:
    """The values of x, and their probabilities."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    return nodes, weights / weights.sum()


def levels(sums: Floats, normal: LinearMixed, spread: Floats) -> NoiseLevelsKernel:
    k, n_nodes = len(normal.mean), len(normal.swept)
    nodes, weights = rule(n_nodes)
    return NoiseLevelsKernel(
        sums,
        normal,
        spread,
        nodes,
        np.log(weights),
        precision=np.zeros(n_nodes),
        by_class=lanes(k),
        log_joint=lanes(k, n_nodes),
        posterior=lanes(k, n_nodes),
        squares=np.zeros(n_nodes),
    )


@method(parts.begin, NoiseLevelsKernel)
def _begin(part: NoiseLevelsKernel, fit: int, held: bool) -> float:
    if not abs(part.spread[0]) < MOST_SPREAD + 0.5:
        return -math.inf
    for node in range(len(part.nodes)):
        part.precision[node] = math.exp(-2 * part.spread[0] * part.nodes[node])
    return parts.begin(part.normal, fit, held)


@method(parts.add_density, NoiseLevelsKernel)
def _add_density(part: NoiseLevelsKernel, fit: int, block: int, held: bool, log_joint: Any) -> None:
    sums, scaled = vectors(part.sums)[fit if len(part.sums) > 1 else 0, block], vectors(part.normal.sums)[0]
    by_class, by_node, last = vectors(part.by_class), vectors(part.log_joint), len(sums) - 1
    for node in range(len(part.nodes)):
        for place in range(last):
            scaled[node, place] = sums[place] * part.precision[node]
        scaled[node, last] = sums[last]
        for c in range(len(log_joint)):
            by_class[c] = part.log_weights[node] - sums[last] * (part.spread[0] * part.nodes[node])
        parts.add_density(part.normal, 0, node, held, by_class)
        for c in range(len(log_joint)):
            by_node[c, node] = by_class[c]
    for c in range(len(log_joint)):
        log_joint[c] += parts.normalise(by_node[c], vectors(part.posterior)[c])


@method(parts.accumulate, NoiseLevelsKernel)
def _accumulate(part: NoiseLevelsKernel, fit: int, block: int, members: Any) -> None:
    by_class, posterior = vectors(part.by_class), vectors(part.posterior)
    for node in range(len(part.nodes)):
        for c in range(len(members)):
            by_class[c] = members[c] * posterior[c, node]
        parts.accumulate(part.normal, 0, node, by_class)


@inlined
def _residuals(normal: LinearMixed, node: int) -> tuple[float, float]:
    """The squares and the degrees of freedom that random effects leave at a node. Half their gap is log σ²'s score."""
    running, at, mean, loadings = normal.running, normal.at, normal.mean, normal.loadings
    (k, p), q, n_sums = mean.shape, loadings.shape[1], normal.swept.shape[2]
    squares = df = 0.0
    for c in range(k):
        first, noise = (node * k + c) * normal.totals.shape[1], normal.noise[c]
        df += summed(running, first + n_sums - 1)
        for i in range(p + 1):
            for j in range(i + 1):
                both = 2.0 if j < i else 1.0
                product = both * summed(running, first + at[i, j]) / noise
                squares += product * (mean[c, i] if i < p else -1.0) * (mean[c, j] if j < p else -1.0)
                if i < q:
                    covariance = 0.0
                    for m in range(q):
                        covariance += loadings[c, m, i] * loadings[c, m, j]
                    squares -= covariance * both * summed(running, first + n_sums + at[i, j])
                    df -= covariance * product
    return squares, df


@method(parts.update, NoiseLevelsKernel)
def _update(part: NoiseLevelsKernel, fit: int, sizes: Floats) -> float:
    """The plain update moves all levels alike. One step of a gamma regression on the nodes then turns them."""
    normal, nodes = part.normal, part.nodes
    centre, size = 0.0, 1e-100
    for node in range(len(nodes)):
        squares, df = _residuals(normal, node)
        part.squares[node] = squares if squares > 0 else 0.0
        centre += df * nodes[node]
        size += df
    centre /= size
    parts.update(normal, fit, sizes)

    score, information = 0.0, 1e-9 * size
    for node in range(len(nodes)):
        score += part.squares[node] * (nodes[node] - centre)
        information += part.squares[node] * (nodes[node] - centre) ** 2
    spread = part.spread[0] + min(max(score / information / 2, -0.25), 0.25)
    spread = min(max(spread, -MOST_SPREAD), MOST_SPREAD)
    least = math.log(normal.least_noise[fit % len(normal.least_noise)])
    for c in range(len(sizes)):
        normal.log_noise[c] = max(normal.log_noise[c] - 2 * (spread - part.spread[0]) * centre, least)
    part.spread[0] = abs(spread)
    return 0.0
