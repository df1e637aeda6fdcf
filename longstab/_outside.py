"""Look inside other libraries' estimators, which nest in pipelines and searches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def _parts(value: Any) -> Iterator[Any]:
    """An estimator and all that its parameters hold, down to a search's candidates and its splitter."""
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def seeded_copy(estimator: Any, seed: int) -> Any:
    """An unfitted copy of an outside estimator, with this seed wherever the user has set none."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    for part in _parts(copy):
        if getattr(part, "random_state", 0) is None:
            part.random_state = int(seed) % 2**32
    return copy


def innermost(estimator: Any, step: int) -> Any:
    """The first (0) or last (-1) step through any pipelines and meta-estimators. Of a fitted search, the winner's."""
    if hasattr(estimator, "steps"):
        return innermost(estimator.steps[step][1], step)
    for name in "best_estimator_", "estimator":
        if hasattr(inner := getattr(estimator, name, None), "fit"):
            return innermost(inner, step)
    return estimator


def is_functional(estimator: Any) -> bool:
    """Whether it takes scikit-fda's curves in place of a table."""
    return any(kind.__module__.startswith("skfda") for kind in type(innermost(estimator, 0)).__mro__)
