"""The town's sensors on a simulated car, which goes its own way among traffic that may differ from the log's."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from drivegen.datamodules.clips.cutting import clip_arrays, fitted
from drivegen.datamodules.clips.settings import LidarSettings, ViewSettings, clip_settings_of
from drivegen.datamodules.clips.transfuser_inputs import MAX_POINTS_PER_PIXEL, lidar_histogram
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.log import TICKS_PER_FRAME, Scene
from drivegen.datamodules.scene.planner import Clip
from drivegen.datamodules.scene.poses import poses_of, poses_to_local
from drivegen.datamodules.sources.footage import BOX, Footage
from drivegen.datamodules.sources.town.source import town_of
from drivegen.datamodules.tables import Table, table


@dataclass(kw_only=True)
class _Layout(Footage):
    logged: Footage
    simulated: dict[int, Table] = field(default_factory=dict)

    def boxes(self, frame: int) -> Table | None:
        return self.simulated[frame] if frame in self.simulated else self.logged.boxes(frame)


class Ride:
    """One scene's. Tell it each tick with `arrive`; it renders only what is then asked for."""

    def __init__(self, dataset: Dataset, scene: Scene) -> None:
        if (town := town_of(dataset)) is None:
            raise InputError(
                f"{dataset.folder}: is not the built-in town, whose sensors alone can follow a simulated car. "
                "Use a planner without sensors, or the town."
            )
        recording = town.read_log(dataset.manifest.logs[dataset.places["log"][dataset.numbers_of([scene.token])[0]]])
        logged = recording.footage
        assert logged is not None
        self._dataset, self._first, self._clip = dataset, scene.frame * TICKS_PER_FRAME, clip_settings_of(dataset)
        self._layout = _Layout(times_us=logged.times_us, poses=None, scene_frames=logged.scene_frames, logged=logged)
        footage: Any = town.filmed(recording, scene.road)
        # The sun stands still, and the scenery stays where the logged drive put it.
        sun = footage.suns()[recording.tokens.index(scene.token)]
        self._footage = replace(
            footage, layout=self._layout, poses=footage.poses.copy(), sun=sun, scenery_along=footage.poses
        )
        size, self._frame = (self._clip.width, self._clip.height), self._first
        self._picture = lru_cache(self._clip.frames)(
            lambda frame: fitted(self._footage.image(self._clip.camera, frame, size), *size)
        )

    def arrive(self, tick: int, now: Scene) -> None:
        self._frame, pose, others = self._first + tick, poses_of(now.ego), now.sightings
        x, y, heading = poses_to_local(pose, poses_of(others)).T
        columns = {name: others[name] for name in ("z", "length", "width", "height", "kind")}
        # The town names its tracks by their numbers, which choose their colours.
        tracks = now.log.tracks[others["track"]].astype(int)
        self._layout.simulated[self._frame] = table(
            BOX, len(others), x=x, y=y, heading=heading, track=tracks, **columns
        )
        self._footage.poses[self._frame] = pose

    def clip(self) -> Clip:
        frames = np.maximum(np.arange(self._frame - self._clip.frames + 1, self._frame + 1), -1)
        pictures = [self._picture(frame) if frame >= 0 else None for frame in frames.tolist()]
        blank = np.zeros((self._clip.height, self._clip.width, 3), np.uint8)
        video = np.stack([image.pixels if image else blank for image in pictures]).transpose(0, 3, 1, 2)
        return Clip(video, **clip_arrays(self._footage, frames, pictures))  # type: ignore[arg-type]

    def view(self) -> np.ndarray:
        view = ViewSettings(**self._settings("view"))
        return self._footage.view(self._frame, view.width, view.height, view.field_of_view_deg).transpose(2, 0, 1)

    def lidar(self) -> np.ndarray:
        counts = lidar_histogram(self._footage.lidar(self._frame), LidarSettings(**self._settings("lidar")))
        return counts[None] / np.float32(MAX_POINTS_PER_PIXEL)

    def _settings(self, sensor: str) -> dict[str, Any]:
        if not (settings := self._dataset.manifest.config.get(sensor)):
            raise InputError(
                f"{self._dataset.folder}: was made with {sensor}=null, which the planner reads. Prepare it with one."
            )
        return settings
