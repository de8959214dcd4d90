"""Films for `regenerate` that generate nothing: another generator's files, and other scenes' video."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.clips.settings import ClipSettings
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, some_of
from drivegen.datamodules.folders import stamps
from drivegen.datamodules.sources.drive_files import VIDEO_SUFFIXES, Images
from drivegen.datamodules.sources.drive_video import Video


class ClipFolder:
    """Each scene's clip is a video file or a folder of images, named by its token."""

    def __init__(self, folder: Path, tokens: Sequence[str], clip: ClipSettings) -> None:
        self._clip, wanted = clip, {token.casefold() for token in tokens}
        self._paths: dict[str, Path] = {}
        for path in sorted(folder.iterdir()):
            name = (path.name if path.is_dir() else path.stem).casefold()
            is_clip = name in wanted and (path.is_dir() or path.suffix.lower() in (*VIDEO_SUFFIXES, ".gif"))
            if is_clip and self._paths.setdefault(name, path) != path:
                raise InputError(f"{path}: is a second clip of its scene, beside {self._paths[name].name}. Keep one.")
        if missing := [token for token in tokens if token.casefold() not in self._paths]:
            raise InputError(
                f"{folder}: has no clip for {len(missing)} of {len(tokens)} scenes ({some_of(missing)}). "
                "Save each as TOKEN.mp4, or as images in a folder TOKEN."
            )

    def __call__(self, scenes: Iterator[Batch]) -> Iterator[np.ndarray]:
        size = self._clip.width, self._clip.height
        for scene in scenes:
            assert scene.rig is not None
            path, slots = self._paths[str(scene.tokens).casefold()], np.flatnonzero(scene.rig.valid)
            pictures = Images(path) if path.is_dir() else Video(path)
            if len(pictures) not in (len(slots), self._clip.frames):
                counts = " or ".join(map(str, sorted({len(slots), self._clip.frames})))
                raise InputError(f"{path}: has {len(pictures)} frames. Give {counts}, the last at the scene's moment.")
            video = np.zeros((self._clip.frames, *size[::-1], 3), np.uint8)
            for number, slot in enumerate(slots.tolist()):
                pixels, *_ = pictures.read(number if len(pictures) == len(slots) else slot, size)
                video[slot] = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
            yield video


def clip_stamps(folder: Path) -> list[tuple[str, int, int]]:
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give one of clips named by token.")
    return stamps(folder.absolute().rglob("*"))


class OtherScenes:
    """Each scene gets the video of the one half a dataset away, which is of another drive wherever that can be."""

    def __init__(self, dataset: Dataset) -> None:
        self._samples = Samples(dataset, ("clip",))
        self._samples.check(np.arange(len(dataset)))

    def __call__(self, scenes: Iterator[Batch]) -> Iterator[np.ndarray]:
        dataset = self._samples.dataset
        for scene in scenes:
            (number,) = dataset.numbers_of([str(scene.tokens)])
            clip = self._samples[(number + len(dataset) // 2) % len(dataset)].clip
            assert clip is not None
            yield np.moveaxis(np.asarray(clip.video), 1, -1)
