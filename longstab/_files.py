"""Writing files so that a failure loses nothing.

`tempfile` is of no use here. On Windows it takes a refusal for a clash of names, and retries two billion times.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def spare_name(folder: Path) -> Path:
    """A hidden name in the folder that nothing else has."""
    return folder / f".{uuid.uuid4().hex}.tmp"


def check_writable(folder: Path) -> None:
    """Raise the OSError that making a file in this folder would."""
    probe = spare_name(folder)
    probe.touch(exist_ok=False)
    probe.unlink()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary file that takes the place of ``path`` once it is complete and on the disk."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Add a file name.")
    temporary = spare_name(target.parent)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # The user knows it by this name.
    finally:
        if temporary.exists():
            temporary.unlink()
