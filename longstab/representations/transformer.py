"""Outside transformers, refitted on every draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from longstab._outside import is_functional, seeded_copy
from longstab._typing import Floats
from longstab.kernels.em import FAILED
from longstab.representations.base import Encoder, Representation
from longstab.representations.features import Curveset, Features
from longstab.representations.raw import Raw
from longstab.representations.visits import Visits


def _as_table(transformed: Any) -> Floats:
    """Numbers from an array, a frame, or scikit-fda's values on a grid or coefficients on a basis."""
    table = np.asarray(getattr(transformed, "data_matrix", getattr(transformed, "coefficients", transformed)), float)
    return table.reshape(len(table), -1)


@dataclass(frozen=True, eq=False)
class Transformed:
    visits: Visits
    inner: Encoder
    spec: Transformer
    d: int = 0

    def transform(self, source: Features, weights: Floats, fit: int) -> Floats:
        """Fit on repeated rows, since few transformers take weights."""
        data: Any = source.coefficients[fit % len(source.coefficients)].copy()  # A step may work in place.
        if is_functional(self.spec.estimator):
            from skfda import FDataGrid

            if isinstance(self.spec.of, Raw):
                data = FDataGrid(data, self.visits.seen)
            else:
                data = FDataGrid(source.curves.at(source.values)[fit % len(source.values), :, 0], self.visits.grid)
        drawn = np.repeat(np.arange(weights.shape[1]), weights[fit].astype(int))
        table = _as_table(seeded_copy(self.spec.estimator, 0).fit(data[drawn]).transform(data))
        if not np.isfinite(table).all():
            raise ValueError(f"{self.spec.title()} gave missing or infinite features. Check its settings.")
        return table

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        source = self.inner.features(weights, None if y is None else [y])
        tables, status = [], np.array(np.broadcast_to(source.status, len(weights)))
        for fit in range(len(weights)):
            try:
                tables.append(self.transform(source, weights, fit))
            except (ValueError, ArithmeticError):  # The full sample did not raise, so the draw is the cause.
                tables.append(np.zeros((weights.shape[1], self.d)))
                status[fit] = FAILED
        # A transformer may choose its own number of features. Constant ones change no distance.
        d = max(table.shape[1] for table in tables)
        values = np.stack([np.pad(table, [(0, 0), (0, d - table.shape[1])]) for table in tables])
        blank = np.full((1, d, 1, len(self.visits.grid)), np.nan)
        names, curves = tuple(f"feature_{j + 1}" for j in range(d)), Curveset(blank[:, 0], blank)
        return Features(
            values, names, np.eye(d)[None], np.zeros((1, 1, d)), curves, source.penalised, status, None, source
        )


@dataclass(frozen=True)
class Transformer(Representation):
    """Any scikit-learn or scikit-fda transformer, refitted inside each replicate.

    A bare transformer among the representations stands for ``Transformer(estimator)``.

    Parameters
    ----------
    estimator : object with ``fit`` and ``transform``
        It is copied for each fit, and a ``random_state`` that is None is fixed.
    of : Representation, default ``Raw()``
        The features that it is given. A scikit-fda transformer gets their curves as an ``FDataGrid``. For a ragged
        panel, use ``of=longstab.BSpline()``.
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> from sklearn.decomposition import PCA
    >>> chicks, pca = longstab.datasets.chickweight(), longstab.Transformer(PCA(2), of=longstab.BSpline())
    >>> longstab.represent(chicks, id="chick", time="day", y="weight", representation=pca).shape
    (50, 2)
    """

    name = "transformer"
    estimator: Any
    of: Representation = field(default_factory=Raw)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.estimator, type) or not all(hasattr(self.estimator, m) for m in ("fit", "transform")):
            raise ValueError(
                f"{self.estimator!r} is no representation. Give a name such as 'bspline', an object such as "
                "longstab.BSpline(df=6), or an instance with fit and transform methods."
            )
        if not isinstance(self.of, Representation):
            raise ValueError(f"of= takes a representation such as longstab.BSpline(), not {self.of!r}.")

    @property
    def columns(self) -> Sequence[str]:
        return self.of.columns

    def title(self) -> str:
        return f"{type(self.estimator).__name__} of {self.of.describe()}"

    def bind(self, visits: Visits) -> Transformed:
        inner, everyone = self.of.prepare([visits]), 1.0 * visits.fitted[None]
        table = Transformed(visits, inner, self).transform(inner.features(everyone), everyone, 0)
        return Transformed(visits, inner, self, table.shape[1])
