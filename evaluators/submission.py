"""Writes NAVSIM's `submission.pkl` without the devkit installed."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import whole_file
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.evaluators.pdms.situation import HORIZON_TICKS
from drivegen.evaluators.plan_shapes import scored_poses
from drivegen.evaluators.plans import SAMPLING, TRAJECTORY, Plans

# Our name for each fact about a team, and the devkit's.
TEAM_KEYS = {
    "team_name": "team_name",
    "authors": "authors",
    "email": "email",
    "institution": "institution",
    "country": "country / region",
}
HORIZON_S = HORIZON_TICKS * TICK_S
PROTOCOL = 4


class _Sampling:
    def __init__(self, poses: int) -> None:
        self.num_poses, self.time_horizon, self.interval_length = poses, HORIZON_S, HORIZON_S / poses


class _Trajectory:
    def __init__(self, poses: np.ndarray, sampling: _Sampling) -> None:
        self.poses, self.trajectory_sampling = poses, sampling


_DEVKIT_NAMES = {_Sampling: SAMPLING, _Trajectory: TRAJECTORY}


class _DevkitPickler(pickle._Pickler):
    """Only the pickler written in Python can name a class that it cannot import."""

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if obj not in _DEVKIT_NAMES:
            return super().save_global(obj, name)  # type: ignore[misc]
        module, _, name = _DEVKIT_NAMES[obj].rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())  # type: ignore[attr-defined]
        self.memoize(obj)  # type: ignore[attr-defined]

    def reducer_override(self, obj: Any) -> Any:
        # NumPy 2 would name `numpy._core`, which the devkit's NumPy 1.23 lacks. The state is the same in both.
        return (np.ndarray, (0,), obj.__reduce__()[2]) if isinstance(obj, np.ndarray) else NotImplemented


def save_submission(path: Path, runs: list[Plans], team: dict[str, str]) -> None:
    """Write the first 4 s of each run's plans, a run a seed. `team` has the keys of `TEAM_KEYS`."""
    content = team_fields(team) | {"predictions": [_trajectories(run) for run in runs]}
    with whole_file(path) as partial, partial.open("wb") as file:
        _DevkitPickler(file, PROTOCOL).dump(content)


def team_fields(team: dict[str, str]) -> dict[str, Any]:
    """The team under the devkit's keys. Call it early to refuse an incomplete team before any planning."""
    if missing := [key for key in TEAM_KEYS if team.get(key) is None]:
        raise InputError(f"the submission's team lacks {', '.join(missing)}. Give each of {', '.join(TEAM_KEYS)}.")
    return {theirs: str(team[ours]) for ours, theirs in TEAM_KEYS.items()}


def _trajectories(run: Plans) -> dict[str, _Trajectory]:
    # Plans at 10 Hz keep their rate, so that the devkit scores what we scored.
    sampling = _Sampling(scored_poses(run.poses.shape, len(run.tokens)))
    poses = np.ascontiguousarray(run.poses[:, : sampling.num_poses], np.float32)
    return {str(token): _Trajectory(plan, sampling) for token, plan in zip(run.tokens, poses, strict=True)}
