"""Checkpoints in the official layout, and what the devkit answers with them."""

import json
import runpy

import numpy as np
import torch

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
