"""nuPlan's open-loop score. B scenes, M moments of the logged drive, at each of which the planner was asked."""

import numpy as np
from jaxtyping import Float

from drivegen.datamodules.scene.poses import poses_from_local, wrap_angles
from drivegen.datamodules.scene.vehicle import AXLE_TO_CENTER_M
from drivegen.evaluators.closed_loop.cls import weighted_mean
from drivegen.evaluators.pdms.score import MAX_PLAN_VALUE
from drivegen.evaluators.versions import OLS, OLS_GATE, OLS_WEIGHTS

# For each horizon in seconds, the distance beyond which a plan misses.
MISS_BEYOND_M = {3: 6.0, 5: 8.0}
MAX_MISS_RATE, WORST_DISTANCE_M, WORST_HEADING_RAD = 0.3, 8.0, 0.8

type Poses = Float[np.ndarray, "B M seconds 3"]  # of the rear axle, after each whole second


def open_loop_score(plans: Poses, logged: Poses, counts: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The terms over each scene's first `counts` moments, and whether its plans are valid."""
    is_asked = np.arange(plans.shape[1]) < counts[:, None]
    is_sound = (np.abs(plans) <= MAX_PLAN_VALUE).all(axis=(2, 3))
    plans, is_valid = np.where(is_sound[..., None, None], plans, 0), (is_sound | ~is_asked).all(axis=1)
    ours, theirs = (poses_from_local(each, np.array([AXLE_TO_CENTER_M, 0, 0])) for each in (plans, logged))
    distance, heading = (
        np.linalg.norm(ours[..., :2] - theirs[..., :2], axis=-1),
        np.abs(wrap_angles(ours - theirs)[..., 2]),
    )
    horizons = [seconds for seconds in MISS_BEYOND_M if seconds <= plans.shape[2]]

    def mean(values: list[np.ndarray]) -> np.ndarray:
        """[horizons, B]"""
        return (np.array(values) * is_asked).sum(axis=2) / counts

    misses = mean([distance[..., :seconds].max(axis=2) > MISS_BEYOND_M[seconds] for seconds in horizons])
    terms: dict = {OLS_GATE: (misses <= MAX_MISS_RATE).all(axis=0)}
    for name, errors, worst in ("distance", distance, WORST_DISTANCE_M), ("heading", heading, WORST_HEADING_RAD):
        average, final = (
            [pick(errors[..., :seconds]) for seconds in horizons]
            for pick in (lambda each: each.mean(2), lambda each: each[..., -1])
        )
        terms[f"average_{name}"], terms[f"final_{name}"] = (
            np.maximum(1 - mean(each).mean(0) / worst, 0) for each in (average, final)
        )
    terms["score"] = terms[OLS_GATE] * weighted_mean(terms, OLS_WEIGHTS)
    return {name: terms[name] * is_valid.astype(float) for name in OLS.columns}, is_valid
