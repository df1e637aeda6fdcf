"""Outside transformers, refitted on every draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from longstab._outside import is_functional, seeded_copy
from longstab._typing import Bools, Floats
from longstab.parameters import FAILED, Parameters, prefixed, within
from longstab.representations.base import Representation
from longstab.representations.encoder import Encoder
from longstab.representations.encoding import Encoding
from longstab.representations.features import Axes, Features
from longstab.representations.raw import Raw, Values
from longstab.representations.scale import Scale
from longstab.representations.visits import Visits

INNER = "inner_"


def _as_table(transformed: Any) -> Floats:
    """Numbers from an array, a frame, or scikit-fda's values on a grid or coefficients on a basis."""
    table = np.asarray(getattr(transformed, "data_matrix", getattr(transformed, "coefficients", transformed)), float)
    return table.reshape(len(table), -1)


@dataclass(frozen=True, eq=False)
class Transformed(Encoder):
    """A fit holds the fitted ``transformer`` itself, or None where it failed, and the ``width`` of what it gives."""

    inner: Encoding
    spec: Transformer
    d: int = 0

    def source(self, parameters: Parameters, visits: Visits) -> Features:
        return self.inner.view(within(INNER, parameters), (visits,))

    def _input(self, source: Features, fit: int) -> Any:
        rows = source.coefficients[fit % len(source.coefficients)].copy()  # A step may work in place.
        if not is_functional(self.spec.estimator):
            return rows
        from skfda import FDataGrid

        if isinstance(encoder := self.inner.encoders[0], Values):
            return FDataGrid(rows, encoder.times)
        return FDataGrid(source.curves.at(source.values)[fit % len(source.values), :, 0], source.axes.grid[0])

    def _output(self, transformer: Any, source: Features, fit: int) -> Floats:
        table = _as_table(transformer.transform(self._input(source, fit)))
        if not np.isfinite(table).all():
            raise ValueError(f"{self.spec.title()} gave missing or infinite features. Check its settings.")
        return table

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        """On repeated rows, since few transformers take weights."""
        inner = self.inner.fit((visits,), weights)
        source, status = self.inner.view(inner, (visits,)), np.array(np.broadcast_to(inner["status"], len(weights)))
        transformers, width = np.full(len(weights), None), np.full(len(weights), self.d)
        for fit, counts in enumerate(weights):
            drawn = np.repeat(np.arange(len(counts)), counts.astype(int))
            try:
                fitted = seeded_copy(self.spec.estimator, 0).fit(self._input(source, fit)[drawn])
                width[fit], transformers[fit] = self._output(fitted, source, fit).shape[1], fitted
            except (ValueError, ArithmeticError):
                if not self.d:  # On the full sample, the transformer's own message is the most useful.
                    raise
                status[fit] = FAILED
        return prefixed(INNER, inner) | {"transformer": transformers, "width": width, "status": status}

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        """A transformer may choose its own number of features. Constant ones change no distance."""
        source, widths = self.source(parameters, visits), parameters["width"]
        values = np.zeros((len(widths), visits.n_subjects, widths.max()))
        for fit, transformer in enumerate(parameters["transformer"]):
            if transformer is not None:
                values[fit, :, : widths[fit]] = self._output(transformer, source, fit)
        return values

    def axes(self, parameters: Parameters) -> Axes:
        names = [f"feature_{j + 1}" for j in range(parameters["width"].max())]
        return Axes.without_curves(names, self.inner.axes(within(INNER, parameters)))

    def penalised(self, visits: Visits) -> Bools:
        return self.inner.penalised((visits,))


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

    @property
    def reshapes(self) -> tuple[bool, bool]:
        center, normalize = self.of.reshapes
        return center or self.center, normalize or self.normalize

    def title(self) -> str:
        return f"{type(self.estimator).__name__} of {self.of.describe()}"

    def learn(self, visits: Visits, scale: Scale) -> Transformed:
        visits.schema.refuse_weights(
            self.title(), "It is fitted on repeated rows. Use one of longstab's representations."
        )
        of = replace(self.of, center=self.of.center or scale.center, normalize=self.of.normalize or scale.normalize)
        encoder = Transformed(of.encoding((visits,)), self)
        return replace(encoder, d=int(encoder.fit(visits, visits.weights[None])["width"][0]))
