"""The same class shares for every subject."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering.growth.component import Generators, Membership, Start
from longstab.clustering.terms import membership_estimates
from longstab.models.chart import Chart
from longstab.models.estimates import Estimate
from longstab.models.search import Search
from longstab.models.shares import Shares
from longstab.parameters import Parameters
from longstab.representations import Regression, Regressors


class CommonShares(Membership):
    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        return Start(Shares(), Shares.start(k))

    def part(self, parameters: Parameters, view: Regression) -> Shares:
        return Shares()

    def n_parameters(self, parameters: Parameters) -> int:
        return Shares.n_parameters(parameters["class_share"].shape[1])

    def chart(self, parameters: Parameters) -> Chart:
        return Shares.chart(parameters)

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        return membership_estimates(parameters["class_share"])

    def classes(self, parameters: Parameters, view: Regression, generators: Generators) -> Ints:
        return np.array([Shares.sample(parameters, view.n_subjects, each) for each in generators])
