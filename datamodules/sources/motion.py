"""A log's frames and sightings, for sources that record where things were but not how fast they went."""

from typing import NamedTuple

import numpy as np

from drivegen.datamodules.scene.geometry import to_local
from drivegen.datamodules.scene.log import FRAME, SIGHTING, Command
from drivegen.datamodules.scene.poses import Poses, origin_of, poses_from_local, poses_of, wrap_angles
from drivegen.datamodules.tables import Table, table

US_PER_S = 1_000_000
# Differences are taken over this long either way: between neighbouring samples they are mostly noise.
EGO_WINDOW_US, BOX_WINDOW_US = 250_000, 550_000
MAX_POSE_GAP_US = 1_100_000


class Tracks(NamedTuple):
    """All boxes of a log, at its sensors' rate."""

    boxes: Table  # BOX rows
    frames: np.ndarray  # each box's frame of the footage
    names: np.ndarray  # each track's, as bytes
    annotated: np.ndarray  # for each frame of the footage

    def in_frame(self, frame: int) -> Table | None:
        return self.boxes[self.frames == frame] if self.annotated[frame] else None


def nearest(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of the nearest of rising `times`, for each time wanted."""
    return np.searchsorted(times[:-1] + np.diff(times) // 2, wanted)


def ego_frames(times_us: np.ndarray, poses: Poses | None, wanted_us: np.ndarray) -> Table:
    """FRAME rows at the times wanted. They have no pose outside `times_us`, nor inside a long gap of it."""
    frames = table(FRAME, len(wanted_us), time_us=wanted_us, command=Command.UNKNOWN)
    if poses is None or len(poses) < 3:
        return frames
    before, after = np.searchsorted(times_us, wanted_us, "right") - 1, np.searchsorted(times_us, wanted_us)
    gap_us = times_us.take(after, mode="clip") - times_us.take(before, mode="clip")
    frames["has_pose"] = known = (before >= 0) & (after < len(times_us)) & (gap_us <= MAX_POSE_GAP_US)
    x, y, heading = (np.interp(wanted_us[known], times_us, each) for each in (*poses.T[:2], np.unwrap(poses[:, 2])))
    frames["x"][known], frames["y"][known], frames["heading"][known] = x, y, wrap_angles(heading)
    turn = origin_of(poses_of(frames[known]) * [0, 0, 1])
    for name, rate in zip(("velocity", "acceleration"), _rates(times_us, poses[:, :2]), strict=True):
        in_map = [np.interp(wanted_us[known], times_us, along_axis) for along_axis in rate.T]
        frames[name][known] = np.stack(to_local(turn, *in_map), axis=-1)
    return frames


def sightings_of(
    tracks: Tracks, times_us: np.ndarray, poses: Poses, log_frames: np.ndarray
) -> tuple[Table, np.ndarray]:
    """SIGHTING rows and their tracks' names. `log_frames` has the log's frame for each of the footage's, or NO_ROW."""
    placed = poses_from_local(poses[tracks.frames], poses_of(tracks.boxes))
    velocity = _track_velocities(tracks.boxes["track"], times_us[tracks.frames] - times_us[0], placed[:, :2])
    frame = log_frames[tracks.frames]
    rows = np.argsort(frame, kind="stable")[(frame < 0).sum() :]
    boxes = tracks.boxes[rows]
    sightings = table(
        SIGHTING,
        len(rows),
        x=placed[rows, 0],
        y=placed[rows, 1],
        heading=placed[rows, 2],
        velocity_x=velocity[rows, 0],
        velocity_y=velocity[rows, 1],
        frame=frame[rows],
        **{name: boxes[name] for name in ("z", "length", "width", "height", "kind")},
    )
    return sightings, tracks.names[boxes["track"]]


def _rates(times_us: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Velocity and acceleration at each sample, from the parabola through three samples that span its window."""
    count, time = len(times_us), (times_us - times_us[0]) / US_PER_S
    step = int(np.clip(EGO_WINDOW_US // np.median(np.diff(times_us)), 1, (count - 1) // 2))
    middle = np.clip(np.arange(count), step, count - 1 - step)
    t0, t1, t2 = (time[middle + shift, None] for shift in (-step, 0, step))
    early, late = (
        (points[middle] - points[middle - step]) / (t1 - t0),
        (points[middle + step] - points[middle]) / (t2 - t1),
    )
    acceleration = 2 * (late - early) / (t2 - t0)
    return early + acceleration * (time[:, None] - (t0 + t1) / 2), acceleration


def _track_velocities(track: np.ndarray, elapsed_us: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Between each box's first and last sighting within its window. A box that is alone there stands still."""
    # One clock on which the tracks follow each other, so that no window holds two.
    clock = track.astype(np.int64) * (elapsed_us.max(initial=0) + 2 * BOX_WINDOW_US) + elapsed_us
    order = np.argsort(clock)
    first = order[np.searchsorted(clock[order], clock - BOX_WINDOW_US)]
    last = order[np.searchsorted(clock[order], clock + BOX_WINDOW_US, "right") - 1]
    return (points[last] - points[first]) * US_PER_S / np.maximum(clock[last] - clock[first], 1)[:, None]
