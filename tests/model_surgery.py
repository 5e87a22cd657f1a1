"""Takes model files apart and seals them again, as docs/model-file.md describes the format."""

import hashlib
import io
import json
import zipfile

import numpy as np


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def resealed(content):
    return content[:-64] + hashlib.sha256(content[:-64]).hexdigest().encode()


def archive_of(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.comment = b"nearvote sha256:" + bytes(64)
        for name, content in members.items():
            archive.writestr(name, content)
    return resealed(file.getvalue())


def with_member(content, name, member):
    return archive_of({**members_of(content), name: member})


def with_entry(content, keys, value):
    """Sets the entry of model.json that ``keys`` lead to."""
    node = document = json.loads(members_of(content)["model.json"])
    for key in keys[:-1]:
        node = node[key]
    node[keys[-1]] = value
    return with_member(content, "model.json", json.dumps(document))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy_header(shape, dtype="<f8"):
    file = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()
