"""At-fault collisions and time to collision at one tick. Whose fault it is, is the PDM score's rule."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import Box, boxes_touch, norm, to_local
from drivegen.datamodules.scene.vehicle import AXLE_TO_CENTER_M, HALF_LENGTH_M, TICK_S, footprint
from drivegen.datamodules.tables import Row
from drivegen.evaluators.closed_loop.state import Fleet, present_rows
from drivegen.evaluators.pdms.collisions import STATIC_OBJECT_SCORE, collision_score
from drivegen.evaluators.pdms.contacts import LONGEST_PROJECTION_TICKS, MOVING_FROM_MPS, Contact
from drivegen.evaluators.pdms.situation import Situation
from drivegen.evaluators.pdms.time_to_collision import is_too_close
from drivegen.evaluators.pdms.traffic import LAST_AGENT_KIND, box_of

CAR_REACH_M = AXLE_TO_CENTER_M + 2 * HALF_LENGTH_M


@register_jitable
def note_hazards(situation: Situation, fleet: Fleet, run: Row, work: Row, tick: Row) -> None:
    """Only the first contact with a track counts."""
    car, speed = situation.scene, norm(tick.velocity_x, tick.velocity_y)
    # The rules read the car from a rollout, and here it stands at that rollout's start.
    work.x[0], work.y[0], work.cos[0], work.sin[0], work.speed[0] = 0.0, 0.0, 1.0, 0.0, speed
    for other in fleet.now[present_rows(run)]:
        actor = fleet.actors[other.next]
        other_speed = norm(other.velocity_x, other.velocity_y) if other.kind <= LAST_AGENT_KIND else 0.0
        reach = CAR_REACH_M + other.length + other.width + (speed + other_speed) * LONGEST_PROJECTION_TICKS * TICK_S
        if actor.is_hit or abs(other.x - car.x) > reach or abs(other.y - car.y) > reach:
            continue
        contact = Contact(0, _local(car, box_of(other)))
        if boxes_touch(footprint(0.0, 0.0, 1.0, 0.0), contact.box):
            actor.is_hit, score = True, collision_score(situation, other, contact, work)
            if score < 1:
                tick.hit_objects += score == STATIC_OBJECT_SCORE
                tick.hit_agents += score == 0
                tick.is_too_close, tick.hit_track = True, other.track
        elif speed > MOVING_FROM_MPS and _will_meet(speed, contact.box, other_speed):
            tick.is_too_close |= is_too_close(situation, contact, work)


@register_jitable
def _local(car: Row, box: Box) -> Box:
    x, y = to_local(car, box.x, box.y)
    cos, sin = car.cos * box.cos + car.sin * box.sin, car.cos * box.sin - car.sin * box.cos
    return Box(x, y, cos, sin, box.half_length, box.half_width)


@register_jitable
def _will_meet(speed: float, box: Box, other_speed: float) -> bool:
    """Within 0.9 s, if both keep their speed and heading."""
    will_meet = False
    for ahead in range(1, LONGEST_PROJECTION_TICKS + 1):
        travel = other_speed * ahead * TICK_S
        moved = Box(
            box.x + travel * box.cos, box.y + travel * box.sin, box.cos, box.sin, box.half_length, box.half_width
        )
        will_meet |= boxes_touch(footprint(speed * ahead * TICK_S, 0.0, 1.0, 0.0), moved)
    return will_meet
