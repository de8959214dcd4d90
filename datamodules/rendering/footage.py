"""Footage whose pictures and LiDAR are rendered from another footage's poses and boxes, and a map."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import cv2
import numpy as np

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.rendering.casting import SOLID, Rays, Surface, rays_at
from drivegen.datamodules.rendering.outlines import index_of
from drivegen.datamodules.rendering.renderer import Renderer, add_rain, sweep
from drivegen.datamodules.rendering.scenery import scenery
from drivegen.datamodules.rendering.signals import lit_lamps, signal_poses, signals
from drivegen.datamodules.rendering.sky import sky_of
from drivegen.datamodules.rendering.solids import CAR_COLORS, road_users
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.log import Log
from drivegen.datamodules.scene.poses import Poses, poses_from_local
from drivegen.datamodules.scene.road_map import RoadMap
from drivegen.datamodules.scene.sun import Place, Sun
from drivegen.datamodules.sources.footage import CAMERAS, FRONT, Footage, Image, Weather
from drivegen.datamodules.sources.source import Recording, Source
from drivegen.datamodules.tables import Table, joined

MOUNT = np.array([1.6, 0.0, 1.7])
FIELD_OF_VIEW_RAD = np.radians(80)
CAMERA_SPACING_RAD = np.radians(52)
# The wide view's top and bottom, as slopes.
VIEW_SLOPES = 0.3, -0.3
# Pictures with fewer rows than this are rendered at twice their size, and averaged down.
SUPERSAMPLED_BELOW_ROWS = 256
LIDAR_COLUMNS, LIDAR_BEAMS, LIDAR_SLOPES, LIDAR_RANGE_M = 1440, 48, (0.15, -0.42), 100.0
# For a log that does not say where the sun was. Its samples then record this one, which is what they show.
DEFAULT_SUN = Sun(azimuth=np.radians(150), elevation=np.radians(45))
# The least and most of each Material's colour.
GROUND_COLORS = np.array([
    [(0.07, 0.17, 0.03), (0.17, 0.24, 0.06)],
    [(0.34, 0.32, 0.29), (0.44, 0.42, 0.38)],
    [(0.075, 0.075, 0.08), (0.14, 0.14, 0.145)],
    [(0.8, 0.8, 0.8), (0.9, 0.9, 0.9)],
    [(0.8, 0.55, 0.04), (0.9, 0.65, 0.06)],
    [(0.5, 0.5, 0.48), (0.6, 0.6, 0.58)],
]).swapaxes(0, 1)  # fmt: skip


@dataclass(kw_only=True)
class RenderedFootage(Footage):
    layout: Footage
    log: Log
    road: RoadMap
    looks: Sequence[int]  # the seed of colours and scenery
    scenery_along: Poses | None = None  # by default its own poses
    origin: str = "rendered"
    _signal_states: dict[int, Table] = field(default_factory=dict)  # by frame of the log

    def boxes(self, frame: int) -> Table | None:
        """Set down on the level ground, where the pictures show them."""
        if (boxes := self.layout.boxes(frame)) is not None:
            boxes = boxes.copy()
            boxes["z"] = boxes["height"] / 2
        return boxes

    def lamps(self, frame: int) -> Table:
        assert self.poses is not None
        return lit_lamps(self._signals_at(frame), self.poses[frame])

    def image(self, camera: str, frame: int, least: tuple[int, int] | None = None) -> Image | None:
        width, height = least or (512, 512)
        scale = 2 if height < SUPERSAMPLED_BELOW_ROWS else 1
        lens, rays = _lens(camera, width * scale, height * scale)
        rendering = self._picture(frame, rays, height * scale)
        return rendering and Image(rendering[0], lens, rendering[1])

    def view(self, frame: int, width: int, height: int, field_of_view_deg: int) -> np.ndarray | None:
        """A seamless panorama stands in for the stitched cameras."""
        scale = 2 if height < SUPERSAMPLED_BELOW_ROWS else 1
        rays = _fan(width * scale, np.radians(field_of_view_deg), height * scale, VIEW_SLOPES)
        rendering = self._picture(frame, rays, height * scale)
        return None if rendering is None else cv2.resize(rendering[0], (width, height), interpolation=cv2.INTER_AREA)

    def lidar(self, frame: int) -> np.ndarray | None:
        if (solids := self._solids(frame)) is None:
            return None
        rays = _fan(LIDAR_COLUMNS, 2 * np.pi, LIDAR_BEAMS, LIDAR_SLOPES)
        return sweep(self._foot(frame), rays, LIDAR_BEAMS, solids, LIDAR_RANGE_M) + MOUNT * [1, 1, 0]

    def _picture(self, frame: int, rays: Rays, rows: int) -> tuple[np.ndarray, np.ndarray] | None:
        if (solids := self._solids(frame)) is None:
            return None
        foot = self._foot(frame)
        # The sun of the next scene, so that it stands still through a clip.
        sun = self._suns[min(int(np.searchsorted(self.scene_frames, frame)), len(self._suns) - 1)]
        assert sun is not None
        sky = sky_of(sun, sun.heading(self._east) - foot[2], self.weather)
        pixels, labels = self._renderer.picture(foot, rays, rows, solids, sky)
        return add_rain(pixels, sky, np.random.default_rng([*self.looks, frame])) if sky.wetness else pixels, labels

    def _foot(self, frame: int) -> Poses:
        assert self.poses is not None
        return poses_from_local(self.poses[frame], MOUNT * [1, 1, 0])

    def _solids(self, frame: int) -> Table | None:
        """In the map's frame. A frame that is not annotated is not drawn, as its streets would look empty."""
        if (boxes := self.layout.boxes(frame)) is None or self.poses is None:
            return None
        users = road_users(boxes, self.poses[frame], self._palette)
        return joined([users, self._scenery, self._signals_at(frame)], SOLID)

    def _signals_at(self, frame: int) -> Table:
        logged = max(int(np.searchsorted(self.log.frames["time_us"], self.times_us[frame], "right")) - 1, 0)
        if logged not in self._signal_states:
            self._signal_states[logged] = self._signals_in(logged)
        return self._signal_states[logged]

    def _signals_in(self, logged: int) -> Table:
        lanes, poses, obeys = self._signals
        lights = self.log.lights[self.log.lights["frame"] == logged]
        surfaces, signal = np.full(len(poses), Surface.PLAIN), obeys[np.searchsorted(lanes, lights["lane_id"])]
        surfaces[signal[signal >= 0]] = np.where(lights["is_red"], Surface.RED_LIGHT, Surface.GREEN_LIGHT)[signal >= 0]
        return signals(poses, surfaces)

    @property
    def _east(self) -> float:
        return (self.place and self.place.east) or 0.0

    @cached_property
    def _suns(self) -> list[Sun | None]:
        return super().suns()

    @cached_property
    def _signals(self) -> tuple[np.ndarray, Poses, np.ndarray]:
        lanes = np.unique(self.log.lights["lane_id"])
        return lanes, *signal_poses(index_of(self.road), lanes)

    @cached_property
    def _scenery(self) -> Table:
        path = self.poses if self.scenery_along is None else self.scenery_along
        assert path is not None
        return scenery(index_of(self.road), path[:, :2], np.random.default_rng([*self.looks, 0, 0]))

    @cached_property
    def _palette(self) -> np.ndarray:
        random = np.random.default_rng([*self.looks, 0, 1])
        return CAR_COLORS[random.integers(len(CAR_COLORS), size=509)] * random.uniform(0.8, 1.1, (509, 3))

    @cached_property
    def _renderer(self) -> Renderer:
        shares = np.random.default_rng([*self.looks, 0, 2]).random((len(GROUND_COLORS[0]), 1))
        return Renderer(index_of(self.road), GROUND_COLORS[0] + shares * (GROUND_COLORS[1] - GROUND_COLORS[0]))


def rendered(recording: Recording, road: RoadMap | None, looks: Sequence[int]) -> RenderedFootage:
    layout = recording.footage
    if road is None or layout is None or layout.poses is None:
        raise InputError(f"{recording.drive}: has no map, which rendering needs. Pass render=false.")
    place = layout.place or Place(0.0, 0.0)
    return RenderedFootage(
        times_us=layout.times_us,
        poses=layout.poses,
        scene_frames=layout.scene_frames,
        is_utc=layout.is_utc,
        place=place._replace(east=place.east or 0.0),
        weather=layout.weather or Weather.CLEAR,
        sun=layout.sun or (None if layout.is_utc and layout.place else DEFAULT_SUN),
        layout=layout,
        log=recording.log,
        road=road,
        looks=looks,
    )


class Rendered(Source):
    """Another source's logs and maps, with rendered sensors in place of its own."""

    has_sensor_files = False

    def __init__(self, source: Source) -> None:
        self.log_names, self.files_of, self.check_scenes = source.log_names, source.files_of, source.check_scenes  # type: ignore[method-assign]
        self.read_log, self.read_map = source.read_log, source.read_map  # type: ignore[method-assign]

    def filmed(self, recording: Recording, road: RoadMap | None) -> Footage:
        return rendered(recording, road, [zlib.crc32(recording.drive.encode())])


def front_camera(width: int, height: int, ground_z: float) -> Camera:
    return _lens(FRONT, width, height)[0]._replace(translation=MOUNT + np.array([0, 0, ground_z]))


@cache
def _lens(camera: str, width: int, height: int) -> tuple[Camera, Rays]:
    yaw = (CAMERAS.index(FRONT) - CAMERAS.index(camera)) * CAMERA_SPACING_RAD
    lens = Camera.level(width, height, FIELD_OF_VIEW_RAD, MOUNT, yaw)
    fx, fy, cx, cy = lens.intrinsics
    ahead = np.column_stack([(np.arange(width) - cx) / fx, np.zeros(width), np.ones(width)])
    return lens, rays_at((ahead @ lens.rotation.T)[:, :2], MOUNT[2], cy / fy, 1 / fy)


@cache
def _fan(columns: int, field_of_view: float, rows: int, slopes: tuple[float, float]) -> Rays:
    """Columns at equal angles."""
    headings = (0.5 - (np.arange(columns) + 0.5) / columns) * field_of_view
    step = (slopes[0] - slopes[1]) / rows
    return rays_at(np.column_stack([np.cos(headings), np.sin(headings)]), MOUNT[2], slopes[0] - step / 2, step)
