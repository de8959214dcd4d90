"""The pictures, boxes and LiDAR of an Argoverse 2 log: a frame for each sweep."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drivegen.datamodules.errors import InputError, reading, some_of
from drivegen.datamodules.images import read_image
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.sources.av2_map import REMEDY
from drivegen.datamodules.sources.av2_tables import NS_PER_US, Trajectory, read_camera, read_feather
from drivegen.datamodules.sources.footage import CAMERAS, Footage, Image
from drivegen.datamodules.sources.motion import Tracks, nearest
from drivegen.datamodules.tables import Table

_POSITIONS = ("rear_left", "side_left", "front_left", "front_center", "front_right", "side_right", "rear_right")
RING_CAMERAS = {camera: f"ring_{position}" for camera, position in zip(CAMERAS, _POSITIONS, strict=True)}
# Under half the time between sweeps, so that no picture serves two of them.
MAX_PICTURE_OFFSET_US = 45_000


def timed_files(folder: Path, suffix: str) -> dict[int, Path]:
    """A sensor's files by their time in microseconds, in order."""
    return dict(
        sorted((int(path.stem) // NS_PER_US, path) for path in folder.glob(f"*{suffix}") if path.stem.isdecimal())
    )


class Sensors:
    """A log's sensor files. Each folder is listed, and each camera's calibration read, when first needed."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._pictures: dict[str, dict[int, Path]] = {}
        self._cameras: dict[str, Camera] = {}
        self.sweeps = timed_files(log / "sensors" / "lidar", ".feather")

    def pictures(self, camera: str) -> dict[int, Path]:
        if camera not in self._pictures:
            self._pictures[camera] = timed_files(self.folder(camera), ".jpg")
        return self._pictures[camera]

    def camera(self, camera: str) -> Camera:
        if camera not in self._cameras:
            self._cameras[camera] = read_camera(self._log / "calibration", RING_CAMERAS[camera])
        return self._cameras[camera]

    def picture_time(self, camera: str, sweep_us: int) -> int | None:
        """When the picture that belongs to a sweep was taken, if there is one."""
        if not (times := list(self.pictures(camera))):
            return None
        time = times[int(nearest(np.array(times), np.array(sweep_us)))]
        return time if abs(time - sweep_us) <= MAX_PICTURE_OFFSET_US else None

    def folder(self, camera: str) -> Path:
        return self._log / "sensors" / "cameras" / RING_CAMERAS[camera]


@dataclass(kw_only=True)
class Av2Footage(Footage):
    """`times_us` are those of the front pictures. Poses, boxes and points are those of the sweeps."""

    sweeps_us: np.ndarray
    trajectory: Trajectory
    sensors: Sensors
    tracks: Tracks | None

    def check(self, cameras: set[str], lidar: bool) -> None:
        """A camera that has no folder was not downloaded. One that has must hold each scene's own picture."""
        sweeps_us = self.sweeps_us[self.scene_frames].tolist()
        for camera in sorted(cameras):
            if not (folder := self.sensors.folder(camera)).exists():
                continue
            if lacking := [time * NS_PER_US for time in sweeps_us if self.sensors.picture_time(camera, time) is None]:
                raise InputError(
                    f"{folder}: has no picture near the time of {len(lacking)} scenes ({some_of(lacking)}). {REMEDY}"
                )
            self.sensors.camera(camera)

    def image(self, camera: str, frame: int, least: tuple[int, int] | None = None) -> Image | None:
        sweep_us = int(self.sweeps_us[frame])
        if (taken_us := self.sensors.picture_time(camera, sweep_us)) is None:
            if self.sensors.pictures(camera):
                self.missing.append(f"{self.sensors.folder(camera)} near {sweep_us * NS_PER_US}")
            return None
        pixels, scale_x, scale_y = read_image(self.sensors.pictures(camera)[taken_us], least)
        # The car moves between the sweep and the picture, so the camera is put where it was in the sweep's frame.
        ego = self.trajectory.transforms(np.array([sweep_us, taken_us]))
        moved, mounted = ego[0].inv() * ego[1], self.sensors.camera(camera)
        placed = mounted._replace(
            rotation=moved.rotation.as_matrix() @ mounted.rotation, translation=moved.apply(mounted.translation)
        )
        return Image(pixels, placed.resized(scale_x, scale_y))

    def boxes(self, frame: int) -> Table | None:
        return self.tracks.in_frame(frame) if self.tracks else None

    def lidar(self, frame: int) -> np.ndarray | None:
        if (path := self.sensors.sweeps.get(int(self.sweeps_us[frame]))) is None:
            return None
        with reading(path, "an Argoverse 2 sweep", REMEDY):
            columns = read_feather(path)
            return np.column_stack([columns[axis] for axis in "xyz"]).astype(np.float32)
