"""Settings as the JSON values that a result stores, and back."""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from longstab.engine.settings import Settings
from longstab.panel import Schema
from longstab.resampling import Protocol
from longstab.specs import Record


def as_json(settings: Settings) -> dict[str, Any]:
    values = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    protocol, noise = settings.protocol, settings.protocol.noise
    values |= {
        "representations": {name: asdict(record) for name, record in settings.representations.items()},
        "clusterer": asdict(settings.clusterer) | {"reason": values.pop("reason")},
        "protocol": {
            "resampling": protocol.resampling,
            "evaluate": protocol.evaluate,
            "fraction": protocol.fraction,
            "noise": noise and (noise[0] if len(noise) == 1 else list(noise)),
        },
        "schema": asdict(settings.schema),
    }
    if settings.selected_from is None:
        del values["selected_from"]
    return values


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def from_json(values: dict[str, Any]) -> Settings:
    clusterer, noise = dict(values["clusterer"]), values["protocol"]["noise"]
    own = {field.name: values[field.name] for field in fields(Settings) if field.name in values}
    own |= {
        "representations": {name: Record(**record) for name, record in values["representations"].items()},
        "reason": clusterer.pop("reason"),
        "clusterer": Record(**clusterer),
        "protocol": Protocol(**values["protocol"] | {"noise": noise and tuple(np.atleast_1d(noise).tolist())}),
        "schema": Schema(**_tuples(values["schema"])),
    }
    return Settings(**own)
