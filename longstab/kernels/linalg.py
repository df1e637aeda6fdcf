"""Small symmetric matrices inside kernels, where `np.linalg` would take seconds to compile.

Each function works on the leading `size` rows and columns, and reads only the lower triangle.
"""

from __future__ import annotations

import math

from longstab._typing import Floats
from longstab.kernels.jit import helper
from longstab.kernels.simd import short_loops


@helper
def invert(matrix: Floats, size: int, tolerance: float, factor: Floats, inverse: Floats) -> tuple[int, float]:
    """Write a generalised inverse, and return the rank and the log-determinant of the columns that count.

    A column does not count if those before it explain all but the share `tolerance` of its diagonal element, which no
    change of units affects. `factor` gets the inverse F of the Cholesky factor, with zero rows for such columns, so
    that ``inverse = F'F`` and ``F matrix F'`` is the identity on the rest. `inverse` may be `matrix` itself.
    """
    short_loops()
    rank, determinant, log_determinant = 0, 1.0, 0.0
    for i in range(size):
        # Row i of the Cholesky factor is F matrix[i, :i]. It rests in the upper triangle until row i of F is known.
        pivot = matrix[i, i]
        for j in range(i):
            value = 0.0
            for m in range(j + 1):
                value += factor[j, m] * matrix[i, m]
            factor[j, i] = value
            pivot -= value * value
        scale = 0.0
        if pivot > tolerance * matrix[i, i] and pivot > 0:
            scale = 1 / math.sqrt(pivot)
            rank += 1
            determinant *= pivot
            if not 1e-100 < determinant < 1e100:
                log_determinant += math.log(determinant)
                determinant = 1.0
        for j in range(i):
            value = 0.0
            for m in range(j, i):
                value -= factor[m, i] * factor[m, j]
            factor[i, j] = value * scale
            factor[j, i] = 0.0
        factor[i, i] = scale
    for i in range(size):
        for j in range(i + 1):
            value = 0.0
            for m in range(i, size):
                value += factor[m, i] * factor[m, j]
            inverse[i, j] = inverse[j, i] = value
    return rank, log_determinant + math.log(determinant)
