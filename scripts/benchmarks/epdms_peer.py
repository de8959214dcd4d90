"""Times NAVSIM v2.2's devkit. `epdms.py` runs this with the peer's own Python, so it imports nothing of ours.

usage: epdms_peer.py ROOT PLANS.npz OUT.npz, with the devkits on PYTHONPATH and NUPLAN_MAPS_ROOT set
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from navsim.common.dataclasses import SceneFilter, Trajectory
from navsim.common.dataloader import SceneLoader
from navsim.evaluate.pdm_score import get_trajectory_as_array, pdm_score, transform_trajectory
from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario
from navsim.planning.simulation.planner.pdm_planner.scoring.pdm_scorer import PDMScorer, PDMScorerConfig
from navsim.planning.simulation.planner.pdm_planner.simulation.pdm_simulator import PDMSimulator
from navsim.traffic_agents_policies.log_replay_traffic_agents import LogReplayTrafficAgents
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

SAMPLING = TrajectorySampling(num_poses=40, interval_length=0.1)


def time_scene(loader: Any, token: str, plans: np.ndarray) -> dict:
    simulator, scorer = PDMSimulator(SAMPLING), PDMScorer(SAMPLING, PDMScorerConfig(human_penalty_filter=True))
    scenario = NavSimScenario(loader.get_scene_from_token(token), os.environ["NUPLAN_MAPS_ROOT"], "nuplan-maps-v1.0")
    cache = MetricCacheProcessor(None, True, SAMPLING).compute_metric_cache(scenario)
    started = time.perf_counter()
    pdm_score(cache, Trajectory(plans[0]), SAMPLING, simulator, scorer, LogReplayTrafficAgents(SAMPLING))
    single_s = time.perf_counter() - started

    # Its best case: one call for all plans, without their conversion and without the human filter.
    now = cache.ego_state
    states = [
        get_trajectory_as_array(transform_trajectory(Trajectory(plan), now), SAMPLING, now.time_point) for plan in plans
    ]
    scene = cache.observation, cache.centerline, cache.route_lane_ids, cache.drivable_area_map
    started = time.perf_counter()
    rollouts = simulator.simulate_proposals(np.array(states), now)
    scorer.score_proposals(rollouts, *scene, human_past_trajectory=cache.past_human_trajectory)
    return {"single_s": single_s, "batched_s": (time.perf_counter() - started) / len(plans)}


def main() -> None:
    root, job = Path(sys.argv[1]), dict(np.load(sys.argv[2]))
    tokens = job["tokens"].tolist()
    loader = SceneLoader(root / "navsim_logs/test", None, SceneFilter(frame_interval=1, tokens=tokens))
    rows = [time_scene(loader, *scene) for scene in zip(tokens, job["plans"], strict=True)]
    np.savez(sys.argv[3], allow_pickle=False, **{name: np.array([row[name] for row in rows]) for name in rows[0]})


if __name__ == "__main__":
    main()
