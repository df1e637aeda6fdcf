"""Settings as the JSON values that a result stores, and back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, fields
from functools import cache
from typing import Any, TypeVar, get_type_hints

import numpy as np

from longstab.engine.settings import OWN, Settings
from longstab.panel import Schema
from longstab.resampling.draws import Protocol
from longstab.specs import Record

Form = TypeVar("Form")


def as_json(settings: Settings) -> dict[str, Any]:
    values = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    protocol, noise = settings.protocol, settings.protocol.noise
    values |= {
        "representations": {name: asdict(record) for name, record in settings.representations.items()},
        "families": {name: asdict(record) for name, record in settings.families.items()},
        "clusterer": asdict(settings.clusterer) | {"reason": values.pop("reason")},
        "protocol": {
            "resampling": protocol.resampling,
            "evaluate": protocol.evaluate,
            "fraction": protocol.fraction,
            "noise": noise and (noise[0] if len(noise) == 1 else list(noise)),
        },
        "schema": asdict(settings.schema),
    }
    members = {name: as_json(own) for name, own in settings.clusterers.items()}
    values["clusterers"] = {name: {key: own[key] for key in OWN} for name, own in members.items()}
    for name in "selected_from", "given_labels", "clusterers":
        if not values[name]:
            del values[name]
    return values


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _field(annotation: object, value: Any) -> object:
    if annotation is Schema:
        return Schema(**_tuples(value))
    if annotation is Record:
        return Record(value["type"], value["options"], value["description"])
    if annotation is Protocol:
        return Protocol(**value | {"noise": value["noise"] and tuple(np.atleast_1d(value["noise"]).tolist())})
    if annotation == dict[str, Record]:
        return {name: _field(Record, item) for name, item in value.items()}
    return value


_annotations: Callable[[type], dict[str, object]] = cache(get_type_hints)


def read(form: type[Form], values: dict[str, Any]) -> Form:
    """Those of the values that this dataclass has fields for."""
    return form(**{name: _field(kind, values[name]) for name, kind in _annotations(form).items() if name in values})


def from_json(values: dict[str, Any]) -> Settings:
    shared: dict[str, Any] = values | {"clusterers": {}}
    members = {name: from_json(shared | own) for name, own in values.get("clusterers", {}).items()}
    # select_k records all its candidates, and the clusterer of the largest.
    decided = {"k": int(np.max(values["k"])), "reason": values["clusterer"]["reason"], "clusterers": members}
    return read(Settings, values | decided)
