"""What the simulation's kernels keep of B scenes. All is in the map's frame unless it says otherwise."""

from typing import NamedTuple

from numba.extending import register_jitable

from drivegen.datamodules.scene.log import HISTORY_FRAMES, TICKS_PER_FRAME
from drivegen.datamodules.tables import Row, Table, row_type

# A light's states are the bits of one number, a frame each.
MAX_TICKS = 300
PAST_TICKS = (HISTORY_FRAMES - 1) * TICKS_PER_FRAME

MOTION = "x", "y", "heading", "velocity_x", "velocity_y", "acceleration_x", "acceleration_y"
# The rear axle at one tick, with its heading unwrapped and its rates in its own frame; and what it did wrong then.
TICK = row_type(**dict.fromkeys(MOTION, "f8"), hit_agents="u1", hit_objects="u1", is_too_close="?", hit_track="i4")
RUN = row_type(
    number="i8",  # of the scene in its dataset
    ticks="i4",
    first_actor="i4",
    stop_actor="i4",
    present="i4",  # how many of them are about
    first_light="i4",
    stop_light="i4",
    plan_tick="i4",  # when the last plan was made; the next four are in the ego frame of that tick
    x="f8",
    y="f8",
    heading="f8",
    steering="f8",
    is_valid="?",
)
# A track. `clock` is the tick of its own logged drive that it has reached, and `sighting` the last one before that.
ACTOR = row_type(clock="f8", rate="f8", sighting="i4", is_hit="?")
# A lane of the route that is red in some frames, and how far along the centre line it starts, if it is on that line.
LIGHT = row_type(red_frames="i8", distance="f8", area="i4")


class Fleet(NamedTuple):
    runs: Table  # [B]
    cars: Table  # [B] of the scorer's SCENE, each as it is now, so that its rules see the map around the car
    works: Table  # [B] of the scorer's WORK, with the plan that is being tracked
    trace: Table  # [B, ticks + 1]
    actors: Table
    now: Table  # a SIGHTING for each actor that is about, from its run's `first_actor` on; `next` is its actor
    lights: Table


@register_jitable
def present_rows(run: Row) -> slice:
    return slice(run.first_actor, run.first_actor + run.present)


@register_jitable
def is_red(light: Row, tick: int) -> bool:
    return light.red_frames >> (tick // TICKS_PER_FRAME) & 1 == 1
