"""Lane keeping, of v2: the car's centre is never off the route's centre line for 2 s on end, junctions aside."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import nearest_on_segment, norm
from drivegen.datamodules.tables import Row, Table
from drivegen.evaluators.pdms.areas import is_in_intersection
from drivegen.evaluators.pdms.situation import Situation, ego_center

MAX_DEVIATION_M = 0.5
FAILING_TICKS = 20


@register_jitable
def keeps_lane(situation: Situation, ticks: int, work: Row) -> bool:
    # A tick in an intersection neither lengthens a stretch nor ends it.
    count = 0
    for tick in range(ticks + 1):
        work.counted_x[count], work.counted_y[count] = x, y = ego_center(situation.scene, work, tick)
        count += not is_in_intersection(situation, x, y)
    # A stretch is searched from its far end, so a car that keeps its lane is looked up twice and not 41 times.
    first = searched = 0
    while first + FAILING_TICKS <= count:
        place = first + FAILING_TICKS - 1
        while place >= searched and not _is_near(
            situation.legs, situation.road.points, work.counted_x[place], work.counted_y[place]
        ):
            place -= 1
        if place < searched:
            return False
        first, searched = place + 1, first + FAILING_TICKS
    return True


@register_jitable
def _is_near(legs: Table, points: Table, x: float, y: float) -> bool:
    """A point of the line that is `d` too far off rules out its next `d` metres."""
    for number in range(len(legs)):
        leg = legs[number]
        following = legs[number + 1].first_point if number + 1 < len(legs) else leg.stop_point - 1
        index = leg.first_point
        while index < leg.stop_point - 1:
            ruled_out = (norm(points[index].x - x, points[index].y - y) - MAX_DEVIATION_M) / leg.longest_step
            if ruled_out <= 1 and nearest_on_segment(points[index], points[index + 1], x, y)[0] <= MAX_DEVIATION_M:
                return True
            index += max(int(min(ruled_out, leg.stop_point)), 1)
        if nearest_on_segment(points[leg.stop_point - 1], points[following], x, y)[0] <= MAX_DEVIATION_M:
            return True
    return False
