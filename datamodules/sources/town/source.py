"""`source=town`. Each log has streets, traffic, a sky and looks of its own, each from a separate random stream."""

import functools
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number, reading
from drivegen.datamodules.rendering.footage import rendered
from drivegen.datamodules.scene.log import FRAME, LIGHT, SIGHTING, TICKS_PER_FRAME, Log, build_log
from drivegen.datamodules.scene.poses import poses_to_local, wrap_angles
from drivegen.datamodules.scene.road_map import RoadMap
from drivegen.datamodules.scene.sun import Place, Sun
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.datamodules.sources.footage import BOX, Footage, Weather, check_sky
from drivegen.datamodules.sources.source import Recording, Source
from drivegen.datamodules.sources.town.streets import Streets, lay_out, road_map_of
from drivegen.datamodules.sources.town.traffic import Traffic, simulate
from drivegen.datamodules.tables import Table, table

MAX_SCENES = 10_000_000
SCENES_PER_LOG = 16
FIRST_SCENE_TICK, SCENE_STEP_TICKS = 30, 20
# After its last scene, a log has 15 s for closed loop and the second that time to collision looks ahead.
LOG_TICKS = FIRST_SCENE_TICK + (SCENES_PER_LOG - 1) * SCENE_STEP_TICKS + 161
ROUTE_M = 750.0
SEEN_WITHIN_M = 90.0
RAIN_SHARE = 0.3
# The town lies on the prime meridian, so its clocks show UTC.
PLACE = Place(latitude=40.0, longitude=0.0)
YEAR = datetime(2025, 1, 1, tzinfo=UTC)
_STREETS, _TRAFFIC, _SKY, _LOOKS = range(4)


@dataclass(frozen=True)
class Town(Source):
    """See conf/source/town.yaml for the settings."""

    scenes: int = 200
    seed: int = 0
    scenes_per_log: int = SCENES_PER_LOG
    looks_seed: int | None = None
    weather: str | None = None
    hour: float | None = None
    sun_elevation_deg: float | None = None
    sun_azimuth_deg: float | None = None
    has_sensor_files = False

    def __post_init__(self) -> None:
        check_number("source.scenes", self.scenes, 1, MAX_SCENES, whole=True)
        check_number("source.seed", self.seed, 0, 2**32, whole=True)
        check_number("source.scenes_per_log", self.scenes_per_log, 1, SCENES_PER_LOG, whole=True)
        check_number("source.looks_seed", 0 if self.looks_seed is None else self.looks_seed, 0, 2**32, whole=True)
        check_sky("source", self)
        if self.sun_elevation_deg is not None and self.hour is not None:
            raise InputError("source.hour and source.sun_elevation_deg both place the sun. Give one of them.")
        if self.sun_elevation_deg is None and self.sun_azimuth_deg is not None:
            raise InputError("source.sun_azimuth_deg needs source.sun_elevation_deg. Give both.")

    def log_names(self) -> list[str]:
        return [f"town{self.seed}-{number:06d}" for number in range(-(-self.scenes // self.scenes_per_log))]

    def read_map(self, map_name: str) -> RoadMap:
        return road_map_of(_streets(self.seed, _number(map_name)))

    def read_log(self, log_name: str) -> Recording:
        number = _number(log_name)
        streets = _streets(self.seed, number)
        traffic = simulate(np.random.default_rng([self.seed, number, _TRAFFIC]), streets, LOG_TICKS)
        # Evenly spaced among the log's moments, whose tokens stay the same however many are taken.
        count = self.scenes_per_log
        moments = (np.arange(1, 2 * count, 2) * SCENES_PER_LOG // (2 * count))[: self.scenes - number * count]
        footage = self._footage(number, traffic, FIRST_SCENE_TICK + SCENE_STEP_TICKS * moments)
        log = _log(traffic, footage, [way.id for way in streets.route_ways()])
        return Recording(log_name, log_name, log, [f"{log_name}-{moment:02d}" for moment in moments], footage)

    def filmed(self, recording: Recording, road: RoadMap | None) -> Footage:
        seed = self.seed if self.looks_seed is None else self.looks_seed
        return rendered(recording, road, [seed, _number(recording.drive), _LOOKS])

    def _footage(self, number: int, traffic: Traffic, ticks: np.ndarray) -> "_TownFootage":
        random = np.random.default_rng([self.seed, number, _SKY])
        # Mostly by day, but with enough dusk and night to learn them.
        day, hour, azimuth, rain = (
            random.integers(365),
            random.normal(12, 4.5) % 24,
            random.uniform(0, 360),
            random.random(),
        )
        start = YEAR + timedelta(days=int(day), hours=hour if self.hour is None else self.hour)
        sun = None
        if self.sun_elevation_deg is not None:
            sun = Sun(
                *np.radians(
                    [azimuth if self.sun_azimuth_deg is None else self.sun_azimuth_deg, self.sun_elevation_deg]
                ).tolist()
            )
        return _TownFootage(
            times_us=int(start.timestamp()) * 1_000_000 + np.arange(LOG_TICKS) * round(TICK_S * 1e6),
            poses=np.column_stack([traffic.ego[:, :2], wrap_angles(traffic.ego[:, 2])]),
            scene_frames=ticks,
            is_utc=sun is None,
            place=PLACE,
            sun=sun,
            weather=Weather[(self.weather or ("rain" if rain < RAIN_SHARE else "clear")).upper()],
            traffic=traffic,
        )


def town_of(dataset: Dataset) -> Town | None:
    """The source that made a dataset, if that is the town and the dataset's pictures are its own."""
    settings = dict(dataset.manifest.config.get("source", {}))
    if settings.pop("_target_", None) != f"{__name__}.Town" or "generated" in dataset.manifest.origins:
        return None
    with reading(dataset.folder, "a town dataset", "Prepare it again."):
        return Town(**settings)


@dataclass(kw_only=True)
class _TownFootage(Footage):
    traffic: Traffic

    def boxes(self, frame: int) -> Table:
        traffic = self.traffic
        seen = np.flatnonzero(_is_seen(traffic, slice(frame, frame + 1))[0])
        x, y, heading = poses_to_local(traffic.ego[frame, :3], traffic.poses[frame, seen]).T
        length, width, height = traffic.sizes[seen].T
        sizes = {"length": length, "width": width, "height": height}
        return table(
            BOX, len(seen), x=x, y=y, z=height / 2, heading=heading, track=seen, kind=traffic.kinds[seen], **sizes
        )


def _number(log_name: str) -> int:
    return int(log_name.rpartition("-")[2])


@functools.lru_cache(maxsize=1)
def _streets(seed: int, number: int) -> Streets:
    return lay_out(np.random.default_rng([seed, number, _STREETS]), ROUTE_M)


def _is_seen(traffic: Traffic, ticks: slice) -> np.ndarray:
    return np.linalg.norm(traffic.poses[ticks, :, :2] - traffic.ego[ticks, None, :2], axis=-1) < SEEN_WITHIN_M


def _log(traffic: Traffic, footage: Footage, route: list[int]) -> Log:
    frames = slice(None, None, TICKS_PER_FRAME)
    x, y, heading, speed = traffic.ego.T
    turning = speed * np.gradient(heading, TICK_S)
    ego = table(
        FRAME,
        len(x[frames]),
        time_us=footage.times_us[frames],
        x=x[frames],
        y=y[frames],
        heading=wrap_angles(heading[frames]),
        velocity=speed[frames, None] * [1, 0],
        acceleration=np.column_stack([np.gradient(speed, TICK_S), turning])[frames],
        command=traffic.commands[frames],
        has_pose=True,
        has_traffic=True,
    )
    frame, track = np.nonzero(_is_seen(traffic, frames))
    poses, (length, width, height) = traffic.poses[frames][frame, track], traffic.sizes[track].T
    velocity = np.nan_to_num(np.gradient(traffic.poses[..., :2], TICK_S, axis=0))[frames][frame, track]
    sightings = table(
        SIGHTING,
        len(frame),
        x=poses[:, 0],
        y=poses[:, 1],
        heading=wrap_angles(poses[:, 2]),
        z=height / 2,
        length=length,
        width=width,
        height=height,
        velocity_x=velocity[:, 0],
        velocity_y=velocity[:, 1],
        frame=frame,
        kind=traffic.kinds[track],
    )
    is_red = traffic.is_red[frames]
    frame, light = np.indices(is_red.shape).reshape(2, -1)
    lights = table(LIGHT, is_red.size, lane_id=traffic.light_lanes[light], frame=frame, is_red=is_red.ravel())
    routes = dict.fromkeys((footage.scene_frames // TICKS_PER_FRAME).tolist(), route)
    return build_log(ego, sightings, np.strings.zfill(track.astype("S4"), 4), lights, routes)
