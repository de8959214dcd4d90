"""Reads plain drives: a video or a folder of images, with whatever is known of poses, boxes, camera and place."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from drivegen.datamodules.errors import InputError, check_number, some_of
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.log import FRAME_S, FUTURE_FRAMES, HISTORY_FRAMES, LIGHT, SIGHTING, Log, build_log
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.sources.drive_files import BOXES, POSES, SETTINGS, DriveFiles, Images, find_drives
from drivegen.datamodules.sources.drive_settings import RATES_HZ, Settings, read_settings
from drivegen.datamodules.sources.drive_tables import read_boxes, read_poses
from drivegen.datamodules.sources.drive_video import Video
from drivegen.datamodules.sources.footage import FRONT, Footage, Image
from drivegen.datamodules.sources.motion import US_PER_S, Tracks, ego_frames, nearest, sightings_of
from drivegen.datamodules.sources.source import Recording, Source
from drivegen.datamodules.tables import Table

CLIP_US = 1_600_000
# A camera's clock is never exact: its 17th frame may come a little before 1.6 s.
JITTER_US = 40_000
EVERY_S = 0.01, 3600.0
MAX_RATE_MISMATCH, MAX_OFF_CENTER = 0.1, 0.45
TOKEN_STEM = re.compile(r"[A-Za-z0-9][\w-]{0,47}", re.ASCII)


@dataclass(kw_only=True)
class DriveFootage(Footage):
    path: Path
    pictures: Images | Video
    camera: Camera | None
    tracks: Tracks | None

    def check(self, cameras: set[str], lidar: bool) -> None:
        if FRONT not in cameras:
            raise InputError(f"{self.path}: a drive has one camera. Give clip.camera={FRONT}.")
        height, width, _ = self.pictures.read(0)[0].shape
        if isinstance(self.pictures, Images):
            self.pictures.check_sizes_are_alike()
        if self.camera and np.abs(self.camera.intrinsics[2:] / (width, height) - 0.5).max() > MAX_OFF_CENTER:
            raise InputError(
                f"{self.path}: cx and cy lie at or past the edge of its {width} x {height} pictures. "
                f"Give the camera in {SETTINGS} in their pixels."
            )

    def image(self, camera: str, frame: int, least: tuple[int, int] | None = None) -> Image | None:
        if camera != FRONT:
            return None
        pixels, scale_x, scale_y = self.pictures.read(int(frame), least)
        return Image(pixels, self.camera.resized(scale_x, scale_y) if self.camera else None)

    def boxes(self, frame: int) -> Table | None:
        return self.tracks.in_frame(frame) if self.tracks else None


class Drives(Source):
    """See conf/source/drive.yaml for the settings."""

    def __init__(self, root: str, every_s: float = FRAME_S, rate_hz: float | None = None) -> None:
        self._root = Path(str(root)).expanduser().resolve()
        check_number("source.every_s", every_s, *EVERY_S)
        if rate_hz is not None:
            check_number("source.rate_hz", rate_hz, *RATES_HZ)
        self._every_us, self._rate_hz = round(every_s * US_PER_S), rate_hz

    @cached_property
    def _drives(self) -> dict[str, DriveFiles]:
        return find_drives(self._root)

    def log_names(self) -> list[str]:
        return list(self._drives)

    def files_of(self, log_name: str) -> Sequence[Path]:
        _, pictures, side_files = self._drives[log_name]
        return [pictures, *side_files.values(), *(Images(pictures).paths if pictures.is_dir() else ())]

    def read_log(self, log_name: str) -> Recording | None:
        footage = self._footage(self._drives[log_name])
        if not len(footage.scene_frames):
            return None
        tokens = [f"{_token_stem(log_name)}-{frame:06}" for frame in footage.scene_frames]
        return Recording(log_name, None, _log(footage), tokens, footage)

    def check_scenes(self, tokens: Sequence[str]) -> list[str]:
        if not tokens:
            raise InputError(
                f"{self._root}: no drive lasts the 1.6 s of one clip. Check its rate, or use a longer one."
            )
        used = {token.rpartition("-")[0] for token in tokens}
        short = [name for name in self._drives if _token_stem(name) not in used]
        return [f"{len(short)} drives are too short for a clip ({some_of(short)})"] if short else []

    def _footage(self, drive: DriveFiles) -> DriveFootage:
        files = drive.side_files
        settings = read_settings(files[SETTINGS]) if SETTINGS in files else Settings()
        pictures = Images(drive.pictures) if drive.pictures.is_dir() else Video(drive.pictures)
        poses, elapsed_us = read_poses(files[POSES], len(pictures)) if POSES in files else (None, None)
        if elapsed_us is None:
            elapsed_us = self._elapsed_us(drive, pictures, settings.rate_hz)
        return DriveFootage(
            times_us=elapsed_us + (settings.start_us or 0),
            poses=poses,
            scene_frames=_scene_frames(elapsed_us, self._every_us),
            is_utc=settings.start_us is not None,
            place=settings.place,
            weather=settings.weather,
            ground_z=settings.ground_z,
            path=drive.pictures,
            pictures=pictures,
            camera=settings.camera,
            tracks=read_boxes(files[BOXES], len(pictures)) if BOXES in files else None,
        )

    def _elapsed_us(self, drive: DriveFiles, pictures: Images | Video, stated_hz: float | None) -> np.ndarray:
        if isinstance(pictures, Video):
            if stated_hz and len(pictures) > 1:
                rate_hz = US_PER_S / np.median(np.diff(pictures.times_us))
                if abs(rate_hz / stated_hz - 1) > MAX_RATE_MISMATCH:
                    raise InputError(
                        f"{drive.side_files[SETTINGS]}: rate_hz is {stated_hz:g}, but {drive.pictures.name} has "
                        f"{rate_hz:.3g} frames a second. Remove rate_hz, or save the video at its true rate."
                    )
            return pictures.times_us
        if not (known_hz := stated_hz or self._rate_hz):
            raise InputError(
                f"{drive.pictures}: the rate of these images is unknown. Pass source.rate_hz, or put it in {SETTINGS}."
            )
        pictures.check_none_is_missing()
        return np.round(np.arange(len(pictures)) * US_PER_S / known_hz).astype(np.int64)


def _token_stem(name: str) -> str:
    """The name itself if a token can hold it. Otherwise a digest keeps apart names that would read alike."""
    if TOKEN_STEM.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:8]
    return "_".join([*re.findall(r"[A-Za-z0-9]+", name[:39]), digest])


def _scene_frames(elapsed_us: np.ndarray, every_us: int) -> np.ndarray:
    """A scene is always a real frame: the one nearest to each step, of those with a whole clip behind them."""
    candidates = np.flatnonzero(elapsed_us >= CLIP_US - JITTER_US)
    if not len(candidates):
        return candidates
    steps_us = np.arange(CLIP_US, elapsed_us[-1] + JITTER_US + 1, every_us)
    return candidates[np.unique(nearest(elapsed_us[candidates], steps_us))]


def _log(footage: DriveFootage) -> Log:
    """Real frames need not be 0.5 s apart, so each scene gets a past and a future of its own, end to end."""
    offsets_us = np.arange(1 - HISTORY_FRAMES, FUTURE_FRAMES + 1) * round(FRAME_S * US_PER_S)
    times_us, scenes = footage.times_us, footage.scene_frames
    frames = ego_frames(times_us, footage.poses, (times_us[scenes, None] + offsets_us).ravel())
    own_frames = np.arange(len(scenes)) * len(offsets_us) + HISTORY_FRAMES - 1
    sightings, names = np.zeros(0, SIGHTING), np.zeros(0, np.bytes_)
    if footage.tracks and footage.poses is not None:
        frames["has_traffic"][own_frames] = footage.tracks.annotated[scenes]
        log_frames = np.full(len(times_us), NO_ROW)
        log_frames[scenes] = own_frames
        sightings, names = sightings_of(footage.tracks, times_us, footage.poses, log_frames)
    return build_log(frames, sightings, names, np.zeros(0, LIGHT), dict.fromkeys(own_frames.tolist(), ()))
