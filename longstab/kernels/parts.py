"""One EM step, for a mixture whose log-density for a subject and a class is a sum of parts.

In compiled code, a part is a named tuple of its data, views of its parameters, and scratch space for one thread. It
supplies the four functions below through `jit.method`, and `step` calls them in this order::

    begin                 once
        add_density       for each block of subjects: the E step
        accumulate        for the same block: the sufficient statistics
    update                once: the M step

`SharesKernel` is the simplest example. `fit` says which of the batch's data to use.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import helper, inlined, method
from longstab.kernels.simd import exp, filled, log, total, vectors, where_less


def begin(part: Any, fit: int, held: bool) -> float:
    """Prepare a step, and clear the sums. Returns the log prior, or −inf if the parameters are no valid model.

    `held` says that the subjects' classes are given, as at the start of a run. Nothing then reads the densities.
    """
    raise NotImplementedError


def add_density(part: Any, fit: int, block: int, held: bool, log_joint: Any) -> None:
    """Add the block's log-densities under each class to ``log_joint[class]``, an array of vectors."""
    raise NotImplementedError


def accumulate(part: Any, fit: int, block: int, members: Any) -> None:
    """Add the same block to the part's sums. ``members[class]`` is each subject's weight times its posterior."""
    raise NotImplementedError


def update(part: Any, fit: int, sizes: Floats) -> float:
    """Update the parameters in place, from the sums. ``sizes[class]`` is the total of `members`.

    Returns any term of the log-likelihood that needs the sums, such as REML's, or else 0.
    """
    raise NotImplementedError


class SharesKernel(NamedTuple):
    """The prior probabilities of the classes, where they are the same for all subjects."""

    share: Floats  # class
    log_share: Floats  # class


def shares(share: Floats) -> SharesKernel:
    """The part for the parameters ``share[class]``."""
    return SharesKernel(share, np.zeros(len(share)))


@method(begin, SharesKernel)
def _begin(part: SharesKernel, fit: int, held: bool) -> float:
    for c in range(len(part.share)):
        if not part.share[c] > 0:
            return -math.inf
        part.log_share[c] = math.log(part.share[c])
    return 0.0


@method(add_density, SharesKernel)
def _add_density(part: SharesKernel, fit: int, block: int, held: bool, log_joint: Any) -> None:
    for c in range(len(part.share)):
        log_joint[c] += part.log_share[c]


@method(accumulate, SharesKernel)
def _accumulate(part: SharesKernel, fit: int, block: int, members: Any) -> None:
    """Nothing to add: `update` needs only the classes' sizes."""


@method(update, SharesKernel)
def _update(part: SharesKernel, fit: int, sizes: Floats) -> float:
    size = 0.0
    for c in range(len(sizes)):
        size += sizes[c]
    for c in range(len(sizes)):
        part.share[c] = sizes[c] / size
    return 0.0


class Both(NamedTuple):
    """The sum of two parts, which is itself one."""

    first: Any
    second: Any


@method(begin, Both)
def _begin_both(part: Both, fit: int, held: bool) -> float:
    return begin(part.first, fit, held) + begin(part.second, fit, held)


@method(add_density, Both)
def _add_both(part: Both, fit: int, block: int, held: bool, log_joint: Any) -> None:
    add_density(part.first, fit, block, held, log_joint)
    add_density(part.second, fit, block, held, log_joint)


@method(accumulate, Both)
def _accumulate_both(part: Both, fit: int, block: int, members: Any) -> None:
    accumulate(part.first, fit, block, members)
    accumulate(part.second, fit, block, members)


@method(update, Both)
def _update_both(part: Both, fit: int, sizes: Floats) -> float:
    return update(part.first, fit, sizes) + update(part.second, fit, sizes)


class MixtureKernel(NamedTuple):
    """A whole mixture, on a batch of weighted samples."""

    membership: Any  # The part that gives the classes' prior probabilities.
    outcome: Any  # The part that gives the density of all that is observed.
    parameters: Floats  # θ, the vector that the parts' parameters are views of.
    weights: Floats  # fit or 1, block, lane
    n_blocks: Ints  # fit or 1
    work: Floats  # 3, class, lane
    sizes: Floats  # class


@inlined
def normalise(log_joint: Any, posterior: Any) -> Any:
    """Write ``posterior[class]``, the softmax of ``log_joint[class]``, and return the log of their sum of exponentials.

    It overwrites `log_joint`. Relative to the largest term, that term is exp(0), so k classes need only k − 1 calls of
    `exp`. But the largest is another class in each lane, which is what the first and the last loop sort out.
    """
    top, k = log_joint[0], len(log_joint)
    if k == 1:
        posterior[0] = filled(1.0)
        return top
    # Compare each class with the largest before it. Keep the smaller of the two, and the sign of the difference.
    for c in range(1, k):
        term = log_joint[c]
        posterior[c] = top - term
        log_joint[c] = where_less(top, term, top, term)
        top = where_less(top, term, term, top)
    density = filled(1.0)
    for c in range(1, k):
        log_joint[c] = exp(log_joint[c] - top)
        density += log_joint[c]
    # Undo the comparisons from the last, so that each class gets its own probability.
    scale = 1.0 / density
    larger = scale
    for c in range(k - 1, 0, -1):
        difference = posterior[c]
        smaller = log_joint[c] * scale
        posterior[c] = where_less(difference, 0.0, larger, smaller)
        larger = where_less(difference, 0.0, smaller, larger)
    posterior[0] = larger
    return top + log(density)


@helper
def step(mixture: MixtureKernel, fit: int, subjects: Floats, held: bool, old: Floats, new: Floats) -> float:
    """One E and M step from the parameter vector `old` to `new`, or the E step alone if `new` is empty.

    Returns the objective at `old`, or −inf where that is no valid model. ``subjects[block, k + 1, lane]`` gets each
    subject's posterior probabilities, and then its log-density. If the subjects are `held`, the probabilities are read
    from there instead, and the returned value means nothing.
    """
    membership, outcome, sizes = mixture.membership, mixture.outcome, mixture.sizes
    k = len(sizes)
    sample = fit % len(mixture.weights)
    weights, posterior, work = vectors(mixture.weights), vectors(subjects), vectors(mixture.work)
    log_joint, members, running = work[0], work[1], work[2]
    for j in range(len(old)):
        mixture.parameters[j] = old[j]
    log_prior = begin(membership, fit, held) + begin(outcome, fit, held)
    if not log_prior > -math.inf:
        return -math.inf

    objective = filled(0.0)
    for c in range(k):
        running[c] = filled(0.0)
    for block in range(mixture.n_blocks[sample]):
        for c in range(k):
            log_joint[c] = filled(0.0)
        add_density(membership, fit, block, held, log_joint)
        add_density(outcome, fit, block, held, log_joint)
        if not held:
            posterior[block, k] = normalise(log_joint, posterior[block])
            objective += weights[sample, block] * posterior[block, k]
        for c in range(k):
            members[c] = weights[sample, block] * posterior[block, c]
            running[c] += members[c]
        if len(new):
            accumulate(membership, fit, block, members)
            accumulate(outcome, fit, block, members)

    size = 0.0
    for c in range(k):
        sizes[c] = total(running[c]) + 1e-100  # An empty class must not divide by zero.
        size += sizes[c]
    if len(new):
        log_prior += update(membership, fit, sizes) + update(outcome, fit, sizes)
    for j in range(len(new)):
        new[j] = mixture.parameters[j]
    return (total(objective) + log_prior) / size
