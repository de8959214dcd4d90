"""The cameras, LiDAR and boxes of an OpenScene log, at its 2 Hz."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drivegen.datamodules.errors import InputError, reading, some_of
from drivegen.datamodules.images import read_image
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.log import Log
from drivegen.datamodules.scene.sun import Place
from drivegen.datamodules.sources.footage import BOX, CAMERAS, Footage, Image
from drivegen.datamodules.tables import Table, table

CHANNELS = dict(zip(CAMERAS, ("CAM_L2", "CAM_L1", "CAM_L0", "CAM_F0", "CAM_R0", "CAM_R1", "CAM_R2"), strict=True))
# The middle of where nuPlan drove. Within a city the sun's angles differ by under 0.05 degrees.
PLACES = {
    "us-nv-las-vegas-strip": Place(36.11, -115.17, "America/Los_Angeles"),
    "us-ma-boston": Place(42.34, -71.05, "America/New_York"),
    "us-pa-pittsburgh-hazelwood": Place(40.41, -79.95, "America/New_York"),
    "sg-one-north": Place(1.30, 103.79, "Asia/Singapore"),
}
# The ego frame is at the rear axle, a wheel's radius up.
GROUND_Z_M = -0.33


@dataclass(kw_only=True)
class OpenSceneFootage(Footage):
    frames: list[dict[str, Any]]
    log: Log
    blobs: Path

    def check(self, cameras: set[str], lidar: bool) -> None:
        if not self.blobs.is_dir():
            raise InputError(f"{self.blobs}: no sensor data here. Download it, or pass clips=false.")
        scenes = [self.frames[frame] for frame in self.scene_frames]
        with reading(self.blobs, "the log's sensors", "Pass lidar=null or clips=false."):
            names = [frame["cams"][CHANNELS[camera]]["data_path"] for frame in scenes for camera in sorted(cameras)]
            names += [frame["lidar_path"] for frame in scenes if lidar]
            missing = [name for name in dict.fromkeys(names) if not (self.blobs / name).is_file()]
        if missing:
            raise InputError(
                f"{self.blobs}: {len(missing)} sensor files of a log's scenes are missing ({some_of(missing)}). "
                "Download them, pass the split's source.filter, or pass clips=false."
            )

    def image(self, camera: str, frame: int, least: tuple[int, int] | None = None) -> Image | None:
        about = self.frames[frame]["cams"][CHANNELS[camera]]
        path = self.blobs / about["data_path"]
        # navtrain ships sensors for some frames only. `check` has seen to those of the scenes themselves.
        if not path.exists():
            self.missing.append(str(about["data_path"]))
            return None
        pixels, scale_x, scale_y = read_image(path, least)
        matrix = np.asarray(about["cam_intrinsic"])
        pose = np.asarray(about["sensor2lidar_rotation"]), np.asarray(about["sensor2lidar_translation"])
        calibration = Camera(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], *pose, np.asarray(about["distortion"]))
        return Image(pixels, calibration.resized(scale_x, scale_y))

    def boxes(self, frame: int) -> Table | None:
        ego = self.log.frames[frame]
        if not ego.has_traffic:
            return None
        x, y, z, length, width, height, heading = np.reshape(self.frames[frame]["anns"]["gt_boxes"], (-1, 7)).T
        sightings = self.log.sightings[ego.first_sighting : ego.stop_sighting]
        sizes = {"length": length, "width": width, "height": height}
        return table(
            BOX, len(x), x=x, y=y, z=z, heading=heading, track=sightings["track"], kind=sightings["kind"], **sizes
        )

    def lidar(self, frame: int) -> np.ndarray:
        from pypcd4 import PointCloud

        with reading(path := self.blobs / self.frames[frame]["lidar_path"], "a point cloud", "Download it again."):
            cloud = PointCloud.from_path(path)
            if len(cloud.pc_data) != cloud.metadata.points:
                raise ValueError("it is cut short")
            return cloud.numpy(("x", "y", "z"))
