"""The container of a model file: a sealed ZIP archive of one JSON document and its arrays.

Nothing is compressed and no array is read twice, so what loading allocates is in proportion to the
file's real size, whatever sizes it declares.
"""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

from numpy.lib import format as npy
from numpy.typing import NDArray

from nearvote._base.system import physical_memory

DOCUMENT = "model.json"
MAX_DOCUMENT_BYTES = 32 * 2**20
#: Booleans, integers, floats, durations, dates, bytes and text.
PLAIN_KINDS = "biufmMSU"

_SIGNATURE = b"PK\x03\x04"
# The archive's comment ends the file: this text, then the digest of every earlier byte.
_SEAL = b"nearvote sha256:"
_DIGEST_LENGTH = 64
_PIECE = 2**18


def write_archive(file: BinaryIO, document: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
    text = json.dumps(document, indent=1, allow_nan=False).encode()
    if len(text) > MAX_DOCUMENT_BYTES:
        raise ValueError(
            f"The model's labels, names and parameters take {len(text):,} bytes, but a model file "
            f"holds at most {MAX_DOCUMENT_BYTES:,} of them."
        )
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _SEAL + bytes(_DIGEST_LENGTH)
        # A bare ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
    digest = _digest(file, file.seek(0, os.SEEK_END) - _DIGEST_LENGTH)
    file.write(digest)


class Archive:
    """An open model file whose checksum has been verified."""

    def __init__(self, file: BinaryIO) -> None:
        size = file.seek(0, os.SEEK_END)
        _require_sealed(file, size)
        self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("a member is compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("its members declare more bytes than it holds")
        self._unread = {member.filename: member for member in members}

    def document(self) -> Any:
        member = self._take(DOCUMENT)
        if member.file_size > MAX_DOCUMENT_BYTES:
            raise ValueError(f"{DOCUMENT} is longer than {MAX_DOCUMENT_BYTES:,} bytes")
        return json.loads(self._zip.read(member))

    def array(self, name: str) -> NDArray[Any]:
        member = self._take(name)
        with self._zip.open(member) as stream:
            if npy.read_magic(stream) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of the NPY format")
            shape, _, dtype = npy.read_array_header_1_0(stream)
            if dtype.kind not in PLAIN_KINDS:
                raise ValueError(f"{name} holds values of type {dtype}")
            size = member.file_size - stream.tell()
            # Without any bytes, a shape such as (10**12, 0) would pass for the right size.
            if math.prod(shape) * dtype.itemsize != size or (size == 0 and shape != (0,)):
                raise ValueError(f"{name} declares the shape {shape}, but holds {size:,} bytes")
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), order="C", copy=False)

    def _take(self, name: str) -> zipfile.ZipInfo:
        if name not in self._unread:
            raise ValueError(f"the member {name!r} is missing, or is used twice")
        return self._unread.pop(name)


def _require_sealed(file: BinaryIO, size: int) -> None:
    file.seek(0)
    if file.read(len(_SIGNATURE)) != _SIGNATURE:
        raise ValueError("it is not a nearvote model file")
    if size > physical_memory():
        raise ValueError(f"its {size:,} bytes are more than this machine's memory")
    file.seek(max(0, size - len(_SEAL) - _DIGEST_LENGTH))
    if file.read(len(_SEAL)) != _SEAL:
        raise ValueError("it has no checksum at its end, so it is truncated or not a model file")
    if _digest(file, size - _DIGEST_LENGTH) != file.read():
        raise ValueError("its checksum does not match, so it is damaged")


def _digest(file: BinaryIO, length: int) -> bytes:
    """Of the first ``length`` bytes; the file is left just after them."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, _PIECE):
        digest.update(file.read(min(_PIECE, length - start)))
    return digest.hexdigest().encode()
