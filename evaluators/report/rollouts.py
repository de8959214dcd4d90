"""A closed-loop drive from above, as a video."""

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.rendering.birds_eye import draw_scene
from drivegen.datamodules.scene.poses import poses_of, poses_to_local
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.datamodules.videos import webm_bytes
from drivegen.evaluators.closed_loop.observing import scenes_now
from drivegen.evaluators.closed_loop.road_terms import road_terms
from drivegen.evaluators.closed_loop.rollouts import Rollout, replayed
from drivegen.evaluators.pdms.situation import HORIZON_TICKS
from drivegen.evaluators.report.pages import data_url

TICKS_A_PICTURE = 2


def played(dataset: Dataset, token: str, rollout: Rollout) -> tuple[str, list[str]]:
    """The video's URL, and what went wrong in it."""
    frames, faults, hit = [], [], ""
    for simulation in replayed(dataset, token, rollout):
        tick, now = simulation.tick, simulation.fleet.trace[0, simulation.tick]
        if now.hit_agents or now.hit_objects:
            hit = simulation.stage.scenes[0].log.tracks[now.hit_track].decode()
            faults.append(f"Hit {hit} at {tick * TICK_S:.1f} s.")
        if tick % TICKS_A_PICTURE == 0:
            (scene,) = scenes_now(simulation)
            ahead = poses_to_local(poses_of(scene.ego), rollout.states[tick : tick + HORIZON_TICKS + 1, :3])
            frames.append(draw_scene(scene, ahead, hit))
    is_off_road = road_terms(simulation.stage, simulation.fleet.trace)["is_off_road"][0]
    faults += [f"Left the road at {is_off_road.argmax() * TICK_S:.1f} s."] if is_off_road.any() else []
    return data_url("video/webm", webm_bytes(np.stack(frames), TICKS_A_PICTURE * np.arange(len(frames)))), faults
