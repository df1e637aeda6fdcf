"""A folder of finished pieces of work, from which a killed run resumes."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from longstab._typing import Seed
from longstab.engine.streams import entropy_of

MANIFEST = "longstab-checkpoint.json"


class Checkpoint:
    """`identity` holds, as JSON values, all that decides the pieces. Without `rng`, the stored `seed` is used."""

    def __init__(self, folder: str | os.PathLike[str], identity: dict[str, Any], rng: Seed) -> None:
        self.folder = Path(folder).expanduser()
        manifest = self.folder / MANIFEST
        wanted = json.loads(json.dumps({**identity, "rng": entropy_of(rng)}))
        if not manifest.exists():
            if self.folder.is_file():
                raise ValueError(f"The checkpoint {folder} is a file. Give a folder, which need not exist yet.")
            self.folder.mkdir(parents=True, exist_ok=True)
            self._write(manifest, lambda file: file.write(json.dumps(wanted, indent=1).encode()))
        stored = json.loads(manifest.read_text())
        self.seed = stored["rng"]
        if differing := [key for key in wanted if stored.get(key) != wanted[key] and (key != "rng" or rng is not None)]:
            raise ValueError(
                f"The checkpoint {folder} belongs to a run with other {', '.join(differing)}. Repeat that run as it "
                "was, or give another folder."
            )

    def _write(self, path: Path, write: Callable[[IO[bytes]], Any]) -> None:
        partial = path.with_suffix(f".{os.getpid()}.partial")
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    def __contains__(self, key: str) -> bool:
        return (self.folder / f"{key}.npz").exists()

    def __getitem__(self, key: str) -> dict[str, Any]:
        with np.load(self.folder / f"{key}.npz") as arrays:
            return dict(arrays)

    def __setitem__(self, key: str, arrays: dict[str, Any]) -> None:
        self._write(self.folder / f"{key}.npz", lambda file: np.savez(file, **arrays))
