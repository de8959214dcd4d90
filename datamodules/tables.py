"""Named tuples of record arrays, in memory and on disk.

A *part* (one map, one log) is a named tuple of tables whose indices are its own. A *stack* is many parts end to end,
one memory-mapped `.npy` file a table, so that opening it costs nothing and a kernel can reach any part.
"""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivegen.datamodules.errors import InputError, reading
from drivegen.datamodules.folders import whole_file

type Table = np.ndarray
type Row = Any

REMEDY = "Copy the dataset again, or prepare it anew."


def row_type(**fields: Any) -> np.dtype:
    """A dtype whose rows read as `row.field` in kernels and in plain Python alike."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def table(dtype: np.dtype, rows: int, /, **columns: ArrayLike) -> Table:
    """A table of `rows` rows, zero but for `columns`."""
    result = np.zeros(rows, dtype)
    for name, values in columns.items():
        result[name] = values
    return result


def joined(tables: Sequence[Table], dtype: np.dtype) -> Table:
    """Tables end to end. Unlike `np.concatenate`, this keeps the rows' alignment and their zeroed padding."""
    return np.frombuffer(bytearray().join(rows.tobytes() for rows in tables), dtype)


def ranges(counts: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The first row and the row after the last of runs that are `counts` long."""
    stops = np.cumsum(counts, dtype=np.int64)
    return stops - np.asarray(counts, np.int64), stops


def starts_type(kind: Any) -> np.dtype:
    """Where a part starts in each table of a stack of `kind`, and the part's checksum."""
    return row_type(**dict.fromkeys(kind._fields, "i8"), checksum="i8")


def save_part(path: Path, part: Any) -> None:
    with whole_file(path) as partial, partial.open("wb") as file:
        for rows in part:
            np.save(file, rows)


def load_part[T](path: Path, kind: type[T]) -> T:
    with path.open("rb") as file:
        return kind(*(_with_named_fields(np.load(file)) for _ in kind._fields))  # type: ignore[attr-defined]


def load_table(path: Path) -> Table:
    """Map a table into memory. It is copy-on-write, since Numba would compile again for read-only arrays."""
    with reading(path, "a table", REMEDY):
        return _with_named_fields(np.asarray(np.load(path, mmap_mode="c")))


def checksum(tables: Iterable[Table]) -> int:
    total = 0
    for rows in tables:
        total = zlib.crc32(rows.view(np.uint8).data, total)
    return total


def layout_checksum(tables: Iterable[Table]) -> int:
    """Covers what `checksum` does not: the headers, which say how the bytes are to be read."""
    return zlib.crc32(repr([(rows.dtype.descr, rows.shape) for rows in tables]).encode())


def write_stack(folder: Path, empty: Any, parts: Iterable[Any]) -> int:
    """Stack `parts`, which have the dtypes of `empty`, holding one in memory at a time. Returns the stack's seal."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{name}.npy" for name in empty._fields]
    for path, rows in zip(paths, empty, strict=True):
        np.save(path, rows)
    starts, totals = [], [0] * len(paths)
    for part in parts:
        starts.append((*totals, checksum(part)))
        totals = [total + len(rows) for total, rows in zip(totals, part, strict=True)]
        for path, rows in zip(paths, part, strict=True):
            with path.open("ab") as file:
                file.write(rows.view(np.uint8).data)
    for path, rows, total in zip(paths, empty, totals, strict=True):
        # NumPy pads its headers so that the length can grow in place.
        with path.open("r+b") as file:
            header = np.lib.format.header_data_from_array_1_0(rows) | {"shape": (total,)}
            np.lib.format.write_array_header_1_0(file, header)
    directory = np.zeros(len(starts) + 1, starts_type(empty))
    directory[:] = [*starts, (*totals, 0)]
    np.save(folder / "starts.npy", directory)
    return _seal(load_table(folder / "starts.npy"), [load_table(path) for path in paths])


class Stack[T]:
    """The parts in `folder`. Each is checked against its checksum when first used, so no kernel sees damaged rows."""

    def __init__(self, folder: Path, kind: type[T], seal: int) -> None:
        self._folder, self._kind = folder, kind
        self._tables = [load_table(folder / f"{name}.npy") for name in kind._fields]  # type: ignore[attr-defined]
        self.tables = kind(*self._tables)
        self.starts = load_table(folder / "starts.npy")
        if _seal(self.starts, self._tables) != seal:
            raise InputError(f"{folder}: its tables are not the ones that the manifest lists. {REMEDY}")
        self._is_checked = np.zeros(len(self.starts) - 1, bool)

    def __getitem__(self, part: int) -> T:
        first, stop = self.starts[part].item(), self.starts[part + 1].item()
        tables = [rows[first[column] : stop[column]] for column, rows in enumerate(self._tables)]
        if not self._is_checked[part]:
            if checksum(tables) != first[-1]:
                raise InputError(f"{self._folder}: part {part} is damaged (wrong checksum). {REMEDY}")
            self._is_checked[part] = True
        return self._kind(*tables)

    def check(self, parts: np.ndarray) -> None:
        """Check `parts` before a kernel reads them straight from `tables`."""
        for part in set(parts[~self._is_checked[parts]].tolist()):
            self[part]


def _seal(starts: Table, tables: list[Table]) -> int:
    return checksum([starts]) ^ layout_checksum([starts, *tables])


def _with_named_fields(rows: Table) -> Table:
    """Restore what `.npy` does not keep: attribute access, and the flag that tells Numba that rows are aligned."""
    if rows.dtype.names is None:
        return rows
    return rows.view(row_type(**{name: rows.dtype[name] for name in rows.dtype.names}))
