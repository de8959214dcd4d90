"""A batch of scenes as it unfolds."""

import numpy as np

from drivegen.datamodules.scene.log import FUTURE_TICKS, SIGHTING
from drivegen.datamodules.scene.poses import poses_of, poses_to_local
from drivegen.datamodules.tables import Table, joined
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.closed_loop.state import PAST_TICKS, TICK, Fleet
from drivegen.evaluators.closed_loop.stepping import arrive, take_plans
from drivegen.evaluators.closed_loop.surroundings import surroundings_of
from drivegen.evaluators.pdms.filters import filters_for
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, WORK
from drivegen.evaluators.plan_shapes import SCORED_POSES


class Simulation:
    """Also the `Present` that privileged planners are shown. A scene that has run its time stays as it ended."""

    def __init__(self, stage: Stage, is_reactive: bool = False) -> None:
        self.stage, self.is_reactive, self.tick, self.ticks = stage, is_reactive, 0, int(stage.ticks.max())
        runs, cars, actors = (joined([each], each.dtype) for each in (stage.runs, stage.cars, stage.actors))
        trace, now = np.zeros((len(runs), self.ticks + 1), TICK), np.zeros(len(actors), SIGHTING)
        trace[:, 0] = stage.logged[:, PAST_TICKS]
        self.fleet = Fleet(runs, cars, np.zeros(len(runs), WORK), trace, actors, now, stage.lights)
        arrive(stage.world, self.fleet, 0, False, is_reactive)

    def take(self, plans: np.ndarray) -> None:
        """Plans as the scorer takes them, or with 51 poses of which the first is their own start."""
        scored = np.array(plans[:, : SCORED_POSES.get(plans.shape[1], HORIZON_TICKS + 1)], np.float64, order="C")
        take_plans(filters_for(HORIZON_TICKS), self.fleet.runs, self.fleet.works, scored, self.tick)

    def step(self, states: Table | None = None) -> None:
        """The cars track their last plans, or are put in `states`."""
        self.tick += 1
        if states is not None:
            self.fleet.trace[:, self.tick] = states
        arrive(self.stage.world, self.fleet, self.tick, states is None, self.is_reactive)

    def follow_log(self, ticks: int) -> None:
        for _ in range(ticks):
            self.step(self.stage.logged[:, PAST_TICKS + self.tick + 1])

    @property
    def now(self) -> np.ndarray:
        """Each scene's own present tick."""
        return np.minimum(self.tick, self.stage.ticks)

    def states_at(self, offsets: np.ndarray) -> Table:
        """[B, offsets], in ticks up to 0 from now. Before the start, they are the log's."""
        rows, ticks = np.arange(len(self.now))[:, None], self.now[:, None] + offsets
        states = self.stage.logged[rows, PAST_TICKS + ticks]
        states[ticks >= 0] = self.fleet.trace[rows, np.maximum(ticks, 0)][ticks >= 0]
        return states

    def logged_drive(self) -> np.ndarray:
        ticks = PAST_TICKS + self.now[:, None] + np.arange(FUTURE_TICKS + 1)
        logged = self.stage.logged[np.arange(len(ticks))[:, None], ticks]
        return poses_to_local(poses_of(self.states_at(np.zeros(1, int))), poses_of(logged))

    def surroundings(self) -> np.ndarray:
        return surroundings_of(self.stage.world, self.fleet, self.stage.paths(0.0), self.tick)
