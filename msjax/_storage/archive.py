"""A record of arrays, names and further records, in one `.npz` file with no pickle."""

import datetime
import json
import math
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import jax
import numpy as np

type Record = dict[str, Any]

FORMAT = 1  # The one that is written. Every earlier one is read.


def write(record: Record, path: Path) -> None:
    """The file appears whole, or an earlier one stays."""
    arrays: dict[str, Any] = {}
    text = json.dumps(_plain(record, "", arrays)).encode()
    arrays = dict(msjax_format_version=FORMAT, contents=np.frombuffer(text, np.uint8)) | arrays
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read(file: BinaryIO) -> Record:
    if file.read(2) != b"PK":
        raise ValueError("it is not an .npz archive")
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        if "msjax_format_version.npy" not in archive.namelist():
            raise ValueError("it was not written by `msjax.save`")
        if (found := int(_array(archive, "msjax_format_version", size))) not in range(
            1, FORMAT + 1
        ):
            raise ValueError(
                f"it has format {found}, and this msjax reads up to {FORMAT}. Upgrade msjax"
            )
        if sum(member.file_size for member in archive.infolist()) > size:
            raise ValueError("it is damaged or compressed: it claims more bytes than it has")

        def restored(node: Record) -> Any:
            match node:
                case {"array": name}:
                    return _array(archive, name, size)
                case {"tuple": items}:
                    return tuple(items)
                case {"datetime": text}:
                    return datetime.datetime.fromisoformat(text)
                case {"date": text}:
                    return datetime.date.fromisoformat(text)
            return node

        return json.loads(_array(archive, "contents", size).tobytes(), object_hook=restored)


def _array(archive: zipfile.ZipFile, name: str, most: int) -> Any:
    """Nothing is allocated until the header has been held against the file's size."""
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        claimed = member.tell() + math.prod(shape) * dtype.itemsize
        if claimed > most or claimed != archive.getinfo(f"{name}.npy").file_size:
            raise ValueError(f"it is damaged: {name!r} claims a shape of {shape} that it lacks")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return int(array) if not shape and dtype.kind in "iu" else array[()]


def _plain(value: Any, place: str, arrays: dict[str, Any]) -> Any:
    """For JSON, with arrays set aside under the name of their place."""
    match value:
        case dict():
            return {key: _plain(part, f"{place}.{key}", arrays) for key, part in value.items()}
        case np.ndarray() if value.dtype == object:
            return _plain(value.tolist(), place, arrays)
        case list() | tuple():
            items = [_plain(part, f"{place}.{i}", arrays) for i, part in enumerate(value)]
            return items if isinstance(value, list) else dict(tuple=items)
        case str():
            return str(value)
        case np.ndarray() | np.generic() | jax.Array():
            arrays[place[1:]] = np.asarray(value)
            return dict(array=place[1:])
        case None | bool() | int() | float():
            return value
        case datetime.date():
            return {
                "datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()
            }
    return str(value)  # A name of some other type.
