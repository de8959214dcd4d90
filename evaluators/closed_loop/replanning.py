"""PDM-Closed on a whole simulation at once. As in the devkit, its paths are those of the first tick."""

import math

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.dataset import PLACE
from drivegen.datamodules.jit import allocating_kernel
from drivegen.datamodules.scene.geometry import Box, corner, cos_sin, to_local, wrap_angle
from drivegen.datamodules.scene.idm import Driver
from drivegen.datamodules.scene.log import FUTURE_TICKS, SIGHTING
from drivegen.datamodules.scene.polygons import RING, VERTEX, Outline, polygon_contains
from drivegen.datamodules.scene.polyline import distance_along
from drivegen.datamodules.scene.road_map import RoadMap, outline_of
from drivegen.datamodules.scene.vehicle import HALF_WIDTH_M, TICK_S, footprint
from drivegen.datamodules.tables import Row, joined, table
from drivegen.evaluators.closed_loop.road_terms import speed_limit_at
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Paths
from drivegen.evaluators.closed_loop.state import Fleet, is_red, present_rows
from drivegen.evaluators.closed_loop.surroundings import path_of
from drivegen.evaluators.pdms.closed.forecast import HOLD_TICKS, extrapolate
from drivegen.evaluators.pdms.closed.path import Path, pose_at
from drivegen.evaluators.pdms.closed.planner import UNKNOWN_SPEED_LIMIT_MPS, PDMClosed, scores_among
from drivegen.evaluators.pdms.closed.proposals import Obstacles, distances_in_corridor, drive_along
from drivegen.evaluators.pdms.cpu import score_on_cpu
from drivegen.evaluators.pdms.filters import filters_for
from drivegen.evaluators.pdms.score import Batch
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, TRACK, Situation, World, views_at
from drivegen.evaluators.pdms.totals import SCORE_ROWS
from drivegen.evaluators.pdms.traffic import fill_tracks

CORRIDOR_STEP_M = 1.0


def replan(planner: PDMClosed, simulation: Simulation) -> np.ndarray:
    """[B, 51, 3] in each car's frame, from the chosen path's nearest point."""
    fleet, shares = simulation.fleet, np.array(planner.speed_limit_shares, float)
    scenes, world = len(fleet.runs), _forecast_world(simulation)
    proposals: np.ndarray = np.empty((scenes, len(planner.offsets_m), len(shares), FUTURE_TICKS + 1, 3))
    _forecast(world, fleet)
    for number, left_m in enumerate(planner.offsets_m):
        paths = simulation.stage.paths(float(left_m))
        _propose(world, fleet, paths, planner.driver, shares, simulation.tick, proposals, number)
    proposals = proposals.reshape(scenes, -1, FUTURE_TICKS + 1, 3)
    if proposals.shape[1] == 1:
        return proposals[:, 0]
    plans = np.ascontiguousarray(proposals[:, :, : HORIZON_TICKS + 1]).reshape(-1, HORIZON_TICKS + 1, 3)
    batch = Batch(np.arange(scenes), plans, np.zeros((SCORE_ROWS, len(plans))), np.zeros((0, 0, 3)))
    score_on_cpu(world, filters_for(HORIZON_TICKS), batch, threads=1)
    return proposals[np.arange(scenes), scores_among(batch.out.reshape(SCORE_ROWS, scenes, -1), False).argmax(axis=1)]


def _forecast_world(simulation: Simulation) -> World:
    """For the scorer's own kernel: each scene is a log of its own, with the car where it is and room for a forecast."""
    world, runs = simulation.stage.world, simulation.fleet.runs
    places, rows, actors = world.places[runs["number"]], np.arange(len(runs)), len(simulation.fleet.actors)
    cars, starts = joined([simulation.fleet.cars], simulation.fleet.cars.dtype), world.reference_starts[places["log"]]
    starts["scenes"], starts["tracks"] = rows, runs["first_actor"]
    cars["hold_ticks"], cars["first_track"] = HOLD_TICKS, 0
    return world._replace(
        places=table(PLACE, len(runs), log=rows, map=places["map"]),
        sightings=np.empty(2 * actors, SIGHTING),
        log_starts=table(world.log_starts.dtype, len(runs), sightings=2 * runs["first_actor"]),
        references=world.references._replace(scenes=cars, tracks=np.empty(actors, TRACK)),
        reference_starts=starts,
    )


@allocating_kernel
def _forecast(world: World, fleet: Fleet) -> None:
    for index, run in enumerate(fleet.runs):
        car, sightings = world.references.scenes[index], world.sightings[2 * run.first_actor :]
        count = extrapolate(fleet.now[present_rows(run)], footprint(car.x, car.y, car.cos, car.sin), sightings)
        car.stop_track = fill_tracks(car, sightings, 0, 2 * count, world.references.tracks[run.first_actor :])


@allocating_kernel
def _propose(
    world: World,
    fleet: Fleet,
    paths: Paths,
    driver: Driver,
    shares: np.ndarray,
    tick: int,
    out: np.ndarray,
    path_number: int,
) -> None:
    for index, run in enumerate(fleet.runs):
        situation, path = (
            Situation(world.references.scenes[index], *views_at(world, world.places[index])),
            path_of(paths, index),
        )
        car, road, objects = situation.scene, situation.road, situation.sightings[: len(situation.tracks)]
        limit = speed_limit_at(road, car.x, car.y)
        speeds = shares * (UNKNOWN_SPEED_LIMIT_MPS if limit == math.inf else limit)
        start = distance_along(path.legs, path.points, car.x, car.y)
        stop = min(start + speeds.max() * FUTURE_TICKS * TICK_S, path.points[-1].distance)
        rings, middles = (
            np.empty((run.stop_light - run.first_light, 2), np.int64),
            np.empty(run.stop_light - run.first_light),
        )
        count, ego = 0, footprint(car.x, car.y, car.cos, car.sin)
        for number in range(run.first_light, run.stop_light):
            light, (first, last, middle) = fleet.lights[number], paths.lights[number]
            is_ahead = first <= stop + HALF_WIDTH_M and last >= start - HALF_WIDTH_M
            if is_red(light, min(tick, run.ticks)) and is_ahead and not _holds(road, light.area, ego):
                area = road.areas[light.area]
                rings[count, 0], rings[count, 1], middles[count] = area.first_ring, area.stop_ring, middle
                count += 1
        distances = distances_in_corridor(path, objects, _corridor(path, start, stop))
        obstacles = Obstacles(objects, distances, road.rings, road.vertices, rings[:count], middles[:count])
        _to_local(car, drive_along(path, obstacles, driver, speeds, start, car.velocity_x), out[index, path_number])


@register_jitable
def _holds(road: RoadMap, area: int, box: Box) -> bool:
    for index in range(4):
        x, y = corner(box, index)
        if not polygon_contains(outline_of(road, area), x, y):
            return False
    return True


@register_jitable
def _corridor(path: Path, start: float, stop: float) -> Outline:
    """The path's two sides, with square ends: GEOS's buffer within a few centimetres."""
    count = 2 + int(max(stop - start, 0.0) / CORRIDOR_STEP_M)
    rings, vertices = np.zeros(1, RING), np.empty(2 * count + 1, VERTEX)
    for step in range(count):
        x, y, heading = pose_at(path, start + (stop - start) * step / (count - 1))
        cos, sin = cos_sin(heading)
        cos, sin, end = cos * HALF_WIDTH_M, sin * HALF_WIDTH_M, (step == count - 1) - (step == 0)
        left, right = vertices[step], vertices[2 * count - 1 - step]
        left.x, left.y, right.x, right.y = (
            x + end * cos - sin,
            y + end * sin + cos,
            x + end * cos + sin,
            y + end * sin - cos,
        )
    vertices[-1], rings[0].stop_vertex = vertices[0], len(vertices)
    return Outline(rings, vertices)


@register_jitable
def _to_local(car: Row, poses: np.ndarray, out: np.ndarray) -> None:
    heading = math.atan2(car.sin, car.cos)
    for plan in range(len(poses)):
        for tick in range(poses.shape[1]):
            out[plan, tick, 0], out[plan, tick, 1] = to_local(car, poses[plan, tick, 0], poses[plan, tick, 1])
            out[plan, tick, 2] = wrap_angle(poses[plan, tick, 2] - heading)
