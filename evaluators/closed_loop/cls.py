"""nuPlan's closed-loop score of a finished simulation."""

import numpy as np

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.datamodules.tables import Table
from drivegen.evaluators.closed_loop.road_terms import road_terms
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.state import MAX_TICKS, PAST_TICKS
from drivegen.evaluators.pdms.driving_direction import WINDOW_MOVES, compliance_after
from drivegen.evaluators.pdms.filters import Filters, filters_for
from drivegen.evaluators.pdms.history_comfort import is_comfortable_since
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, PAST, work_type
from drivegen.evaluators.versions import CLS, CLS_GATES, CLS_WEIGHTS

LEAST_PROGRESS_M, MAKING_PROGRESS_FROM = 2.0, 0.2
# Staying this far over the limit throughout scores 0.
WORST_OVERSPEED_MPS = 2.23
LONG_WORK = work_type(MAX_TICKS)


class ClosedLoopScore:
    """Call it with a number of ticks for the score of the drive up to then."""

    def __init__(self, simulation: Simulation) -> None:
        self._stage, self._fleet = stage, fleet = simulation.stage, simulation.fleet
        expert = np.ascontiguousarray(stage.logged[:, PAST_TICKS : PAST_TICKS + simulation.ticks + 1])
        self._road, self._expert_progress = road_terms(stage, fleet.trace), road_terms(stage, expert)["progress"]

    def __call__(self, ticks: int = MAX_TICKS) -> dict[str, np.ndarray]:
        trace, road, ends = self._fleet.trace, self._road, np.minimum(self._stage.ticks, ticks)
        is_driven, last = np.arange(trace.shape[1]) <= ends[:, None], (np.arange(len(ends)), ends)

        def total(values: np.ndarray) -> np.ndarray:
            return (values * is_driven).sum(axis=1)

        progress, comfort = _progress(road["progress"][last], self._expert_progress[last]), np.zeros(len(ends))
        _comfort(
            filters_for(HORIZON_TICKS),
            self._stage.cars,
            trace,
            ends,
            np.zeros(0, PAST),
            np.zeros(1, LONG_WORK),
            comfort,
        )
        terms = {
            "no_at_fault_collisions": (total(trace["hit_agents"]) == 0)
            * np.maximum(1 - total(trace["hit_objects"]) / 2, 0),
            "drivable_area_compliance": total(road["is_off_road"]) == 0,
            "making_progress": progress >= MAKING_PROGRESS_FROM,
            "driving_direction_compliance": _direction(road["lane_move"], is_driven),
            "ego_progress": progress,
            "time_to_collision_within_bound": total(trace["is_too_close"]) == 0,
            "speed_limit_compliance": np.maximum(1 - total(road["overspeed"]) / ends / WORST_OVERSPEED_MPS, 0),
            "comfort": comfort,
        }
        terms["score"] = np.prod([terms[name] for name in CLS_GATES], axis=0) * weighted_mean(terms, CLS_WEIGHTS)
        return {name: terms[name] * self._fleet.runs["is_valid"].astype(float) for name in CLS.columns}


def weighted_mean(terms: dict[str, np.ndarray], weights: dict[str, int]) -> np.ndarray:
    return np.average([terms[name] for name in weights], axis=0, weights=list(weights.values()))


def _progress(metres: np.ndarray, expert_metres: np.ndarray) -> np.ndarray:
    share = np.maximum(metres, LEAST_PROGRESS_M) / np.maximum(expert_metres, LEAST_PROGRESS_M)
    return np.minimum(share, 1) * (metres >= -LEAST_PROGRESS_M)


def _direction(moves: np.ndarray, is_driven: np.ndarray) -> np.ndarray:
    driven = np.pad(moves, [(0, 0), (WINDOW_MOVES, 0)]).cumsum(axis=1)
    against = (driven[:, :-WINDOW_MOVES] - driven[:, WINDOW_MOVES:]).max(axis=1, where=is_driven, initial=0)
    return np.array([compliance_after(metres) for metres in against])


@kernel
def _comfort(
    filters: Filters, cars: Table, trace: Table, ends: np.ndarray, past: Table, works: Table, out: np.ndarray
) -> None:
    """NAVSIM v2 took its comfort from nuPlan, so this is that rule without a past."""
    work = works[0]
    for index, ticks in enumerate(ends):
        for tick in range(ticks + 1):
            now, turning = trace[index, tick], min(tick, ticks - 1)
            work.acceleration[tick], work.heading[tick] = now.acceleration_x, now.heading
            work.yaw_rate[tick] = (trace[index, turning + 1].heading - trace[index, turning].heading) / TICK_S
        out[index] = is_comfortable_since(past, cars[index], filters, ticks, work)
