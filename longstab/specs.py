"""Specifications of representations and clusterers, and their JSON form, from which a saved result refits them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from longstab._harmless import IGNORED, check_parameters, estimator_class

_TYPES: dict[str, type[Spec]] = {}


@dataclass(frozen=True)
class Spec:
    """A method and its options, apart from any data. Subclasses are frozen dataclasses."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        _TYPES[cls.name] = cls

    def describe(self) -> str:
        """A phrase for the summary and the methods paragraph."""
        return self.name

    def record(self) -> dict[str, Any]:
        """The specification as JSON values."""
        options = {field.name: _to_json(getattr(self, field.name)) for field in fields(self)}
        return {"type": self.name, "options": options, "description": self.describe()}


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
    if "type" in value:
        return _TYPES[value["type"]](**{name: from_record(option) for name, option in value["options"].items()})
    if "parameters" not in value:
        raise LookupError(value["class"])
    kind = estimator_class(value["class"])
    parameters = {name: from_record(option) for name, option in value["parameters"].items() if name not in IGNORED}
    check_parameters(kind, parameters)
    return kind(**parameters)
