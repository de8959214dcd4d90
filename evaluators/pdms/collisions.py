"""No at-fault collisions: which contacts are the ego's fault, and what they cost."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import Box, boxes_touch, from_local, norm
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.areas import is_out_of_lane
from drivegen.evaluators.pdms.contacts import BEHIND_COS, Contact, bearing_cos
from drivegen.evaluators.pdms.situation import Situation, ego_box
from drivegen.evaluators.pdms.traffic import LAST_AGENT_KIND

STOPPED_UP_TO_MPS = 0.05
STATIC_OBJECT_SCORE = 0.5


@register_jitable
def collision_score(situation: Situation, first_sighting: Row, contact: Contact, work: Row) -> float:
    """1 if the ego is not at fault, 0.5 if it is and hit an object, 0 if it hit an agent."""
    if work.speed[contact.tick] <= STOPPED_UP_TO_MPS:
        return 1.0
    if first_sighting.kind > LAST_AGENT_KIND:
        return STATIC_OBJECT_SCORE
    if norm(first_sighting.velocity_x, first_sighting.velocity_y) <= STOPPED_UP_TO_MPS:
        return 0.0
    if bearing_cos(work, contact) < BEHIND_COS:
        return 1.0
    ego = ego_box(work, contact.tick)
    x, y = from_local(ego, ego.half_length, 0.0)
    is_frontal = boxes_touch(Box(x, y, ego.cos, ego.sin, 0.0, ego.half_width), contact.box)
    return 0.0 if is_frontal or is_out_of_lane(situation, work, contact.tick) else 1.0
