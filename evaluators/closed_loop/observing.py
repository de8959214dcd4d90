"""What an ordinary planner is shown in a simulation: the same as on a dataset, from where the car really is."""

import numpy as np

from drivegen.datamodules.scene.log import FRAME, HISTORY_FRAMES, SCENE, TICKS_PER_FRAME, Scene
from drivegen.datamodules.scene.planner import EgoHistory, history_of
from drivegen.datamodules.scene.poses import wrap_angles
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.tables import Table, table
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.state import PAST_TICKS, present_rows

OFFSETS = np.arange(-PAST_TICKS, 1, TICKS_PER_FRAME)
NOW = HISTORY_FRAMES - 1


def ego_histories(simulation: Simulation) -> EgoHistory[np.ndarray]:
    frames = _frames(simulation)
    return history_of(frames, frames["has_pose"])


def scenes_now(simulation: Simulation) -> list[Scene]:
    """Each with a log that ends now, and has boxes and lights for this frame alone."""
    scenes, fleet = [], simulation.fleet
    for start, frames, run, tick in zip(
        simulation.stage.scenes, _frames(simulation), fleet.runs, simulation.now, strict=True
    ):
        sightings, log = fleet.now[present_rows(run)].copy(), start.log
        lights = log.lights[log.lights["frame"] == start.frame + tick // TICKS_PER_FRAME]
        sightings["frame"], sightings["next"], lights["frame"] = NOW, NO_ROW, NOW
        frames[NOW].stop_sighting, frames[NOW].has_traffic = len(sightings), True
        moment = table(SCENE, 1, frame=NOW, stop_roadblock=len(start.route))
        log = log._replace(frames=frames, sightings=sightings, lights=lights, scenes=moment, routes=start.route)
        scenes.append(Scene(start.token, start.road, log, 0))
    return scenes


def _frames(simulation: Simulation) -> Table:
    """[B, 4]. The driving command is the log's where its car was nearest to this one."""
    stage, states = simulation.stage, simulation.states_at(OFFSETS)
    frames, logged = np.zeros(states.shape, FRAME), stage.logged[:, ::TICKS_PER_FRAME]
    frames["x"], frames["y"], frames["heading"] = states["x"], states["y"], wrap_angles(states["heading"])
    for name in "velocity", "acceleration":
        frames[name] = np.stack([states[f"{name}_x"], states[f"{name}_y"]], axis=-1)
    own = np.arange(logged.shape[1]) * TICKS_PER_FRAME - PAST_TICKS
    ticks = simulation.now[:, None] + OFFSETS
    distances = np.hypot(*(logged[axis][:, None] - states[axis][..., None] for axis in "xy"))
    # Where the logged car stood, the frame nearest in time.
    nearest = (distances + 1e-6 * np.abs(own - ticks[..., None])).argmin(axis=2)
    frames["command"] = np.take_along_axis(stage.commands, nearest, axis=1)
    frames["has_pose"] = ticks >= stage.first_ticks[:, None]
    return frames
