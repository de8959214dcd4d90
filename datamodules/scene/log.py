"""A log as flat tables: 2 Hz frames in the map's frame, and which of them are scenes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.scene.poses import Poses, poses_of, poses_to_local
from drivegen.datamodules.scene.road_map import NO_ROW, RoadMap
from drivegen.datamodules.tables import Row, Table, ranges, row_type, table

FRAME_S = 0.5
TICKS_PER_FRAME = 5
HISTORY_FRAMES = 4  # with the scene's own
FUTURE_FRAMES = 10
FUTURE_TICKS = FUTURE_FRAMES * TICKS_PER_FRAME
MAX_TOKEN_LENGTH = 64


class Kind(IntEnum):
    """What a box is. The first four are agents; the rest never count as moving."""

    VEHICLE = 0
    PEDESTRIAN = 1
    BICYCLE = 2
    EGO = 3
    TRAFFIC_CONE = 4
    BARRIER = 5
    CZONE_SIGN = 6
    GENERIC_OBJECT = 7


class Command(IntEnum):
    LEFT = 0
    STRAIGHT = 1
    RIGHT = 2
    UNKNOWN = 3


# Velocity and acceleration are in the ego frame. Traffic is kept only for frames that some scene can see.
FRAME = row_type(
    time_us="i8",
    x="f8",
    y="f8",
    heading="f8",
    velocity=("f4", 2),
    acceleration=("f4", 2),
    first_sighting="i4",
    stop_sighting="i4",
    command="u1",
    has_pose="?",
    has_traffic="?",
)
# One box in one frame. `z` is its centre's height in the ego frame, and `next` the row of its track's next sighting.
SIGHTING = row_type(
    x="f8",
    y="f8",
    heading="f8",
    z="f4",
    length="f4",
    width="f4",
    height="f4",
    velocity_x="f4",
    velocity_y="f4",
    frame="i4",
    track="i4",
    next="i4",
    kind="u1",
)
LIGHT = row_type(lane_id="i8", frame="i4", is_red="?")
SCENE = row_type(frame="i4", first_roadblock="i4", stop_roadblock="i4")


class Log(NamedTuple):
    frames: Table = np.zeros(0, FRAME)
    sightings: Table = np.zeros(0, SIGHTING)  # by frame
    tracks: Table = np.zeros(0, f"S{MAX_TOKEN_LENGTH}")  # each track's name
    lights: Table = np.zeros(0, LIGHT)  # by frame
    scenes: Table = np.zeros(0, SCENE)
    routes: Table = np.zeros(0, np.int64)  # roadblock ids, as logged


class Scene(NamedTuple):
    """One moment of a log, with all that is known of it, the future too."""

    token: str
    road: RoadMap | None
    log: Log
    row: int  # in log.scenes

    @property
    def frame(self) -> int:
        return int(self.log.scenes[self.row].frame)

    @property
    def ego(self) -> Row:
        return self.log.frames[self.frame]

    @property
    def route(self) -> Table:
        scene = self.log.scenes[self.row]
        return self.log.routes[scene.first_roadblock : scene.stop_roadblock]

    @property
    def sightings(self) -> Table:
        ego = self.ego
        return self.log.sightings[ego.first_sighting : ego.stop_sighting]

    @property
    def red_lane_ids(self) -> Table:
        first, stop = np.searchsorted(self.log.lights["frame"], np.array([self.frame, self.frame + 1], np.int32))
        lights = self.log.lights[first:stop]
        return lights["lane_id"][lights["is_red"]]

    def red_frames(self, frames: int) -> dict[int, int]:
        """For each lane id that turns red, a bit for this frame and for each of the next, set while it is red."""
        lights, bits = self.log.lights, defaultdict[int, int](int)
        first, stop = np.searchsorted(lights["frame"], np.array([self.frame, self.frame + frames + 1], np.int32))
        lights, now = lights[first:stop], self.frame
        for lane_id, frame, _ in lights[lights["is_red"]].tolist():
            bits[lane_id] |= 1 << (frame - now)
        return bits

    @property
    def future(self) -> Poses:
        """The logged drive in the ego frame: 10 poses, or fewer at the log's end or where poses are unknown."""
        frames = self.log.frames[self.frame : self.frame + FUTURE_FRAMES + 1]
        poses = poses_of(frames)
        return poses_to_local(poses[0], poses[1 : np.cumprod(frames["has_pose"]).sum()])


def frames_in_view(frame_count: int, scene_frames: Sequence[int]) -> np.ndarray:
    """Which frames lie in the history or the future of a scene."""
    in_view = np.zeros(frame_count, bool)
    for frame in scene_frames:
        in_view[max(frame - HISTORY_FRAMES + 1, 0) : frame + FUTURE_FRAMES + 1] = True
    return in_view


def build_log(
    frames: Table, sightings: Table, track_names: np.ndarray, lights: Table, routes: Mapping[int, Sequence[int]]
) -> Log:
    """Link up what a source has read. `track_names` has a name a sighting; `routes` has a route a scene, by frame."""
    for rows, what in ((frames, "an ego pose or speed"), (sightings, "a box")):
        for name in rows.dtype.names or ():
            if not np.isfinite(rows[name]).all():
                raise ValueError(f"{what} has a {name} that is not a number")
    if np.strings.str_len(track_names).max(initial=0) > MAX_TOKEN_LENGTH:
        raise ValueError(f"a track's name is over {MAX_TOKEN_LENGTH} bytes long")
    names, sightings["track"] = np.unique(track_names, return_inverse=True)
    by_track = np.argsort(sightings["track"], kind="stable")
    earlier, later = by_track[:-1], by_track[1:]
    continues = sightings["track"][earlier] == sightings["track"][later]
    if (twice := continues & (sightings["frame"][earlier] == sightings["frame"][later])).any():
        repeat = sightings[earlier[twice][0]]
        raise ValueError(f"track {names[repeat.track].decode()} appears twice in one frame")
    sightings["next"] = NO_ROW
    sightings["next"][earlier[continues]] = later[continues]
    frames["first_sighting"], frames["stop_sighting"] = ranges(np.bincount(sightings["frame"], minlength=len(frames)))
    scene_routes, first, stop = shared_runs(list(routes.values()))
    scenes = table(SCENE, len(routes), frame=list(routes), first_roadblock=first, stop_roadblock=stop)
    return Log(frames, sightings, names.astype(Log().tracks.dtype), lights, scenes, np.array(scene_routes, np.int64))


def shared_runs[T](runs: Sequence[Sequence[T]]) -> tuple[list[T], list[int], list[int]]:
    """Runs end to end with equal ones stored once, and where each starts and stops."""
    values: list[T] = []
    starts: dict[tuple[T, ...], int] = {}
    first = []
    for run in map(tuple, runs):
        if run not in starts:
            starts[run] = len(values)
            values += run
        first.append(starts[run])
    return values, first, [start + len(run) for start, run in zip(first, runs, strict=True)]
