"""Finds the drives under a path, and the files of each."""

import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.images import image_size, read_image

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv")
FRAMES, SEARCH_DEPTH = "frames", 8
SIDE_FILES = SETTINGS, POSES, BOXES = "drive.json", "poses.csv", "boxes.csv"


class DriveFiles(NamedTuple):
    name: str
    pictures: Path  # a video, or a folder of images
    side_files: dict[str, Path]  # those of SIDE_FILES that it has


class Images:
    """A folder of images, in the order in which a person would count them: 2.jpg comes before 10.jpg."""

    def __init__(self, folder: Path) -> None:
        self.paths = _files_in(folder, IMAGE_SUFFIXES)

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, frame: int, least: tuple[int, int] | None = None) -> tuple[np.ndarray, float, float]:
        return read_image(self.paths[frame], least)

    def check_sizes_are_alike(self) -> None:
        first = image_size(self.paths[0])
        for path in self.paths:
            if (size := image_size(path)) != first:
                raise InputError(f"{path}: has {size} pixels, and {self.paths[0].name} {first}. Give one size.")

    def check_none_is_missing(self) -> None:
        """At a steady rate, a gap in images that count up by one would shift the time of all that follow."""
        counters = [re.findall(r"\d+", path.stem)[-1:] for path in self.paths]
        if len(self) < 2 or not all(counters):
            return
        steps = np.diff(np.array([int(counter) for (counter,) in counters], object))
        if (steps == 1).mean() > 0.5 and (steps >= 0).all() and (gaps := np.flatnonzero(steps != 1)).size:
            before, after = self.paths[gaps[0] : gaps[0] + 2]
            raise InputError(
                f"{before.parent}: an image is missing or doubled between {before.name} and {after.name}. "
                "Put that right, or give each image's time_s in poses.csv."
            )


def find_drives(root: Path) -> dict[str, DriveFiles]:
    if not root.exists():
        raise InputError(f"{root}: does not exist. Point source.root at a video or a folder of images.")
    if root.is_file():
        if root.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(f"{root}: is one image. Point source.root at its folder.")
        found = [_video_drive(root, is_alone=set(_files_in(root.parent, VIDEO_SUFFIXES)) <= {root})]
    else:
        found = _drives_in(
            root.parent if root.name == FRAMES and _files_in(root, IMAGE_SUFFIXES) else root, SEARCH_DEPTH
        )
    if not found:
        raise InputError(f"{root}: no images or videos here. Point source.root at a video or a folder of images.")
    drives: dict[str, DriveFiles] = {}
    for drive in found:
        if (first := drives.setdefault(drive.name, drive)) != drive:
            raise InputError(f"{drive.pictures}: its name, {drive.name}, is also that of {first.pictures}. Rename one.")
    return drives


def _drives_in(folder: Path, depth: int) -> list[DriveFiles]:
    side_files = _side_files(folder)
    if _files_in(folder / FRAMES, IMAGE_SUFFIXES):
        return [DriveFiles(folder.name, folder / FRAMES, side_files)]
    # One image is a thumbnail.
    has_images, videos = len(_files_in(folder, IMAGE_SUFFIXES)) > 1, _files_in(folder, VIDEO_SUFFIXES)
    children = sorted(folder.glob("[!.]*/"), key=_natural_order) if depth and not side_files else []
    drives = [_video_drive(video, is_alone=len(videos) == 1) for video in videos]
    drives += [drive for child in children for drive in _drives_in(child, depth - 1)]
    if has_images and drives:
        raise InputError(
            f"{folder}: holds images, and also {drives[0].pictures.relative_to(folder)}. "
            f"Move the images into a folder named {FRAMES} to read them, or point source.root at the other."
        )
    if side_files and not has_images and not drives:
        raise InputError(f"{folder}: has {min(side_files)}, but no images or video. Put them here or in {FRAMES}/.")
    return [DriveFiles(folder.name, folder, side_files)] if has_images else drives


def _video_drive(video: Path, is_alone: bool) -> DriveFiles:
    """A video in a folder of its own, with a name as plain as video.mp4, is named after the folder."""
    if (side_files := _side_files(video.parent)) and not is_alone:
        raise InputError(f"{side_files[min(side_files)]}: lies beside several videos. Give each a folder of its own.")
    is_plain = is_alone and video.stem.lower() in ("video", "drive", "front", FRAMES)
    return DriveFiles(video.parent.name if is_plain else video.stem, video, side_files)


def _side_files(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir() if path.name.lower() in SIDE_FILES}


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Without hidden files, such as the ._0001.jpg that macOS leaves."""
    return sorted((path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes), key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | Decimal], str]:
    """A time in seconds has a fraction, which cam1.10 has not."""
    parts = re.split(r"(^\d+\.\d+$|\d{9,}\.\d+|\d+)", path.stem.casefold())
    return [Decimal(part) if place % 2 else part for place, part in enumerate(parts)], path.name
