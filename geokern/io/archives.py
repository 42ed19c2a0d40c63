"""A JSON header and named arrays in one zip file. Nothing in it is pickled or executed.

The zip holds `header.json` and `arrays/NAME.npy`, uncompressed. Its comment, which is the end of
the file, is a signature and the SHA-256 of all the bytes before that digest.
"""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from geokern.io.failures import FilePath, expecting, reading, require_memory
from geokern.io.replacing import atomic

_HEADER = "header.json"
_SIGNATURE = b"geokern sha256 "
_DIGEST = 64
_CHUNK = 2**20


def write_archive(
    path: FilePath, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Save atomically. Equal content gives equal bytes."""
    try:
        text = json.dumps(header, indent=1, default=np.generic.item)
    except TypeError as error:
        raise ValueError(f"header must hold only what JSON can ({error})") from None
    for name, array in arrays.items():
        if np.asarray(array).dtype.hasobject:
            raise ValueError(f"arrays[{name!r}] holds Python objects; put them in the header")
    with atomic(path) as draft, draft.open("wb+") as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = _SIGNATURE + b"0" * _DIGEST
            archive.writestr(zipfile.ZipInfo(_HEADER), text)
            for name, array in arrays.items():
                entry = zipfile.ZipInfo(f"arrays/{name}.npy")
                with archive.open(entry, "w", force_zip64=True) as member:
                    npy.write_array(member, np.asarray(array), (2, 0), allow_pickle=False)
        digest = _digest(stream)
        stream.seek(-_DIGEST, os.SEEK_END)
        stream.write(digest)


def read_archive(path: FilePath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays that `write_archive` saved, if not one byte has changed since."""
    # One open file throughout, since another process may replace the path meanwhile.
    with reading(path) as file, file.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - len(_SIGNATURE) - _DIGEST, 0))
        if stream.read(len(_SIGNATURE)) != _SIGNATURE:
            raise ValueError("was not saved by geokern, or is cut off or altered")
        require_memory(size)
        if stream.read() != _digest(stream):
            raise ValueError("does not match its checksum: it was altered or damaged after saving")
        with expecting("saved by geokern"), zipfile.ZipFile(stream) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > size:
                raise ValueError("it announces more data than it holds")
            return dict(json.loads(archive.read(_HEADER))), {
                name.removeprefix("arrays/").removesuffix(".npy"): _read_array(archive, name)
                for name in archive.namelist()
                if name != _HEADER
            }


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_2_0(member)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise ValueError(f"{name} announces more data than it holds")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _digest(stream: IO[bytes]) -> bytes:
    """The SHA-256, in hexadecimal, of everything before the place kept for it."""
    length = stream.seek(-_DIGEST, os.SEEK_END)
    stream.seek(0)
    digest = hashlib.sha256()
    for start in range(0, length, _CHUNK):
        digest.update(stream.read(min(_CHUNK, length - start)))
    return digest.hexdigest().encode()
