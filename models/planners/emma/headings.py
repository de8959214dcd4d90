"""Headings for a path that has only positions."""

import numpy as np
from jaxtyping import Float

from drivegen.datamodules.scene.poses import wrap_angles

# A little tighter than any car steers.
MAX_CURVATURE_PER_M = 0.3
# The bearing of a shorter step is noise.
STANDING_M = 0.05


def with_headings(paths: Float[np.ndarray, "*paths waypoints 2"]) -> Float[np.ndarray, "*paths waypoints 3"]:
    """The headings of a car that starts at the origin and drives through the waypoints, forwards or in reverse.

    A car turns only as it rolls, so one that stands keeps its heading, however its waypoints jitter.
    """
    steps = np.diff(paths, axis=-2, prepend=0)
    lengths, bearings = np.linalg.norm(steps, axis=-1), np.arctan2(steps[..., 1], steps[..., 0])
    # The car points along a step when halfway through it. These are the distances from each such place to the next.
    rolled = (lengths + np.insert(lengths[..., :-1], 0, 0, axis=-1)) / 2
    turns, halfway = np.zeros_like(lengths), np.zeros(lengths.shape[:-1])
    for step in range(lengths.shape[-1]):
        # Doubling the angle makes a step backwards the same as one forwards.
        wanted = wrap_angles(2 * (bearings[..., step] - halfway)) / 2
        most = MAX_CURVATURE_PER_M * np.minimum(rolled[..., step], 2 * lengths[..., step])
        turns[..., step] = np.clip(wanted, -most, most) * (lengths[..., step] > STANDING_M)
        halfway = halfway + turns[..., step]
    curvatures = turns / np.maximum(rolled, 1e-9)
    onward = np.concatenate([curvatures[..., 1:], curvatures[..., -1:]], axis=-1)
    headings = np.cumsum(turns, axis=-1) + onward * lengths / 2
    return np.concatenate([paths, wrap_angles(headings)[..., None]], axis=-1)
