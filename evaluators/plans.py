"""Files of plans: our `plans.npz`, and NAVSIM's `submission.pkl`."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drivegen.datamodules.errors import InputError, check_format_version, reading, some_of
from drivegen.datamodules.pickles import load_pickle
from drivegen.datamodules.scene.log import FRAME_S, MAX_TOKEN_LENGTH
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.evaluators.pdms.situation import HORIZON_TICKS
from drivegen.evaluators.plan_shapes import scored_poses

FORMAT_VERSION = 1
MAX_SEEDS = 100
# Known before a compressed file is unpacked: 256 samples of 50 poses, as float64; and a million tokens, as UTF-32.
MAX_BYTES_A_SCENE, MAX_TOKEN_BYTES = 256 * 50 * 3 * 8, 2**20 * MAX_TOKEN_LENGTH * 4
TRAJECTORY = "navsim.common.dataclasses.Trajectory"
SAMPLING = "nuplan.planning.simulation.trajectory.trajectory_sampling.TrajectorySampling"


class Plans(NamedTuple):
    """One run of a planner: a plan a scene."""

    tokens: list[str]
    poses: np.ndarray


class _Fields:
    """Stands in for the devkit's dataclasses."""

    poses: np.ndarray


def save_plans(path: Path, plans: Plans, samples: np.ndarray | None = None) -> None:
    drawn: dict[str, Any] = {} if samples is None else {"samples": samples}
    np.savez(path, tokens=np.array(plans.tokens), plans=plans.poses, format_version=FORMAT_VERSION, **drawn)


def load_samples(path: Path) -> Plans:
    """Each scene's set of sampled plans."""
    return _read_arrays(path, "samples", "Give the plans.npz that `drivegen evaluate samples=10` writes.")


def load_plans(path: Path) -> list[Plans]:
    """The runs in a file: one, or one a seed."""
    return load_plans_and_notes(path)[0]


def load_plans_and_notes(path: Path) -> tuple[list[Plans], list[str]]:
    """Also what a result of them should say."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file. Check the path.")
    readers = {".npz": _read_npz, ".pkl": _read_submission}
    if path.suffix.lower() not in readers:
        raise InputError(f"{path}: is not a file of plans. Give an .npz with tokens and plans, or a submission.pkl.")
    runs, notes = readers[path.suffix.lower()](path)
    for run in runs:
        if repeated := [token for token, count in Counter(run.tokens).items() if count > 1]:
            raise InputError(
                f"{path}: lists {len(repeated)} tokens more than once ({some_of(repeated)}). List each once."
            )
    return runs, notes


def _read_npz(path: Path) -> tuple[list[Plans], list[str]]:
    remedy = "Save it with numpy.savez(file, tokens=list_of_text, plans=array_of_numbers)."
    names, poses = _read_arrays(path, "plans", remedy)
    if poses.ndim == 3:
        return [Plans(names, poses)], []
    _check_seed_count(path, poses.shape[1])
    return [Plans(names, poses[:, seed]) for seed in range(poses.shape[1])], []


def _read_arrays(path: Path, key: str, remedy: str) -> Plans:
    with reading(path, "plans", remedy), path.open("rb") as file, np.lib.npyio.NpzFile(file) as content:
        if missing := [name for name in ("tokens", key) if name not in content]:
            raise ValueError(f"it has no array named {missing[0]!r}")
        check_format_version(path, int(content.get("format_version", FORMAT_VERSION)), FORMAT_VERSION)
        if content.zip.getinfo("tokens.npy").file_size > MAX_TOKEN_BYTES:  # type: ignore[union-attr]
            raise InputError(f"{path}: has too many tokens, or too long ones. Give at most a million.")
        tokens = content["tokens"]
        if content.zip.getinfo(f"{key}.npy").file_size > (tokens.size + 1) * MAX_BYTES_A_SCENE:  # type: ignore[union-attr]
            raise InputError(f"{path}: has far too many plans a scene. Give 1 to {MAX_SEEDS}.")
        poses = content[key]
        if tokens.dtype.kind not in "US" or tokens.ndim != 1:
            raise ValueError("its tokens are not a list of text")
        if poses.dtype.kind not in "fiu":
            raise ValueError("its plans are not numbers")
        names = tokens.astype(str).tolist()
    try:
        scored_poses(poses.shape, len(names))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Plans(names, poses)


def _read_submission(path: Path) -> tuple[list[Plans], list[str]]:
    with reading(path, "a NAVSIM submission", "Give the submission.pkl that the devkit writes."):
        content = load_pickle(path, {TRAJECTORY: _Fields, SAMPLING: _Fields})
        if not isinstance(content, dict):
            raise ValueError("it is not a dict with 'predictions'")
        # Early versions of the devkit held one run and not a list.
        runs = [content["predictions"]] if isinstance(content["predictions"], dict) else content["predictions"]
        _check_seed_count(path, len(runs))
        plans = [Plans([str(token) for token in run], _stacked(run)) for run in runs]
        spans = [len(each.poses) * each.trajectory_sampling.interval_length for run in runs for each in run.values()]
    short = sum(round(span / TICK_S, 3) < HORIZON_TICKS for span in spans)
    return plans, [
        f"{short} trajectories end before 4 s, and stand still from there, as in the devkit"
    ] if short else []


def _stacked(run: dict[str, Any]) -> np.ndarray:
    """At 2 Hz if every trajectory is 4 s of that; otherwise at 10 Hz, interpolated as the scorer would."""
    if odd := [
        token for token, each in run.items() if not isinstance(each, _Fields) or np.shape(each.poses)[1:] != (3,)
    ]:
        raise ValueError(f"the plan for {odd[0]} is not a Trajectory of (x, y, heading)")
    plans = [(each.poses, each.trajectory_sampling.interval_length) for each in run.values()]
    if all(len(poses) == 8 and interval == FRAME_S for poses, interval in plans):
        return np.array([poses for poses, _ in plans], np.float64).reshape(-1, 8, 3)
    return np.array([_at_10_hz(poses, interval) for poses, interval in plans])


def _at_10_hz(poses: np.ndarray, interval_s: float) -> np.ndarray:
    if not interval_s > 0:
        raise ValueError(f"a trajectory's interval is {interval_s}")
    x, y, heading = np.vstack([np.zeros(3), poses]).T
    times, ticks = np.arange(len(x)) * interval_s, np.arange(1, HORIZON_TICKS + 1) * TICK_S
    with np.errstate(invalid="ignore"):
        return np.stack([np.interp(ticks, times, values) for values in (x, y, np.unwrap(heading))], axis=-1)


def _check_seed_count(path: Path, count: int) -> None:
    if not 1 <= count <= MAX_SEEDS:
        raise InputError(
            f"{path}: has {count} plans a scene. Give 1 to {MAX_SEEDS}; PDMScorer in Python takes any number."
        )
