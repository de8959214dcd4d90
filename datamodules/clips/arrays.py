"""A sample's `.npz` files. NumPy's own reader spends as long on their headers as the video takes to decode."""

import io
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

# A header of version 1 gives its length in the two bytes before this.
HEADER_TEXT = 10


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def npz_arrays(content: bytes) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.removesuffix(".npy"): _array(archive.read(name)) for name in archive.namelist()}


def _array(npy: bytes) -> np.ndarray:
    start = HEADER_TEXT + int.from_bytes(npy[HEADER_TEXT - 2 : HEADER_TEXT], "little")
    shape, is_fortran, dtype = _parsed(npy[:start])
    return np.frombuffer(npy, dtype, offset=start).reshape(shape, order="F" if is_fortran else "C").copy()


@lru_cache(maxsize=1 << 14)
def _parsed(header: bytes) -> Any:
    np.lib.format.read_magic(file := io.BytesIO(header))
    return np.lib.format.read_array_header_1_0(file)
