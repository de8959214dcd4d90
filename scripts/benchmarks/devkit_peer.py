"""Times NAVSIM's devkit. The other benchmarks run this with the peer's own Python, so it imports nothing of ours.

usage: devkit_peer.py ROOT PLANS.npz OUT.npz, with the devkits on PYTHONPATH and NUPLAN_MAPS_ROOT set
"""

import lzma
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from navsim.common.dataclasses import SceneFilter, Trajectory
from navsim.common.dataloader import SceneLoader
from navsim.evaluate.pdm_score import get_trajectory_as_array, pdm_score, transform_trajectory
from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario
from navsim.planning.simulation.planner.pdm_planner.scoring.pdm_scorer import PDMScorer
from navsim.planning.simulation.planner.pdm_planner.simulation.pdm_simulator import PDMSimulator
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

SAMPLING = TrajectorySampling(num_poses=40, interval_length=0.1)


def time_scene(loader: Any, token: str, plans: np.ndarray, folder: str) -> dict:
    simulator, scorer = PDMSimulator(SAMPLING), PDMScorer(SAMPLING)
    started = time.perf_counter()
    scenario = NavSimScenario(loader.get_scene_from_token(token), os.environ["NUPLAN_MAPS_ROOT"], "nuplan-maps-v1.0")
    path = MetricCacheProcessor(folder, True).compute_metric_cache(scenario).file_name
    cached = time.perf_counter()
    with lzma.open(path) as file:
        cache = pickle.load(file)
    first = pdm_score(cache, Trajectory(plans[0]), SAMPLING, simulator, scorer)
    scored_one = time.perf_counter()

    # Its best case: one call for all plans, not counting their conversion or the cache.
    trajectories = [cache.trajectory, *(transform_trajectory(Trajectory(plan), cache.ego_state) for plan in plans)]
    states = np.array([get_trajectory_as_array(each, SAMPLING, cache.ego_state.time_point) for each in trajectories])
    converted = time.perf_counter()
    rollouts = simulator.simulate_proposals(states, cache.ego_state)
    scorer.score_proposals(rollouts, cache.observation, cache.centerline, cache.route_lane_ids, cache.drivable_area_map)
    return {
        "batched_s": (time.perf_counter() - converted) / len(states),
        "cache_s": cached - started,
        "single_s": scored_one - cached,
        "cache_bytes": path.stat().st_size,
        "first_score": first.score,
        # The reference first, then each plan.
        "gates": scorer._multi_metrics,
        "weighted": scorer._weighted_metrics,
        "progress_m": scorer._progress_raw,
        "reference_poses": states[0, :, :3],
    }


def main() -> None:
    root, plans, out = Path(sys.argv[1]), dict(np.load(sys.argv[2])), sys.argv[3]
    tokens = plans["tokens"].tolist()
    loader = SceneLoader(root / "navsim_logs/test", None, SceneFilter(frame_interval=1, tokens=tokens))
    with tempfile.TemporaryDirectory() as folder:
        rows = [time_scene(loader, token, plans["plans"][row], folder) for row, token in enumerate(tokens)]
    np.savez(out, allow_pickle=False, **{name: np.array([row[name] for row in rows]) for name in rows[0]})


if __name__ == "__main__":
    main()
