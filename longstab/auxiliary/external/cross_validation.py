"""Labels and scores as rival predictors of the outcome."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats, Ints
from longstab.auxiliary import scores
from longstab.auxiliary.dependence import hotelling
from longstab.auxiliary.external.decision import MODELS
from longstab.auxiliary.external.models import Model


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What all rival models share: the outcome's likelihood, the covariates and the folds."""

    model: Model
    adjust: Floats
    folds: Ints
    k: int

    def _design(self, *blocks: Floats) -> Floats:
        # An intercept column of 100 escapes the ridge. In a Cox model it does nothing.
        return np.column_stack([*blocks, self.adjust, np.full(len(self.folds), 100.0)])

    def losses(self, components: Floats, labels: Ints) -> dict[str, Floats]:
        """Each subject's held-out loss under each of `MODELS`."""
        classes = scores.indicators(labels, self.k)
        axes = scores.tamed(scores.cut_axes(components, labels, self.k))
        blocks = scores.smooth_blocks(scores.tamed(components), axes)
        growing = [blocks[: size + 1] for size in range(len(blocks))] or [[]]
        designs = {
            "covariates": [self._design()],
            "classes": [self._design(classes)],
            "axis": [self._design(axes)],
            "smooth": [self._design(*taken) for taken in growing],
            "both": [self._design(classes, *taken) for taken in growing],
        }
        return {name: self.model.held_out_loss(designs[name], self.folds) for name in MODELS}

    def labels_add(self, components: Floats, labels: Ints, units: Ints) -> float:
        """The p-value of a robust score test that the labels add nothing to a linear function of the scores."""
        rest, rows = self._design(scores.principal(components)), np.arange(len(labels))
        eta = rest @ self.model.fit(rest, rows)[0].T
        x = np.column_stack([rest, scores.principal(scores.indicators(labels, self.k))])
        # In a Cox model the intercept's information is rounding, which its height would lift above the cut-off.
        x /= np.sqrt(np.mean(x**2, axis=0))
        _, residual, hessian = self.model.derivatives(x, eta, rows)
        each = (residual[:, :, None] * x[:, None]).reshape(len(x), -1)
        tested = np.tile(np.arange(x.shape[1]) >= rest.shape[1], residual.shape[1])
        fitted = np.linalg.lstsq(hessian[~tested][:, ~tested], hessian[~tested][:, tested], rcond=1e-9)[0]
        totals = np.zeros((units.max() + 1, tested.sum()))
        np.add.at(totals, units, each[:, tested] - each[:, ~tested] @ fitted)
        return hotelling(totals, len(totals))

    def relabel(self, boot_labels: Ints) -> tuple[Floats, Floats]:
        """Under each replicate's labels: the mean held-out loss, and the effects (cluster × contrast)."""
        loss, effect = np.empty(len(boot_labels)), np.empty((len(boot_labels), self.k, len(self.model.penalty)))
        first_seen: dict[bytes, int] = {}
        for b, labels in enumerate(boot_labels):
            if (twin := first_seen.setdefault(labels.tobytes(), b)) != b:
                loss[b], effect[b] = loss[twin], effect[twin]
                continue
            design = self._design(scores.indicators(labels, self.k))
            loss[b] = self.model.held_out_loss([design], self.folds).mean()
            by_cluster = scores.INDICATOR * self.model.fit(design, np.arange(len(labels)))[0].T[: self.k]
            by_cluster[np.bincount(labels, minlength=self.k) == 0] = np.nan
            effect[b] = (by_cluster - by_cluster[0]) * self.model.unit
        return loss, effect
