"""Reads the pickles of other tools without letting them run code."""

import codecs
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy._core.multiarray import scalar
from numpy._core.numeric import _frombuffer  # type: ignore[attr-defined]

from drivegen.datamodules.errors import InputError


def _empty_array(*_: object) -> np.ndarray:
    """Stands for NumPy's constructors, which would let a file read memory. The pickle's state then fills the array."""
    return np.empty(0)


_ALLOWED: dict[str, Any] = {
    "numpy.dtype": np.dtype,
    "numpy.ndarray": _empty_array,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray.scalar": scalar,
    "numpy._core.numeric._frombuffer": _frombuffer,
    "collections.OrderedDict": OrderedDict,
    "pathlib.PosixPath": PurePosixPath,
    # Protocol 2 spells bytes this way.
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
    "__builtin__.bytes": lambda: b"",
}


def load_pickle(path: Path, stand_ins: Mapping[str, type] | None = None) -> Any:
    """Load plain data and NumPy arrays. `stand_ins` gives a class of ours for each further dotted name."""
    allowed = _ALLOWED | dict(stand_ins or {})

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            dotted = f"{module}.{name}".replace("numpy.core.", "numpy._core.")
            if dotted not in allowed:
                raise InputError(
                    f"{path}: holds {dotted!r}, which is not loaded because it could run code. "
                    "Save plain lists, dicts and NumPy arrays only."
                )
            return allowed[dotted]

    with path.open("rb") as file:
        return Unpickler(file).load()
