"""The Feather files of an Argoverse 2 log: poses, boxes and calibration."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyarrow import feather
from scipy.spatial.transform import RigidTransform, Rotation, Slerp

from drivegen.datamodules.errors import reading, some_of
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.poses import Poses
from drivegen.datamodules.sources.av2_map import REMEDY
from drivegen.datamodules.sources.categories import kind_of
from drivegen.datamodules.sources.footage import BOX
from drivegen.datamodules.tables import Table, table

type Columns = dict[str, np.ndarray]

NS_PER_US = 1000


class Trajectory:
    """The ego's poses in the city's frame. Times outside the log get the pose at its nearer end."""

    def __init__(self, path: Path) -> None:
        with reading(path, "Argoverse 2 poses", REMEDY):
            columns = read_feather(path)
            # Some poses are a nanosecond apart.
            self.times_us, rows = np.unique(columns["timestamp_ns"] // NS_PER_US, return_index=True)
            self._positions, self._turn = _positions(columns)[rows], Slerp(self.times_us, _rotations(columns)[rows])

    def transforms(self, times_us: np.ndarray) -> RigidTransform:
        positions = np.stack([np.interp(times_us, self.times_us, axis) for axis in self._positions.T], axis=-1)
        return RigidTransform.from_components(positions, self._turn(np.clip(times_us, *self.times_us[[0, -1]])))

    def poses(self, times_us: np.ndarray) -> Poses:
        transforms = self.transforms(times_us)
        return np.column_stack([transforms.translation[:, :2], _headings(transforms.rotation)])


class Annotations(NamedTuple):
    sweeps_us: np.ndarray  # every time that is annotated
    boxes: Table  # BOX rows
    times_us: np.ndarray  # each box's
    names: np.ndarray  # each track's


def read_feather(path: Path) -> Columns:
    content = feather.read_table(path, use_threads=False)
    return {name: content[name].to_numpy() for name in content.column_names}


def read_annotations(path: Path) -> Annotations:
    with reading(path, "Argoverse 2 annotations", REMEDY):
        columns = read_feather(path)
        sweeps_us = np.unique(columns["timestamp_ns"] // NS_PER_US)
        is_other = columns["category"] != "EGO_VEHICLE"
        columns = {name: values[is_other] for name, values in columns.items()}
        if unknown := sorted(name for name in set(columns["category"]) if kind_of(name) is None):
            raise ValueError(f"it has boxes of an unknown category, {some_of(unknown)}")
        names, track = np.unique(columns["track_uuid"].astype(np.bytes_), return_inverse=True)
        boxes = table(
            BOX,
            len(track),
            **{name: columns[f"t{name}_m"] for name in ("x", "y", "z")},
            **{name: columns[f"{name}_m"] for name in ("length", "width", "height")},
            heading=_headings(_rotations(columns)),
            track=track,
            kind=np.array([kind_of(name) for name in columns["category"]]),
        )
        return Annotations(sweeps_us, boxes, columns["timestamp_ns"] // NS_PER_US, names)


def read_camera(folder: Path, sensor: str) -> Camera:
    """The images are undistorted already, so the lens's k1, k2 and k3 do not apply to them."""
    with reading(path := folder / "intrinsics.feather", "Argoverse 2 intrinsics", REMEDY):
        lens = _rows_of(path, sensor)
        intrinsics = np.array([lens[name][0] for name in ("fx_px", "fy_px", "cx_px", "cy_px")])
    with reading(path := folder / "egovehicle_SE3_sensor.feather", "Argoverse 2 extrinsics", REMEDY):
        mount = _rows_of(path, sensor)
        return Camera(intrinsics, _rotations(mount).as_matrix()[0], _positions(mount)[0])


def _rows_of(path: Path, sensor: str) -> Columns:
    columns = read_feather(path)
    if not (is_wanted := columns["sensor_name"] == sensor).any():
        raise KeyError(sensor)
    return {name: values[is_wanted] for name, values in columns.items()}


def _positions(columns: Columns) -> np.ndarray:
    return np.column_stack([columns[name] for name in ("tx_m", "ty_m", "tz_m")])


def _rotations(columns: Columns) -> Rotation:
    return Rotation.from_quat(np.column_stack([columns[name] for name in ("qx", "qy", "qz", "qw")]))


def _headings(rotations: Rotation) -> np.ndarray:
    forward = rotations.as_matrix()[:, :, 0]
    return np.arctan2(forward[:, 1], forward[:, 0])
