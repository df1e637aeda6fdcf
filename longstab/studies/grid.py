"""The cells of a study, and the random stream that belongs to each."""

from __future__ import annotations

import hashlib
import inspect
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from longstab.resampling import streams

PANELS = 200  # The stage of this module's streams.
Cell = dict[str, Any]


def _plain(value: Any, name: str) -> Any:
    """A parameter's value in Python's own types."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(_plain(part, name) for part in value)
    if isinstance(value, float):
        # So that np.arange(0.1, 0.4, 0.1)[2] is the cell 0.3.
        return float(f"{value:.12g}")
    if value is None or isinstance(value, str | int):
        return value
    raise ValueError(
        f"The grid's {name!r} holds a {type(value).__name__}, but a cell is named by numbers, text, None or tuples of "
        "them. Let the generator look the object up by a name, or bind it with functools.partial."
    )


def _token(value: Any) -> Any:
    """The same for 1 and 1.0."""
    if isinstance(value, tuple):
        return [_token(part) for part in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class Grid:
    levels: dict[str, list[Any]]
    fixed: Cell
    defaults: Cell  # The generator's own.

    @classmethod
    def of(cls, generator: Callable[..., Any], given: Mapping[str, Any] | None, reserved: Collection[str]) -> Grid:
        """Check the user's grid against the generator's signature."""
        given = {} if given is None else given
        if not callable(generator):
            raise ValueError(
                f"generator must be a function, such as longstab.simulate.classes, not a {type(generator).__name__}."
            )
        if not isinstance(given, Mapping):
            raise ValueError(f"grid must be a dict such as {{'n': [100, 400]}}, not a {type(given).__name__}.")
        if taken := [name for name in given if name in reserved]:
            raise ValueError(
                f"The grid cannot have a parameter {taken[0]!r}: the study uses that name. The grid holds the "
                "generator's parameters; give seeds= and the pipeline's options beside it."
            )
        signature = inspect.signature(generator)
        try:
            signature.bind(**given, rng=0)
        except TypeError as error:
            raise ValueError(
                f"The generator is called with the grid's parameters and rng=, which fails: {error}. It takes "
                f"{', '.join(signature.parameters) or 'nothing'}."
            ) from None
        levels, fixed = {}, {}
        for name, values in given.items():
            if isinstance(values, str | Mapping | set) or not isinstance(values, Iterable):
                fixed[name] = _plain(values, name)
                continue
            levels[name] = [_plain(value, name) for value in values]
            if not 0 < len(set(levels[name])) == len(levels[name]):
                raise ValueError(f"The grid's {name!r} needs at least one value, and each once, not {levels[name]}.")
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
        return cls(
            levels, fixed, {n: v for n, v in defaults.items() if isinstance(v, str | int | float | tuple | None)}
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def cells(self) -> list[Cell]:
        """The generator's arguments in each cell, with the last parameter changing fastest."""
        crossed = itertools.product(*self.levels.values())
        return [dict(zip(self.levels, values, strict=True)) | self.fixed for values in crossed]

    def coordinates(self) -> dict[str, Any]:
        """Numbers stay numbers. Other values are labelled by their text, which `sel` can take."""
        return {
            name: np.array(values if all(isinstance(v, int | float) for v in values) else list(map(str, values)))
            for name, values in self.levels.items()
        }

    def key(self, cell: Cell) -> str:
        """A cell's name. Defaults are left out of it, so that a grid can also grow by a parameter."""
        own = {name: _token(v) for name, v in cell.items() if name not in self.defaults or self.defaults[name] != v}
        return hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:24]


def panel_rng(entropy: streams.Entropy, key: str, seed: int) -> int:
    """The `rng` of one panel and of its analysis. It has 32 bits, so that it also serves as a ``random_state``."""
    return int(streams.generator(entropy, PANELS, int(key, 16), seed).integers(2**32))
