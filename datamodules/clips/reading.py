"""Reads and decodes only the files of a sample that some fields of a Batch need."""

import json
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import simplejpeg

from drivegen.datamodules.clips.arrays import npz_arrays
from drivegen.datamodules.clips.batch import Batch, Conditions, Future, Layout, Targets
from drivegen.datamodules.clips.caching import FIELD_PREFIX, load_cache
from drivegen.datamodules.clips.cutting import unknown_layout
from drivegen.datamodules.clips.settings import MAX_BOXES, MAX_SEGMENTS, clip_settings_of
from drivegen.datamodules.clips.shards import FOLDER, MEMBERS, ShardIndex
from drivegen.datamodules.clips.transfuser_inputs import MAX_POINTS_PER_PIXEL
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, reading, some_of
from drivegen.datamodules.images import decode_image
from drivegen.datamodules.rendering.sketch import sketch_scene
from drivegen.datamodules.scene.planner import Clip, ego_history, logged_future
from drivegen.datamodules.sources.footage import Weather
from drivegen.datamodules.tables import REMEDY

type Read = Callable[[str], bytes]

# A scene has a field if its sample has one of these files.
SIGNS = {
    "clip": ["video.jpg"],
    "rig": ["clip.npz"],
    "classes": ["classes.png"],
    "layout": ["clip.npz"],  # without a file of its own, all of it is masked
    "sketches": ["clip.npz"],
    "conditions": ["json"],
    "view": ["view.png", "view.jpg"],
    "lidar": ["lidar.png"],
    "targets": ["bev.png"],
}


class Samples:
    """A dataset's scenes by number, each as a Batch of NumPy arrays without the batch axis."""

    def __init__(self, dataset: Dataset, fields: Sequence[str]) -> None:
        self._asked = fields = (fields,) if isinstance(fields, str) else tuple(fields)
        keys = [field.removeprefix(FIELD_PREFIX) for field in fields if field.startswith(FIELD_PREFIX)]
        self._cache = load_cache(dataset, keys[0]) if keys else None
        fields = [field for field in fields if not field.startswith(FIELD_PREFIX)]
        if unknown := [field for field in fields if field not in SIGNS]:
            raise InputError(f"There is no field {unknown[0]!r}. Give some of {', '.join(SIGNS)}.")
        if fields and "samples" not in dataset.manifest.seals:
            raise InputError(
                f"{dataset.folder}: has no {' or '.join(fields)}, as it was made with clips=false. "
                "Prepare it with clips."
            )
        self.dataset, self.fields = dataset, tuple(fields)
        self._index = dataset.stack("samples", ShardIndex) if fields else None

    def __reduce__(self) -> tuple[type, tuple[Dataset, tuple[str, ...]]]:
        return type(self), (self.dataset, self._asked)

    def has(self, field: str, numbers: np.ndarray) -> np.ndarray:
        assert self._index is not None
        self._index.check(self.dataset.places["log"][numbers])
        columns = [MEMBERS.index(name) for name in SIGNS[field]]
        return self._index.tables.samples["sizes"][numbers[:, None], columns].sum(axis=1) > 0

    def check(self, numbers: np.ndarray) -> None:
        """Refuse now what would fail in the middle of an epoch."""
        for field in self.fields:
            if lacking := [self.dataset.tokens[number] for number in numbers[~self.has(field, numbers)]]:
                raise InputError(
                    f"{self.dataset.folder}: "
                    f"{len(lacking)} of {len(numbers)} scenes have no {field} ({some_of(lacking)}). "
                    "Use a model that does not read it, or data that has it."
                )
        if self._index is not None and self.dataset.remote is None:
            for name in np.unique(self._index.tables.samples["shard"][numbers]).astype(str).tolist():
                with reading(path := self.dataset.folder / FOLDER / name, "a shard", REMEDY):
                    if (size := path.stat().st_size) != (expected := self.dataset.manifest.shards[name]):
                        raise ValueError(f"it has {size} bytes, not {expected}")

    def files(self, number: int) -> Read:
        """A function that gives the bytes of one file of the scene's sample, or none if it has no such file."""
        assert self._index is not None
        log, row, _ = self.dataset.places[number].item()
        sample = self._index[log].samples[row]
        name = f"{FOLDER}/{sample.shard.decode()}"

        def read(ending: str) -> bytes:
            column = MEMBERS.index(ending)
            with (
                reading(self.dataset.folder / name, "a shard", REMEDY),
                self.dataset.distrusting(name),
                self.dataset.open(name) as shard,
            ):
                shard.seek(sample.offsets[column])
                content = shard.read(sample.sizes[column])
                if zlib.crc32(content) != sample.checksums[column]:
                    raise ValueError(f"{self.dataset.tokens[number]}.{ending} is damaged or cut")
            return content

        return read

    def __getitem__(self, number: int) -> Batch:
        scene = self.dataset[number]
        read = self.files(number) if self.fields else None
        fields = {field: self._decoded(field, read) for field in self.fields if read}
        if self._cache is not None:
            fields["cached"] = np.array(self._cache[number], np.float32 if self._cache.dtype.kind == "f" else None)
        return Batch(scene.token, ego_history(scene), Future(*logged_future(scene)), **fields)  # type: ignore[arg-type]

    def _decoded(self, field: str, read: Read) -> Any:
        if field != "sketches":
            return _DECODERS[field](read)
        clip = clip_settings_of(self.dataset)
        return np.moveaxis(sketch_scene(_DECODERS["rig"](read), _layout(read), (clip.height, clip.width)), -1, -3)


def _gray(content: bytes) -> Any:
    return decode_image(content, cv2.IMREAD_GRAYSCALE)


def _clip(read: Read) -> Clip:
    arrays, strip = npz_arrays(read("clip.npz")), simplejpeg.decode_jpeg(read("video.jpg"))
    video = strip.reshape(len(arrays["valid"]), -1, *strip.shape[1:])
    # Where the height is no multiple of JPEG's blocks, a neighbour bleeds into a missing frame.
    video[~arrays["valid"]] = 0
    return Clip(video.transpose(0, 3, 1, 2), **arrays)


def _classes(read: Read) -> np.ndarray:
    strip = _gray(read("classes.png"))
    return strip.reshape(len(npz_arrays(read("clip.npz"))["valid"]), -1, strip.shape[1])


def _layout(read: Read) -> Layout:
    arrays = (
        npz_arrays(content)
        if (content := read("layout.npz"))
        else unknown_layout(len(npz_arrays(read("clip.npz"))["valid"]))
    )
    for name, stored in arrays.items():
        if name.startswith("box"):
            arrays[name] = np.zeros((len(stored), MAX_BOXES, *stored.shape[2:]), stored.dtype)
            arrays[name][:, : stored.shape[1]] = stored
        elif name.startswith("road"):
            arrays[name] = np.zeros((MAX_SEGMENTS, *stored.shape[1:]), stored.dtype)
            arrays[name][: len(stored)] = stored
    return Layout(**arrays)


def conditions_in(about: dict[str, Any]) -> Conditions:
    numbers: dict[str, Any] = {
        name: np.array(about[name], np.float32) for name in Conditions._fields if name != "weather"
    }
    numbers["weather"] = np.array(Weather[about["weather"].upper()])
    return Conditions(**numbers)


_DECODERS: dict[str, Callable[[Read], Any]] = {
    "clip": _clip,
    "rig": lambda read: Clip(None, **npz_arrays(read("clip.npz"))),  # type: ignore[arg-type]
    "classes": _classes,
    "layout": _layout,
    "conditions": lambda read: conditions_in(json.loads(read("json"))),
    "view": lambda read: decode_image(read("view.png") or read("view.jpg"), cv2.IMREAD_COLOR_RGB).transpose(2, 0, 1),
    "lidar": lambda read: _gray(read("lidar.png"))[None] / np.float32(MAX_POINTS_PER_PIXEL),
    "targets": lambda read: Targets(**npz_arrays(read("agents.npz")), bev=_gray(read("bev.png"))),
}
