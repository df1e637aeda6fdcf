"""netCDF-4 files that end in their own SHA-256 digest, which other readers pass over.

HDF5 checks no data, can hang on a damaged file, and can crash when a write fails. So it works in memory here, and gets
only bytes that have been verified.
"""

from __future__ import annotations

import hashlib
import io
import os
from pathlib import Path

import h5netcdf
import h5py
import xarray as xr

from longstab._files import replacing

SIGNATURE = b"\x89HDF\r\n\x1a\n"
DIGEST_SIZE = hashlib.sha256().digest_size
# A comment in HDF5, which netCDF neither shows nor copies. It tells a file that lost its digest from one that had none.
PROMISE = b"longstab: a SHA-256 digest follows this file"


def write(ds: xr.Dataset, path: str | os.PathLike[str]) -> None:
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        ds.dump_to_store(xr.backends.H5NetCDFStore(file))
    with h5py.File(buffer, "r+") as file:
        file["/"].id.set_comment(b".", PROMISE)
    buffer.seek(0, os.SEEK_END)
    buffer.write(hashlib.sha256(buffer.getvalue()).digest())
    with replacing(path) as temporary:
        temporary.write_bytes(buffer.getvalue())


def read(path: Path) -> xr.Dataset:
    """The whole file. Raises a ValueError if it is damaged."""
    with path.open("rb") as file:
        if file.read(len(SIGNATURE)) != SIGNATURE:
            raise ValueError(
                f"{path} is damaged, or is not a netCDF file that longstab saved. For data, use longstab.read."
            )
    content = path.read_bytes()
    if not (_is_verified(content) or _never_had_a_digest(content)):
        raise ValueError(
            f"{path} is damaged, or is not as longstab saved it: it fails its checksum. Use a backup, or repeat the "
            "analysis. If you edited it in place, load a copy that xarray wrote with to_netcdf(engine='h5netcdf')."
        )
    try:
        return xr.load_dataset(
            io.BytesIO(content), engine="h5netcdf", decode_times=False, decode_timedelta=False, phony_dims="access"
        ).drop_encoding()
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a netCDF file that longstab saved ({error}).") from error


def _is_verified(content: bytes) -> bool:
    return hashlib.sha256(memoryview(content)[:-DIGEST_SIZE]).digest() == content[-DIGEST_SIZE:]


def _never_had_a_digest(content: bytes) -> bool:
    """Whether longstab 0.1.0 or another program wrote this: it promises no digest, and ends where HDF5 says it does."""
    # That end is the superblock's third address. The addresses start at a place that depends on its version.
    start = {b"\0": 24, b"\1": 28}.get(content[8:9], 12) + 2 * 8
    return int.from_bytes(content[start : start + 8], "little") == len(content) and PROMISE not in content
