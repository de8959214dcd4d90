"""Times the devkit's PDM-Closed after its first plan, with the peer's own Python.

usage: closed_loop_peer.py ROOT TOKENS.npz OUT.npz
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from navsim.common.dataclasses import SceneFilter
from navsim.common.dataloader import SceneLoader
from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario


def main() -> None:
    tokens, seconds = np.load(sys.argv[2])["tokens"].tolist(), []
    loader = SceneLoader(Path(sys.argv[1], "navsim_logs/test"), None, SceneFilter(frame_interval=1, tokens=tokens))
    for token in tokens:
        processor = MetricCacheProcessor(None, True)
        scenario = NavSimScenario(
            loader.get_scene_from_token(token), os.environ["NUPLAN_MAPS_ROOT"], "nuplan-maps-v1.0"
        )
        (now, initialization), planner = processor._get_planner_inputs(scenario), processor._pdm_closed
        planner.initialize(initialization)
        # Only the first plan repairs the route and builds the paths.
        planner.compute_planner_trajectory(now)
        started = time.perf_counter()
        planner.compute_planner_trajectory(now)
        seconds.append(time.perf_counter() - started)
    np.savez(sys.argv[3], single_s=seconds)


if __name__ == "__main__":
    main()
