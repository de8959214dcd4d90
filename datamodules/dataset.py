"""A prepared dataset on disk. docs/formats.md describes its files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from drivegen.datamodules.errors import InputError, some_of
from drivegen.datamodules.manifest import Manifest
from drivegen.datamodules.scene.log import Log, Scene
from drivegen.datamodules.scene.road_map import NO_ROW, RoadMap
from drivegen.datamodules.tables import REMEDY, Stack, checksum, layout_checksum, load_table, row_type

# Where a scene is: its log, its row among that log's scenes, and its map or NO_ROW.
PLACE = row_type(log="i4", row="i4", map="i4")


class Dataset:
    """Scenes by number or token, from a folder or a URL. Opening reads little, and pickling passes only the path."""

    def __init__(self, folder: str | Path) -> None:
        self.remote = None
        if isinstance(folder, str) and is_url(folder):
            from drivegen.datamodules.remote import Remote

            self.remote = Remote(folder)
        self.folder = self.remote.folder if self.remote else Path(folder).expanduser().absolute()
        self.manifest = Manifest.load(self.folder)
        if self.remote:
            self.remote.mirror(["places.npy", "tokens.npy"])
        with self.distrusting("places.npy", "tokens.npy"):
            self.places, self._tokens = load_table(self.folder / "places.npy"), load_table(self.folder / "tokens.npy")
            if index_seal(self.places, self._tokens) != self.manifest.seals["index"]:
                raise InputError(f"{self.folder}: places.npy or tokens.npy is damaged (wrong checksum). {REMEDY}")
        self.maps, self.logs = self.stack("maps", RoadMap), self.stack("logs", Log)
        self._road_maps: dict[int, RoadMap] = {}

    def __reduce__(self) -> tuple[type, tuple[Path | str]]:
        return type(self), (self.remote.url if self.remote else self.folder,)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: int) -> Scene:
        log, row, road = self.places[number].item()
        if road != NO_ROW and road not in self._road_maps:
            self._road_maps[road] = self.maps[road]
        return Scene(self.tokens[number], self._road_maps.get(road), self.logs[log], row)

    def stack[T](self, name: str, kind: type[T]) -> Stack[T]:
        tables = [f"{name}/{table}.npy" for table in ("starts", *kind._fields)]  # type: ignore[attr-defined]
        is_new = self.remote is not None and not all((self.folder / table).exists() for table in tables)
        if self.remote:
            self.remote.mirror(tables)
        with self.distrusting(*tables):
            stack = Stack(self.folder / name, kind, self.manifest.seals[name])
            if is_new:
                # Just downloaded whole, so this adds little; later, a damaged table would stay in the mirror.
                stack.check(np.arange(len(stack.starts) - 1))
            return stack

    def check_shares_no_drive_with(self, other: "Dataset") -> None:
        if shared := sorted(set(self.manifest.drives) & set(other.manifest.drives)):
            raise InputError(f"{self.folder}: shares the drive {shared[0]} with {other.folder}. Give other drives.")

    @contextmanager
    def distrusting(self, *names: str) -> Iterator[None]:
        """Should these files prove damaged, a URL's are fetched anew the next time."""
        try:
            yield
        except ValueError:
            for name in names if self.remote else ():
                (self.folder / name).unlink(missing_ok=True)
            raise

    def open(self, name: str) -> BinaryIO:
        return self.remote.open(name) if self.remote else (self.folder / name).open("rb")

    @cached_property
    def tokens(self) -> list[str]:
        return self._tokens.astype(str).tolist()

    @cached_property
    def drives(self) -> np.ndarray:
        """Each scene's drive."""
        return np.array(self.manifest.drives)[self.places["log"]]

    def numbers_of(self, tokens: Sequence[str] | np.ndarray) -> np.ndarray:
        """The scene number of each token."""
        if isinstance(tokens, str):
            raise InputError(f"tokens must be a list with one token a scene, such as [{tokens!r}].")
        numbers = self._numbers
        try:
            return np.array([numbers[token] for token in tokens], np.int64)
        except (KeyError, TypeError):
            unknown = [repr(token) for token in tokens if not isinstance(token, str) or token not in numbers]
            raise InputError(
                f"{self.folder}: has no scene for {len(unknown)} of the tokens ({some_of(unknown)}). "
                "Give tokens as text, and check that this is the right dataset."
            ) from None

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}


def is_url(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def index_seal(places: np.ndarray, tokens: np.ndarray) -> int:
    return checksum([places, tokens]) ^ layout_checksum([places, tokens])
