"""What a command leaves: its files, which are checked before any work, and its figures for ``--json``."""

from __future__ import annotations

import shutil
import uuid
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from longstab._files import check_writable
from longstab.cli.console import tell
from longstab.results import by_clusterer, read, settings
from longstab.results.frames import subject_status
from longstab.results.kinds import FitResult, StabilityResult
from longstab.results.totals import with_totals
from longstab.results.verdicts import verdicts

# Variables along these dimensions are too long to print, and are in the saved file.
_SHORT = {"representation", "representation_i", "representation_j", "cluster", "k", "criterion", "control", "engine"}
_SHORT |= {"share", "separation", "clusterer", "clusterer_i", "clusterer_j", "rival", "continuum"}


class Output:
    """Files in one folder that belong together. Afterwards, `folder` is where they are."""

    def __init__(self, args: Namespace, targets: Sequence[Path], inputs: Iterable[Path] = ()) -> None:
        """Refuse now what could not be written later, or would replace an input or, unasked, an earlier result."""
        self.targets, self.folder = targets, targets[0].parent
        self._earlier = self._present()
        sources = [path for path in inputs if path.exists()]
        for target in self._earlier:
            if target.is_dir():
                raise IsADirectoryError(f"Cannot write {target}: it is a folder. Give another --out.")
            if any(map(target.samefile, sources)):
                raise ValueError(f"{target} is an input, and would be replaced. Give another --out.")
            if not args.overwrite:
                raise FileExistsError(f"{target} exists already. Give another --out, or --overwrite to replace it.")
            try:
                target.replace(target)  # This changes nothing, but Windows refuses it for a file that is open.
            except OSError as error:
                raise OSError(
                    f"Cannot replace {target}: {error.strerror}. Close it if it is open, or give another --out."
                ) from error
        nearest = next(parent for parent in targets[0].absolute().parents if parent.exists() or parent.is_symlink())
        try:
            check_writable(nearest)
        except OSError as error:
            raise OSError(f"Cannot write in {nearest}: {error.strerror}. Give another --out.") from error

    def _present(self) -> dict[Path, tuple[int, int, int]]:
        """The targets that exist, each with a stamp that changes if the file is replaced."""
        found = {target: target.stat() for target in self.targets if target.exists()}
        return {target: (each.st_ino, each.st_mtime_ns, each.st_size) for target, each in found.items()}

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """The folder to write in. Even after a failure, the files that were finished are put in place."""
        staged = self.folder / f"run-{uuid.uuid4().hex[:8]}"
        staged.mkdir(parents=True)
        try:
            yield staged
        finally:
            if any(staged.iterdir()):
                self._publish(staged)
            else:
                staged.rmdir()

    def write(self, writer: Callable[[Path], object]) -> Path:
        """Write a command's only file, and return where it is."""
        (target,) = self.targets
        with self.staging() as staged:
            writer(staged / target.name)
        return self.folder / target.name

    def _publish(self, staged: Path) -> None:
        lock = self.folder / f".{self.targets[0].name}.lock"
        try:
            with ExitStack() as held:
                if not _claim(lock, held):
                    obstacle = f"another run is writing to {self.folder} (if none is, delete {lock})"
                elif self._present() != self._earlier:
                    obstacle = f"another run has written to {self.folder} meanwhile"
                else:
                    self._exchange(staged)
                    return
        except OSError as error:
            raise OSError(
                f"Cannot replace the files in {self.folder} ({error}). They are unchanged, and the new ones are in "
                f"{staged}."
            ) from error
        tell(f"longstab: warning: {obstacle}, so this one goes to {staged}.")
        self.folder = staged

    def _exchange(self, staged: Path) -> None:
        """Move all earlier files out and then all new ones in, or else none."""
        aside = staged / f"{staged.name}-earlier"
        moves = [(target, aside / target.name) for target in self._earlier]
        moves += [(path, self.folder / path.name) for path in staged.iterdir()]
        with ExitStack() as undo:
            aside.mkdir()
            undo.callback(aside.rmdir)
            for source, destination in moves:
                source.replace(destination)
                undo.callback(destination.replace, source)
            undo.pop_all()
        shutil.rmtree(staged, ignore_errors=True)


def _claim(lock: Path, held: ExitStack) -> bool:
    """Take the lock until `held` closes. Making a folder succeeds for one process alone, on any file system."""
    try:
        lock.mkdir()
    except FileExistsError:
        return False
    held.callback(lock.rmdir)
    return True


def facts(ds: xr.Dataset) -> dict[str, Any]:
    """A result of any kind: its summary, its settings, and each short variable as objects nested by its labels."""
    result = read(ds)
    shown = (with_totals(ds) if isinstance(result, FitResult) else ds).drop_vars("fit_layout", errors="ignore")
    found = {str(name): _nested(values) for name, values in shown.items() if set(values.dims) <= _SHORT}
    found |= {name: value for name, value in ds.attrs.items() if name.startswith("recommended_")}
    if isinstance(result, FitResult):
        found |= {"k": ds.sizes["cluster"], "parameters": ds.longstab.parameters().to_dict("records")}
    if isinstance(result, StabilityResult):
        found = {
            "n_subjects": ds.sizes["subject"],
            "k": ds.sizes["cluster"],
            "n_left_out": ds.sizes["left_out"],
            "n_outliers": ds["outlier"].values.sum(),
            "subject_status": subject_status(ds).value_counts().to_dict(),
            "verdict": _verdicts(ds),
            "mean_ari": _nested(ds["ari"].mean("replicate")),
            "mean_jaccard": _nested(ds["jaccard"].mean("replicate")),
            "ambiguous_fraction": _nested(ds["ambiguous"].mean("subject")),
            **found,
        }
    return {"summary": str(ds.longstab.summary()), **found, "settings": settings(ds)}


def _verdicts(ds: xr.Dataset) -> dict[str, Any]:
    if "clusterer" in ds.dims:
        return {name: _verdicts(own) for name, own in by_clusterer(ds).items()}
    return dict(zip(ds["representation"].values, verdicts(ds), strict=True))


def _nested(values: xr.DataArray) -> Any:
    if not values.dims:
        return values.item()
    return {label: _nested(part) for label, part in zip(values[values.dims[0]].values, values, strict=True)}
