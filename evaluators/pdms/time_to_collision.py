"""Time to collision within bound: which contacts of the car's projections count against it."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import from_local
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.areas import is_in_intersection, is_out_of_lane
from drivegen.evaluators.pdms.contacts import AHEAD_COS, BEHIND_COS, Contact, bearing_cos
from drivegen.evaluators.pdms.situation import Situation


@register_jitable
def is_too_close(situation: Situation, contact: Contact, work: Row) -> bool:
    """A track ahead always counts. One at the side counts where the ego should watch its sides."""
    bearing = bearing_cos(work, contact)
    if bearing > AHEAD_COS:
        return True
    if bearing < BEHIND_COS:
        return False
    x, y = from_local(situation.scene, work.x[contact.tick], work.y[contact.tick])
    return is_in_intersection(situation, x, y) or is_out_of_lane(situation, work, contact.tick)
