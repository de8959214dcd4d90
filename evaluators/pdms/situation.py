"""What the kernels read, and the scratch record that they work in."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import Box, from_local
from drivegen.datamodules.scene.log import TICKS_PER_FRAME
from drivegen.datamodules.scene.polyline import LEG
from drivegen.datamodules.scene.road_map import RoadMap, road_map_from
from drivegen.datamodules.scene.vehicle import footprint
from drivegen.datamodules.tables import Row, Table, row_type

HORIZON_TICKS = 40
# Later than any tick: when something that does not happen happens.
NEVER = 1 << 20
# Three frames span 15 ticks, and more where the log dropped some.
MAX_PAST_TICKS = 40

SCENE = row_type(
    # The rear axle in the map's frame, then its motion in its own.
    x="f8",
    y="f8",
    cos="f8",
    sin="f8",
    velocity_x="f8",
    velocity_y="f8",
    acceleration_x="f8",
    acceleration_y="f8",
    start_distance="f8",  # of the car's centre, along the centre line
    reference_progress="f8",  # PDM-Closed's, in metres, times its gate
    frame="i4",
    hold_ticks="i4",  # traffic moves once in this many ticks
    first_track="i4",
    stop_track="i4",
    first_leg="i4",
    stop_leg="i4",
    first_roadblock="i4",
    stop_roadblock="i4",
    is_scorable="?",
)
# One track as one scene sees it. In the ego frame: bounds of all its boxes, how far those bounds are from the origin,
# and how far a box can reach from its centre.
TRACK = row_type(
    min_x="f4",
    min_y="f4",
    max_x="f4",
    max_y="f4",
    gap="f4",
    reach_x="f4",
    reach_y="f4",
    first_sighting="i4",
    first_tick="i2",
    last_tick="i2",
    is_seen_once="?",
)
# What v2 knows of a scene besides. `forgiven` has a bit for each column in which the human driver scores 0.
EXTRA = row_type(first_past="i4", stop_past="i4", first_red_lane="i4", stop_red_lane="i4", forgiven="i4")
# A tick of the logged drive before the scene. The heading is in the ego frame.
PAST = row_type(acceleration_x="f8", acceleration_y="f8", heading="f8")
# A lane with its bounds in the ego frame, and a bit for each frame, from the scene's own, in which its light is red.
RED_LANE = row_type(min_x="f4", min_y="f4", max_x="f4", max_y="f4", area="i4", frames="i4")


def work_type(ticks: int) -> np.dtype:
    """One plan's scratch for a horizon: arrays with an entry a tick, in the ego frame.

    A GPU reserves this for every thread that it can hold, so what is needed after the rollout lies over the plan.
    """
    exact, with_lookahead = ("f8", ticks + 1), ("f8", ticks + 16)
    # Speed is never negative.
    rollout = dict.fromkeys(["x", "y", "heading", "cos", "sin", "speed", "acceleration", "yaw_rate"], exact)
    # The plan at 10 Hz, and what the tracker fits to it.
    plan = dict.fromkeys(["plan_x", "plan_y", "plan_heading", "plan_speed", "plan_curvature"], with_lookahead)
    plan |= dict.fromkeys(["plan_cos", "plan_sin", "plan_travel", "pivot"], exact)
    # Bounds of every ego box that meets the traffic of a tick, and of a frame; and the distance driven off the route.
    later = dict.fromkeys(["min_x", "min_y", "max_x", "max_y"], with_lookahead) | {"off_route": exact}
    later |= dict.fromkeys(
        ["frame_min_x", "frame_min_y", "frame_max_x", "frame_max_y"], ("f8", ticks // TICKS_PER_FRAME + 2)
    )
    # For v2: the places that count for lane keeping, and a signal that starts in the past.
    last = dict.fromkeys(["counted_x", "counted_y"], exact)
    last |= dict.fromkeys(["signal", "filtered"], ("f8", MAX_PAST_TICKS + ticks + 1))
    stages: Any = [row_type(**rollout, **stage).fields for stage in (plan, later, last)]
    fields: Any = {name: field for stage in stages for name, field in stage.items()}
    return np.dtype((np.record, np.dtype(fields, align=True)))


WORK = work_type(HORIZON_TICKS)


class References(NamedTuple):
    """What PDMS keeps for one log, beside the log itself."""

    scenes: Table = np.zeros(0, SCENE)
    tracks: Table = np.zeros(0, TRACK)  # nearest first
    legs: Table = np.zeros(0, LEG)  # centre lines, over the map's points
    routes: Table = np.zeros(0, np.int32)  # repaired, as rows of the map's areas


class Extension(NamedTuple):
    """What only v2 reads. Without rows, the kernel scores v1."""

    extras: Table = np.zeros(0, EXTRA)  # one a scene
    past: Table = np.zeros(0, PAST)
    red_lanes: Table = np.zeros(0, RED_LANE)


class ExtendedReferences(NamedTuple):
    """What EPDMS keeps for one log: References of its own, then an Extension."""

    scenes: Table
    tracks: Table
    legs: Table
    routes: Table
    extras: Table
    past: Table
    red_lanes: Table


class World(NamedTuple):
    """A whole dataset's stacks, and where each part starts in them."""

    places: Table
    maps: RoadMap
    map_starts: Table
    sightings: Table
    log_starts: Table
    references: References
    reference_starts: Table
    extension: Extension
    extension_starts: Table


class Situation(NamedTuple):
    """One scene's views into the world."""

    scene: Row
    road: RoadMap
    sightings: Table
    tracks: Table
    legs: Table
    route: Table


@register_jitable
def scene_at(world: World, place: Row) -> Row:
    return world.references.scenes[world.reference_starts[place.log].scenes + place.row]


@register_jitable
def views_at(world: World, place: Row) -> tuple[RoadMap, Table, Table, Table, Table]:
    """A Situation but for its scene: Numba cannot return a tuple that holds a row."""
    references, start, scene = world.references, world.reference_starts[place.log], scene_at(world, place)
    return (
        road_map_from(world.maps, world.map_starts[place.map]),
        world.sightings[world.log_starts[place.log].sightings :],
        references.tracks[start.tracks + scene.first_track : start.tracks + scene.stop_track],
        references.legs[start.legs + scene.first_leg : start.legs + scene.stop_leg],
        references.routes[start.routes + scene.first_roadblock : start.routes + scene.stop_roadblock],
    )


@register_jitable
def ego_box(work: Row, tick: int) -> Box:
    return footprint(work.x[tick], work.y[tick], work.cos[tick], work.sin[tick])


@register_jitable
def ego_center(scene: Row, work: Row, tick: int) -> tuple[float, float]:
    """In the map's frame."""
    box = ego_box(work, tick)
    return from_local(scene, box.x, box.y)
