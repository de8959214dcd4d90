"""Reads Argoverse 2 sensor logs, each with its own map."""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from drivegen.datamodules.errors import InputError, reading, some_of
from drivegen.datamodules.scene.log import (
    FUTURE_FRAMES,
    HISTORY_FRAMES,
    LIGHT,
    SIGHTING,
    TICKS_PER_FRAME,
    Log,
    build_log,
)
from drivegen.datamodules.scene.road_map import NO_ROW, RoadMap
from drivegen.datamodules.scene.sun import Place
from drivegen.datamodules.sources.av2_footage import Av2Footage, Sensors
from drivegen.datamodules.sources.av2_map import REMEDY, read_av2_map, read_lanes
from drivegen.datamodules.sources.av2_route import Route, match_route
from drivegen.datamodules.sources.av2_tables import Trajectory, read_annotations
from drivegen.datamodules.sources.footage import FRONT
from drivegen.datamodules.sources.motion import Tracks, ego_frames, sightings_of
from drivegen.datamodules.sources.source import Recording, Source

POSES = "city_SE3_egovehicle.feather"
ANNOTATIONS = ("annotations.feather", "annotations_with_ego.feather")
SWEEP_US = 100_000
# The ego frame's origin is the middle of the rear axle, this far from the maps' ground surface.
GROUND_Z_M = -0.32
# The origins of the cities' frames. Those are shifted UTM, so x is east to within 2 degrees.
CITIES = {
    "ATX": Place(30.27, -97.74, "America/Chicago"),
    "DTW": Place(42.30, -83.18, "America/Detroit"),
    "MIA": Place(25.77, -80.20, "America/New_York"),
    "PAO": Place(37.42, -122.14, "America/Los_Angeles"),
    "PIT": Place(40.44, -80.01, "America/New_York"),
    "WDC": Place(38.89, -77.04, "America/New_York"),
}


class Argoverse2(Source):
    """See conf/source/av2.yaml for the settings."""

    def __init__(self, root: str, split: str | None = None) -> None:
        self._root = Path(str(root)).expanduser().resolve()
        self._split = None if split is None else str(split)

    @cached_property
    def _folders(self) -> dict[str, Path]:
        top = self._root / "sensor" if (self._root / "sensor").is_dir() else self._root
        if self._split and self._split not in (top.name, top.parent.name):
            top /= self._split
        folders: dict[str, Path] = {}
        for folder in _logs_in(top, depth=2):
            if folders.setdefault(folder.name, folder) != folder:
                raise InputError(f"{folder}: {folders[folder.name]} has the same name. Remove the copied log.")
        if folders:
            return dict(sorted(folders.items()))
        if any(next(top.glob("*/" * depth + "scenario_*.parquet"), None) for depth in range(4)):
            raise InputError(
                f"{top}: holds motion forecasting scenarios, which have no box sizes and no sensors. "
                "Point source.root at Argoverse 2's sensor dataset."
            )
        raise InputError(f"{top}: no Argoverse 2 sensor logs here. Check source.root and source.split.")

    def log_names(self) -> list[str]:
        for name in self._folders:
            self.files_of(name)
        return list(self._folders)

    def files_of(self, log_name: str) -> Sequence[Path]:
        folder = self._folders[log_name]
        if not (folder / POSES).is_file():
            raise InputError(f"{folder / POSES}: the log's poses are missing. {REMEDY}")
        # A folder's time changes when files arrive in it.
        sensors = [
            *folder.glob("calibration/*.feather"),
            *folder.glob("sensors/lidar"),
            *folder.glob("sensors/*/ring*"),
        ]
        return [*filter(None, [_annotations_file(folder)]), folder / POSES, _map_file(folder), *sensors]

    def read_log(self, log_name: str) -> Recording | None:
        folder = self._folders[log_name]
        trajectory, sensors = Trajectory(folder / POSES), Sensors(folder)
        sweeps_us, tracks = _sweeps_and_tracks(folder, sensors)
        if (outside := np.abs(sweeps_us - sweeps_us.clip(*trajectory.times_us[[0, -1]])) > SWEEP_US).any():
            raise InputError(f"{folder / POSES}: has no pose for {outside.sum()} of the log's sweeps. {REMEDY}")
        frame_sweeps = np.arange(0, len(sweeps_us), TICKS_PER_FRAME)
        scene_sweeps = frame_sweeps[HISTORY_FRAMES - 1 : -FUTURE_FRAMES]
        if not len(scene_sweeps):
            return None
        poses, map_file = trajectory.poses(sweeps_us), _map_file(folder)
        route = match_route(read_lanes(map_file), poses)
        with reading(folder, "an Argoverse 2 log", REMEDY):
            log = _log(sweeps_us, poses, tracks, route, scene_sweeps)
        city = re.search(r"_([A-Z]{3})_city_", map_file.name)
        footage = Av2Footage(
            times_us=np.array([sensors.picture_time(FRONT, time) or time for time in sweeps_us.tolist()]),
            is_utc=False,  # every log's clock reads 1980, and tells neither the date nor the hour
            poses=poses,
            scene_frames=scene_sweeps,
            place=CITIES.get(city[1]) if city else None,
            ground_z=GROUND_Z_M,
            sweeps_us=sweeps_us,
            trajectory=trajectory,
            sensors=sensors,
            tracks=tracks,
        )
        return Recording(log_name, log_name, log, [f"{log_name}-{sweep:03}" for sweep in scene_sweeps], footage)

    def read_map(self, map_name: str) -> RoadMap:
        return read_av2_map(_map_file(self._folders[map_name]))

    def check_scenes(self, tokens: Sequence[str]) -> list[str]:
        if not tokens:
            raise InputError(f"{self._root}: no log has a moment with 1.5 s before it and 5 s after. Use whole logs.")
        used = {token.rpartition("-")[0] for token in tokens}
        logs = self._folders.items()
        remarks = {
            "are too short for a scene": [name for name, _ in logs if name not in used],
            "have no annotations and cannot be scored": [name for name, log in logs if not _annotations_file(log)],
        }
        return [f"{len(names)} logs {remark} ({some_of(names)})" for remark, names in remarks.items() if names]


def _logs_in(folder: Path, depth: int) -> list[Path]:
    """A folder with any part of a log counts as one, so that a part that is missing gets named."""
    if any((folder / part).exists() for part in (POSES, *ANNOTATIONS, "map", "sensors")):
        return [folder]
    return [log for child in sorted(folder.glob("[!.]*/") if depth else ()) for log in _logs_in(child, depth - 1)]


def _annotations_file(folder: Path) -> Path | None:
    return next((folder / name for name in ANNOTATIONS if (folder / name).exists()), None)


def _map_file(folder: Path) -> Path:
    if len(paths := list(folder.glob("map/log_map_archive_*.json"))) != 1:
        raise InputError(f"{folder / 'map'}: has {len(paths)} files named log_map_archive_*.json, not one. {REMEDY}")
    return paths[0]


def _sweeps_and_tracks(folder: Path, sensors: Sensors) -> tuple[np.ndarray, Tracks | None]:
    """The log's 10 Hz times. A sweep that left no trace keeps its place, so that every fifth is 0.5 s on."""
    annotations = read_annotations(path) if (path := _annotations_file(folder)) else None
    known = sorted({*sensors.sweeps, *(annotations.sweeps_us.tolist() if annotations else ())})
    if not known:
        raise InputError(f"{folder}: has neither annotations nor LiDAR sweeps. {REMEDY}")
    steps = [
        np.linspace(start, stop, max(round((stop - start) / SWEEP_US), 1), endpoint=False, dtype=np.int64)
        for start, stop in itertools.pairwise(known)
    ]
    sweeps_us = np.concatenate([*steps, known[-1:]])
    if annotations is None:
        return sweeps_us, None
    frames = np.searchsorted(sweeps_us, annotations.times_us)
    return sweeps_us, Tracks(annotations.boxes, frames, annotations.names, np.isin(sweeps_us, annotations.sweeps_us))


def _log(sweeps_us: np.ndarray, poses: np.ndarray, tracks: Tracks | None, route: Route, scenes: np.ndarray) -> Log:
    frames = ego_frames(sweeps_us, poses, sweeps_us[::TICKS_PER_FRAME])
    frames["command"] = route.commands[::TICKS_PER_FRAME]
    sightings, names = np.zeros(0, SIGHTING), np.zeros(0, np.bytes_)
    if tracks:
        frames["has_traffic"] = tracks.annotated[::TICKS_PER_FRAME]
        frame, ticks_past = np.divmod(np.arange(len(sweeps_us)), TICKS_PER_FRAME)
        sightings, names = sightings_of(tracks, sweeps_us, poses, np.where(ticks_past, NO_ROW, frame))
    routes: dict[int, Sequence[int]] = {sweep // TICKS_PER_FRAME: route.roadblocks[sweep] for sweep in scenes.tolist()}
    return build_log(frames, sightings, names, np.zeros(0, LIGHT), routes)
