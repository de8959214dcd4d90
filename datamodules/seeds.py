"""Random numbers that belong to a scene, so that no batch, worker or device changes what is drawn for it."""

import numpy as np


def scene_random(seed: int, token: str, purpose: str) -> np.random.Generator:
    """Each `purpose` has a stream of its own, so one seed can serve a generator and a planner."""
    return np.random.default_rng([seed, *f"{purpose}/{token}".encode()])
