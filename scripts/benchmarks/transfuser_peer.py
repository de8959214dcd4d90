"""Times the devkit's TransFuser. It runs with the peer's own Python, so it imports nothing of ours.

usage: transfuser_peer.py evaluate|train ROOT CHECKPOINT COUNT THREADS OUT.npz
COUNT is how many scenes to evaluate, or the size of a training batch.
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
import timm
import torch
from navsim.agents.transfuser.transfuser_agent import TransfuserAgent
from navsim.agents.transfuser.transfuser_config import TransfuserConfig
from navsim.common.dataclasses import SceneFilter
from navsim.common.dataloader import SceneLoader
from navsim.evaluate.pdm_score import pdm_score
from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario
from navsim.planning.simulation.planner.pdm_planner.scoring.pdm_scorer import PDMScorer
from navsim.planning.simulation.planner.pdm_planner.simulation.pdm_simulator import PDMSimulator
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling
from torch.utils.data import default_collate

SAMPLING = TrajectorySampling(num_poses=40, interval_length=0.1)
TRAINING_STEPS = 3


def make_agent(checkpoint: str) -> Any:
    # The agent would fetch ImageNet weights, which the checkpoint then replaces.
    create_model = timm.create_model
    timm.create_model = lambda name, pretrained, **options: create_model(name, **options)
    agent = TransfuserAgent(TransfuserConfig(), 1e-4, checkpoint)
    agent.initialize()
    return agent


def time_evaluation(agent: Any, loader: Any, tokens: list) -> dict:
    """What its scoring script does for a scene. The metric cache is made beforehand, and not counted."""
    simulator, scorer, rows = PDMSimulator(SAMPLING), PDMScorer(SAMPLING), []
    with tempfile.TemporaryDirectory() as folder:
        maps = os.environ["NUPLAN_MAPS_ROOT"]
        scenarios = [NavSimScenario(loader.get_scene_from_token(token), maps, "nuplan-maps-v1.0") for token in tokens]
        paths = [MetricCacheProcessor(folder, True).compute_metric_cache(each).file_name for each in scenarios]
        for token, path in zip(tokens, paths, strict=True):
            started = time.perf_counter()
            inputs = loader.get_agent_input_from_token(token)
            read = time.perf_counter()
            plan = agent.compute_trajectory(inputs)
            planned = time.perf_counter()
            with lzma.open(path) as file:
                pdm_score(pickle.load(file), plan, SAMPLING, simulator, scorer)
            rows.append((time.perf_counter() - started, planned - read, plan.poses))
    seconds, planning_seconds, plans = zip(*rows, strict=True)
    return {"tokens": tokens, "seconds": seconds, "planning_seconds": planning_seconds, "plans": plans}


def time_training(agent: Any, loader: Any, tokens: list) -> dict:
    """Steps on a batch that is already in memory."""
    scenes = [loader.get_scene_from_token(token) for token in tokens]
    features = default_collate(
        [agent.get_feature_builders()[0].compute_features(each.get_agent_input()) for each in scenes]
    )
    targets = default_collate([agent.get_target_builders()[0].compute_targets(each) for each in scenes])
    optimizer, seconds = agent.train().get_optimizers(), []
    for _ in range(TRAINING_STEPS):
        started = time.perf_counter()
        optimizer.zero_grad()
        agent.compute_loss(features, targets, agent.forward(features)).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - started)
    return {"seconds": seconds[1:]}


def main() -> None:
    task, root, checkpoint, count, threads, out = sys.argv[1:]
    torch.set_num_threads(int(threads))
    agent, scene_filter = make_agent(checkpoint), SceneFilter(frame_interval=1)
    logs, blobs = Path(root, "navsim_logs/test"), Path(root, "sensor_blobs/test")
    loader = SceneLoader(logs, blobs, scene_filter, agent.get_sensor_config())
    tokens = sorted(loader.tokens)[: int(count)]
    np.savez(out, **{"evaluate": time_evaluation, "train": time_training}[task](agent, loader, tokens))


if __name__ == "__main__":
    main()
