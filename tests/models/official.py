"""Checkpoints in the official layout, and what the devkit answers with them."""

import json
import runpy

import numpy as np
import torch

from drivegen.datamodules.clips.batch import Batch, Future, Targets
from drivegen.datamodules.scene.planner import EgoHistory

NAMES = "transfuser", "ltf", "ego_mlp"


def official_checkpoint(shared, name, folder):
    """Made once a test session, if `folder` is the session's."""
    path = folder / f"official_{name}.ckpt"
    if not path.exists():
        layout = json.loads((shared / "expected/checkpoint_layouts.json").read_text())[name]
        seeded_state_dict = runpy.run_path(shared.parent / "seeded_weights.py")["seeded_state_dict"]
        torch.save({"state_dict": seeded_state_dict(layout)}, path)
    return path


def recorded_answers(shared):
    return dict(np.load(shared / "expected/planners_v1.npz"))


def recorded_batch(answers, rows):
    def tensor(name):
        return torch.from_numpy(answers[name][rows])

    command, velocity, acceleration = tensor("feature.status")[:, None].split([4, 2, 2], dim=-1)
    future, sets = tensor("target.trajectory").float(), answers["sensor_set"][rows]
    return Batch(
        answers["tokens"][rows].tolist(),
        EgoHistory(None, velocity, acceleration, command, None),
        Future(future, torch.ones(future.shape[:2], dtype=torch.bool)),
        view=torch.from_numpy(answers["feature.camera"][sets]),
        lidar=torch.from_numpy(answers["feature.lidar"][sets]),
        targets=Targets(*(tensor(f"target.{name}") for name in ("agent_states", "agent_labels", "bev_semantic_map"))),
    )
