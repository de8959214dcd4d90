"""A drive's `poses.csv` and `boxes.csv`."""

import math
from pathlib import Path

import numpy as np

from drivegen.datamodules.csv_files import Columns, parse_numbers, read_columns
from drivegen.datamodules.errors import InputError, some_of
from drivegen.datamodules.scene.log import MAX_TOKEN_LENGTH, Kind
from drivegen.datamodules.scene.poses import Poses
from drivegen.datamodules.sources.categories import kind_of
from drivegen.datamodules.sources.footage import BOX
from drivegen.datamodules.sources.motion import US_PER_S, Tracks
from drivegen.datamodules.tables import table

SIZES = ("length", "width", "height")
# A yaw may be unwrapped, so only its steps can show that it is in degrees.
MAX_YAW_STEP_RAD = 1.0
MAX_MEDIAN_FRAME_S = 10.0
MAX_ASTRAY_M, MAX_MEDIAN_BOX_DISTANCE_M = 40.0, 300.0


def read_poses(path: Path, frame_count: int) -> tuple[Poses, np.ndarray | None]:
    """Each frame's pose, and its time in microseconds after the first frame if the file has times."""
    columns = read_columns(path, ("frame", "x", "y", "yaw"), ("time_s",))
    frames = _frames(columns, frame_count)
    _refuse(columns, _is_repeat(frames), "frame", "Give each frame one row.")
    if missing := np.setdiff1d(np.arange(frame_count), frames).tolist():
        raise InputError(f"{path}: has no row for frame {some_of(missing)}. Give each of the {frame_count} frames one.")
    rows = np.argsort(frames)
    poses = np.column_stack([parse_numbers(columns, name) for name in ("x", "y", "yaw")])
    if (np.abs(np.diff(np.unwrap(poses[rows, 2]))) > MAX_YAW_STEP_RAD).any():
        _refuse(columns, np.abs(poses[:, 2]) > math.tau, "yaw", "Give angles in radians.")
    _check_faces_its_way(path, poses[rows])
    if "time_s" not in columns.text:
        return poses[rows], None
    times = parse_numbers(columns, "time_s")[rows]
    times_us = np.round((times - times[0]) * US_PER_S).astype(np.int64)
    _refuse(columns, (np.diff(times_us, prepend=-1) <= 0)[frames], "time_s", "Make it later than the frame before.")
    if frame_count > 1 and np.median(np.diff(times)) > MAX_MEDIAN_FRAME_S:
        raise InputError(f"{path}: its frames are over {MAX_MEDIAN_FRAME_S:g} s apart. Give time_s in seconds.")
    return poses[rows], times_us


def read_boxes(path: Path, frame_count: int) -> Tracks:
    """Frames before the file's first and after its last count as not annotated; one between them may be empty."""
    columns = read_columns(path, ("frame", "track", "category", "x", "y", "z", *SIZES, "yaw"))
    frames = _frames(columns, frame_count)
    numbers = {name: parse_numbers(columns, name) for name in ("x", "y", "z", *SIZES)}
    for name in SIZES:
        _refuse(columns, numbers[name] <= 0, name, "Give sizes above 0, in metres.")
    if len(frames) and np.median(np.hypot(numbers["x"], numbers["y"])) > MAX_MEDIAN_BOX_DISTANCE_M:
        raise InputError(
            f"{path}: most boxes are over {MAX_MEDIAN_BOX_DISTANCE_M:g} m away. Give them in the ego frame."
        )
    heading = parse_numbers(columns, "yaw")
    _refuse(columns, np.abs(heading) > math.tau + 0.01, "yaw", "Give angles in radians.")
    kinds = [kind_of(category) for category in columns.text["category"]]
    choices = ", ".join(kind.name.lower() for kind in Kind if kind != Kind.EGO)
    _refuse(columns, np.array([kind is None for kind in kinds]), "category", f"Use one of {choices}.")
    texts = np.array([name.encode() for name in columns.text["track"]], np.bytes_)
    lengths = np.strings.str_len(texts)
    _refuse(columns, (lengths == 0) | (lengths > MAX_TOKEN_LENGTH), "track", f"Use 1 to {MAX_TOKEN_LENGTH} characters.")
    names, track = np.unique(texts, return_inverse=True)
    _refuse(columns, _is_repeat(track * frame_count + frames), "track", "Give it one row in each frame.")
    annotated = np.zeros(frame_count, bool)
    annotated[frames.min(initial=frame_count) : frames.max(initial=0) + 1] = True
    boxes = table(BOX, len(frames), **numbers, heading=heading, track=track, kind=np.array(kinds))
    return Tracks(boxes, frames, names, annotated)


def _check_faces_its_way(path: Path, poses: Poses) -> None:
    """Over the whole drive, so that neither reversing into a space nor a standing car's jitter counts."""
    yaw, (dx, dy) = poses[1:, 2], np.diff(poses[:, :2], axis=0).T
    ahead, aside = (dx * np.cos(yaw) + dy * np.sin(yaw)).sum(), (dy * np.cos(yaw) - dx * np.sin(yaw)).sum()
    if math.hypot(ahead, aside) > MAX_ASTRAY_M and abs(aside) > ahead:
        raise InputError(
            f"{path}: the car goes {ahead:.0f} m forward and {aside:.0f} m sideways. "
            "Give yaw in radians, anticlockwise from the x axis."
        )


def _frames(columns: Columns, count: int) -> np.ndarray:
    frames = parse_numbers(columns, "frame")
    is_odd = (frames % 1 != 0) | (frames < 0) | (frames >= count)
    _refuse(
        columns, is_odd, "frame", f"The drive has {count} frames: number them from 0, or add those that are missing."
    )
    return frames.astype(np.int64)


def _is_repeat(values: np.ndarray) -> np.ndarray:
    is_repeat = np.ones(len(values), bool)
    is_repeat[np.unique(values, return_index=True)[1]] = False
    return is_repeat


def _refuse(columns: Columns, is_wrong: np.ndarray, name: str, remedy: str) -> None:
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise columns.error(row, f"{name} cannot be {columns.text[name][row]!r} here. {remedy}")
