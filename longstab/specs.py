"""Specifications of representations and clusterers, and their JSON form, from which a saved result refits them."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from longstab._checks import check_names
from longstab._outside import IGNORED, check_parameters, estimator_class

_TYPES: dict[str, type[Spec]] = {}


@dataclass(frozen=True)
class Spec:
    """A method and its options, apart from any data. Subclasses are frozen dataclasses."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        _TYPES[cls.name] = cls

    def __new__(cls, *arguments: object, **options: object) -> Self:
        check_names(cls.__name__, options, [field.name for field in fields(cls)])
        return super().__new__(cls)

    @classmethod
    def restore(cls, options: dict[str, Any]) -> Spec:
        """Build it again from the options in its `record`."""
        return cls(**options)

    def describe(self) -> str:
        """A phrase for the summary and the methods paragraph."""
        return self.name

    def record(self) -> dict[str, Any]:
        """The specification as JSON values."""
        options = {field.name: _to_json(getattr(self, field.name)) for field in fields(self)}
        return {"type": self.name, "options": options, "description": self.describe()}


@dataclass(frozen=True)
class Record:
    """A specification as a result keeps it, which can be described even if it cannot be built again."""

    type: str
    options: dict[str, Any]
    description: str

    @classmethod
    def of(cls, spec: Spec) -> Record:
        return cls(**spec.record())

    def build(self) -> Any:
        return from_record(vars(self))


@dataclass(frozen=True, eq=False)
class Learnt(Spec):
    """What a method has learnt from the full sample, and no draw changes. It holds no subject's data."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def record(self) -> dict[str, Any]:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"type": self.name, "options": {name: _with_arrays(value) for name, value in options.items()}}

    @cached_property
    def key(self) -> str:
        """Equal for two that have learnt the same."""
        return json.dumps(self.record())


def _with_arrays(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return {"integers" if value.dtype.kind in "iu" else "floats": value.ravel().tolist(), "shape": value.shape}
    return _to_json(value)


def _to_json(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return {"tuple": [_to_json(item) for item in value]}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    if isinstance(value, dict):
        return {"dict": [_to_json(list(item)) for item in value.items()]}
    if isinstance(value, Spec):
        return value.record()
    if isinstance(value, np.ufunc):  # Not all have a module and a qualified name.
        return {"class": value.__name__}
    kind = value if hasattr(value, "__qualname__") else type(value)
    path = f"{kind.__module__}.{kind.__qualname__}"
    if kind is not value and hasattr(value, "get_params"):
        return {"class": path, "parameters": {k: _to_json(v) for k, v in value.get_params(deep=False).items()}}
    return {"class": path}


def from_record(value: Any) -> Any:
    """What `Spec.record` describes. Raises LookupError, with the name of a part that cannot be built again."""
    if isinstance(value, list):
        return [from_record(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return tuple(from_record(value["tuple"]))
    if "dict" in value:
        return dict(from_record(value["dict"]))
    if "shape" in value:
        if not value["shape"]:
            raise ValueError("An array in this result has lost its shape. Load the result as longstab saved it.")
        numbers = np.array(value["integers"], int) if "integers" in value else np.array(value["floats"], float)
        return numbers.reshape(value["shape"])
    if "type" in value:
        if value["type"] not in _TYPES:
            raise LookupError(value["type"])
        return _TYPES[value["type"]].restore({name: from_record(option) for name, option in value["options"].items()})
    if "parameters" not in value:
        raise LookupError(value["class"])
    kind = estimator_class(value["class"])
    parameters = {name: from_record(option) for name, option in value["parameters"].items() if name not in IGNORED}
    check_parameters(kind, parameters)
    return kind(**parameters)
