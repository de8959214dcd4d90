"""Shows a planner a simulation, in whichever way it reads one."""

from typing import Any

import numpy as np
import torch

from drivegen.datamodules.clips.loading import collated
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.log import FUTURE_TICKS
from drivegen.datamodules.scene.planner import EgoHistory, Observation
from drivegen.evaluators.closed_loop.observing import ego_histories, scenes_now
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.measuring import checked_plans, sensors_of
from drivegen.evaluators.plan_shapes import SCORED_POSES

# Each scene with sensors holds a renderer.
BATCH_SIZE, BATCH_SIZE_WITH_SENSORS = 128, 16


def drives_itself(planner: Any) -> bool:
    """Whether it reads the simulation, in place of an Observation."""
    return getattr(planner, "privileged", False) and hasattr(planner, "drive")


def batch_size_for(planner: Any) -> int:
    return BATCH_SIZE_WITH_SENSORS if getattr(planner, "sensors", ()) else BATCH_SIZE


def _checked_drive(plans: Any, planner: Any, scenes: int) -> np.ndarray:
    if np.shape(plans) not in [(scenes, poses, 3) for poses in (*SCORED_POSES, FUTURE_TICKS + 1)]:
        raise InputError(
            f"{type(planner).__name__}.drive: its plans have the shape {list(np.shape(plans))}. "
            f"Give [{scenes}, 8, 3] as `plan` does, or 51 poses at 10 Hz from now."
        )
    return np.asarray(plans)


class Pilot:
    """Asks a planner for its plans in a simulation."""

    def __init__(self, planner: Any, simulation: Simulation, device: str = "cpu") -> None:
        self._planner, self._simulation, self._device, stage = planner, simulation, device, simulation.stage
        self._sensors = () if drives_itself(planner) else sensors_of(planner)
        self._rides = []
        if self._sensors:
            from drivegen.datamodules.sources.town.ride import Ride

            self._rides = [Ride(stage.dataset, scene) for scene in stage.scenes]

    def watch(self) -> None:
        """After every step, so that a clip has the frames between two plans."""
        simulation = self._simulation
        for ride, tick, scene in zip(
            self._rides, simulation.now, scenes_now(simulation) if self._rides else (), strict=False
        ):
            ride.arrive(int(tick), scene)

    @torch.no_grad()
    def plans(self) -> np.ndarray:
        planner, simulation = self._planner, self._simulation
        if drives_itself(planner):
            return _checked_drive(planner.drive(simulation), planner, len(simulation.now))
        seen = {name: collated([getattr(ride, name)() for ride in self._rides]) for name in self._sensors}
        seen["ego"] = EgoHistory(*map(torch.from_numpy, ego_histories(simulation)))
        if self._device != "cpu":
            from lightning.fabric.utilities import move_data_to_device

            seen = move_data_to_device(seen, torch.device(self._device))
        scenes = scenes_now(simulation) if getattr(planner, "privileged", False) else ()
        observation = Observation([scene.token for scene in simulation.stage.scenes], scenes=scenes, **seen)
        plans = checked_plans(planner.plan(observation), f"{type(planner).__name__}.plan", observation)
        if plans.shape[1] > 1:
            raise InputError(
                f"{type(planner).__name__}.plan: gives several plans a scene, and a car follows one. Give one."
            )
        return plans[:, 0].cpu().numpy()
