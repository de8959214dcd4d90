"""A small road with worked answers, and ways to bend other sources."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest
import shapely
import torch

from drivegen.datamodules.preparation import prepare
from drivegen.datamodules.scene.geometry import from_local
from drivegen.datamodules.scene.log import FRAME, LIGHT, SIGHTING, Kind, build_log
from drivegen.datamodules.scene.map_building import Shape, build_road_map
from drivegen.datamodules.scene.poses import origin_of
from drivegen.datamodules.scene.road_grid import with_grid
from drivegen.datamodules.scene.road_map import Area
from drivegen.datamodules.sources.source import Recording, Source
from drivegen.datamodules.tables import table
from drivegen.evaluators.pdms.reference import ANNOTATORS

NOW = 3
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

TINY_SHAPE = {"width": 32, "depth": 2, "heads": 2, "local_width": 16, "boxes": 4, "segments": 64, "road_tokens": 2}
TINY_SHAPE |= {"condition_width": 16, "condition_depth": 1, "condition_heads": 2}


def prepare_from(source, out, workers=1, samples=None):
    prepare(source, out, ANNOTATORS, {}, workers, samples)
    return out


def straight(speed, left=0.0):
    """A plan at a steady speed, which drifts smoothly to `left` metres over its first 3 s."""
    time = np.arange(1, 9) * 0.5
    phase = np.minimum(time / 3, 1) * np.pi
    heading = np.arctan2(left * np.sin(phase) * np.pi / 6, speed)
    return np.stack([speed * time, left * (1 - np.cos(phase)) / 2, heading], axis=-1)


@dataclass
class Other:
    """A 4 x 2 m box at (x, y) in the scene's frame, seen in `frames`, counted from it."""

    x: float
    y: float = 0.0
    speed: float = 0.0
    sideways: float = 0.0
    kind: Kind = Kind.VEHICLE
    frames: tuple = tuple(range(11))


@dataclass
class Street(Source):
    """One scene, "s", at the origin of a road along x. The ego's lane is |y| < 2; an oncoming one is 2 < y < 6."""

    others: list = field(default_factory=list)
    speed: float = 10.0
    limit: float = 10.0
    frames: int = 14

    def log_names(self):
        return ["street"]

    def read_map(self, map_name):
        shapes = []
        for number, (y, direction) in enumerate([(0, 1), (4, -1)]):
            outline = shapely.box(-100, y - 2, 300, y + 2)
            line = shapely.segmentize(shapely.LineString([(-100, y), (300, y)][::direction]), 1)
            shapes += [
                Shape(Area.ROADBLOCK, number + 1, outline),
                Shape(Area.LANE, number + 11, outline, number + 1, line, self.limit),
            ]
        return build_road_map(shapes, [], [])

    def read_log(self, log_name):
        time = (np.arange(self.frames) - NOW) * 0.5
        ego = table(
            FRAME,
            self.frames,
            x=self.speed * time,
            velocity=(self.speed, 0),
            has_pose=True,
            has_traffic=True,
            command=1,
        )
        seen = sorted((frame + NOW, track) for track, other in enumerate(self.others) for frame in other.frames)
        sightings = table(SIGHTING, len(seen), length=4, width=2, height=1.5)
        for row, (frame, track) in zip(sightings, seen, strict=True):
            other = self.others[track]
            row.x, row.y = other.x + other.speed * time[frame], other.y + other.sideways * time[frame]
            row.velocity_x, row.velocity_y, row.frame, row.kind = other.speed, other.sideways, frame, other.kind
        names = np.array([f"other{track}" for _, track in seen], np.bytes_)
        return Recording("drive", "street", build_log(ego, sightings, names, np.zeros(0, LIGHT), {NOW: [1]}), ["s"])


@dataclass
class Moved(Source):
    """Some logs of a source, with the whole world turned about `pivot` and then shifted."""

    source: Source
    names: list
    pivot: tuple
    shift: tuple
    turn: float

    def log_names(self):
        return self.names

    def _move(self, rows):
        origin = origin_of(np.array([*np.add(self.pivot, self.shift), self.turn]))
        rows["x"], rows["y"] = from_local(origin, rows["x"] - self.pivot[0], rows["y"] - self.pivot[1])

    def read_map(self, map_name):
        road = self.source.read_map(map_name)
        self._move(road.vertices)
        self._move(road.points)
        return with_grid(road)

    def read_log(self, log_name):
        recording = self.source.read_log(log_name)
        frames, sightings = recording.log.frames, recording.log.sightings
        for rows in frames, sightings:
            self._move(rows)
            rows["heading"] = (rows["heading"] + self.turn + math.pi) % math.tau - math.pi
        velocity = from_local(origin_of(np.array([0, 0, self.turn])), sightings["velocity_x"], sightings["velocity_y"])
        sightings["velocity_x"], sightings["velocity_y"] = velocity
        return recording


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}
