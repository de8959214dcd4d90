"""What a frozen network makes of each scene, kept in the dataset's `cache/` so that training works it out once."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import reading
from drivegen.datamodules.folders import whole_file

FOLDER = "cache"
# The field "cached:KEY" fills Batch.cached from the cache of that key.
FIELD_PREFIX = "cached:"


def cache_path(dataset: Dataset, key: str) -> Path:
    """Named after the samples too, so that a cache that was copied from another dataset is never read."""
    return dataset.folder / FOLDER / f"{key}-{dataset.manifest.seals['samples']:08x}.npy"


def write_cache(path: Path, scenes: int, batches: Iterable[np.ndarray]) -> None:
    with whole_file(path) as partial, partial.open("wb") as file:
        for rows in batches:
            if not file.tell():
                header = {"descr": rows.dtype.str, "fortran_order": False, "shape": (scenes, *rows.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(rows.tobytes())


def load_cache(dataset: Dataset, key: str) -> np.ndarray:
    with reading(path := cache_path(dataset, key), "a cache", "Delete it, and it is made again."):
        return np.load(path, mmap_mode="c")
