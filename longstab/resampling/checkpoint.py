"""A folder of finished pieces of work, from which a killed run resumes."""

from __future__ import annotations

import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from longstab._files import replacing
from longstab._typing import Seed
from longstab.resampling.streams import entropy_of

MANIFEST = "longstab-checkpoint.json"
DIGEST_SIZE = hashlib.sha256().digest_size


class Checkpoint:
    """`identity` holds, as JSON values, all that decides the pieces. Without `rng`, the stored `seed` is used.

    Each piece ends in a digest of the identity, its key and its bytes. So one that is damaged, or is another run's, is
    not `in` the checkpoint, whatever the manifest says.
    """

    def __init__(self, folder: str | os.PathLike[str], identity: dict[str, Any], rng: Seed) -> None:
        self.folder = Path(folder).expanduser()
        wanted = json.loads(json.dumps({**identity, "rng": entropy_of(rng)}))
        stored = self._manifest(wanted)
        self.seed = stored["rng"]
        if differing := [key for key in wanted if stored.get(key) != wanted[key] and (key != "rng" or rng is not None)]:
            raise ValueError(
                f"The checkpoint {folder} belongs to a run with other {', '.join(differing)}. Repeat that run as it "
                "was, or give another folder."
            )
        self._identity = wanted | {"rng": self.seed}

    def _manifest(self, wanted: dict[str, Any]) -> dict[str, Any]:
        """The stored identity. A folder without one gets this run's."""
        path = self.folder / MANIFEST
        if not path.exists():
            if self.folder.is_file():
                raise ValueError(f"The checkpoint {self.folder} is a file. Give a folder, which need not exist yet.")
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as temporary:
                temporary.write_bytes(json.dumps(wanted, indent=1).encode())
        try:
            stored = json.loads(path.read_bytes())
        except ValueError:
            stored = None
        if not isinstance(stored, dict) or "rng" not in stored:
            raise ValueError(f"{path} is damaged. Delete it and run again: with the same rng, finished work is kept.")
        return stored

    def _digest(self, key: str, content: bytes) -> bytes:
        return hashlib.sha256(json.dumps([self._identity, key], sort_keys=True).encode() + content).digest()

    def _verified(self, key: str) -> bytes | None:
        try:
            stored = (self.folder / f"{key}.npz").read_bytes()
        except FileNotFoundError:
            return None
        content, digest = stored[:-DIGEST_SIZE], stored[-DIGEST_SIZE:]
        return content if digest == self._digest(key, content) else None

    def __contains__(self, key: str) -> bool:
        return self._verified(key) is not None

    def __getitem__(self, key: str) -> dict[str, Any]:
        if (content := self._verified(key)) is None:
            raise ValueError(f"The checkpoint {self.folder} was changed during this run. Run again to resume.")
        with np.load(io.BytesIO(content)) as arrays:
            return dict(arrays)

    def __setitem__(self, key: str, arrays: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        with replacing(self.folder / f"{key}.npz") as temporary:
            temporary.write_bytes(buffer.getvalue() + self._digest(key, buffer.getvalue()))
