"""Reads OpenScene's log pickles, as NAVSIM lays them out, with nuPlan's maps."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from drivegen.datamodules.errors import InputError, reading, some_of
from drivegen.datamodules.pickles import load_pickle
from drivegen.datamodules.scene.geometry import from_local
from drivegen.datamodules.scene.log import FRAME, LIGHT, SIGHTING, Command, Kind, Log, build_log, frames_in_view
from drivegen.datamodules.scene.poses import origin_of, poses_from_local, poses_of
from drivegen.datamodules.scene.road_map import RoadMap
from drivegen.datamodules.sources.nuplan_map import map_files, read_nuplan_map
from drivegen.datamodules.sources.openscene_footage import GROUND_Z_M, PLACES, OpenSceneFootage
from drivegen.datamodules.sources.scene_filter import SceneFilter
from drivegen.datamodules.sources.source import Recording, Source
from drivegen.datamodules.tables import Table, table

type Frames = list[dict[str, Any]]

MAP_ALIASES = {"las_vegas": "us-nv-las-vegas-strip"}
KINDS = {kind.name.lower(): kind.value for kind in Kind}


def drive_of(log_name: str) -> str:
    """A nuPlan log's name without its last two fields, which say what piece of the drive it is."""
    return log_name.rsplit("_", 2)[0] if log_name.count("_") >= 3 else log_name


class OpenScene(Source):
    """See conf/source/openscene.yaml for the settings."""

    def __init__(
        self, root: str, split: str, maps: str | None = None, filter: str | None = None, subset: bool = False
    ) -> None:
        folder = Path(str(root)).expanduser().absolute()
        self._logs = folder / "navsim_logs" / str(split)
        self._blobs = folder / "sensor_blobs" / str(split)
        self._maps = Path(str(maps)).expanduser().absolute() if maps else folder / "maps"
        self._filter_path = Path(str(filter)).expanduser().absolute() if filter else None
        self._subset = subset
        self._first_tokens: frozenset[str] | None = None

    @property
    def _filter(self) -> SceneFilter:
        if self._filter_path is None:
            return SceneFilter(frame_interval=1)
        scene_filter = _load_filter(self._filter_path, self._filter_path.exists() and self._filter_path.stat().st_mtime)
        return scene_filter if self._first_tokens is None else replace(scene_filter, tokens=self._first_tokens)

    def log_names(self) -> list[str]:
        names = sorted(path.stem for path in self._logs.glob("[!.]*.pkl"))
        if not names:
            raise InputError(f"{self._logs}: no log pickles here. Check source.root and source.split.")
        map_files(self._maps)
        if (wanted := self._filter.log_names) is not None:
            if (missing := sorted(wanted.difference(names))) and not self._subset:
                raise InputError(
                    f"{self._filter_path}: {len(missing)} of its {len(wanted)} logs are missing from {self._logs} "
                    f"({some_of(missing)}). Check source.split, download them, or pass source.subset=true."
                )
            names = [name for name in names if name in wanted]
        if (most := self._filter.max_scenes) is not None:
            tokens: list[str] = []
            for count, name in enumerate(names, 1):
                tokens += recording.tokens if (recording := self.read_log(name)) else []
                if len(tokens) >= most:
                    self._first_tokens = frozenset(tokens[:most])
                    return names[:count]
        return names

    def files_of(self, log_name: str) -> Sequence[Path]:
        return [self._logs / f"{log_name}.pkl", *filter(None, [self._filter_path]), *self._maps.glob("*/*/map.gpkg")]

    # Numbers that are not finite are looked for afterwards.
    @np.errstate(all="ignore")
    def read_log(self, log_name: str) -> Recording | None:
        path, scene_filter = self._logs / f"{log_name}.pkl", self._filter
        with reading(path, "an OpenScene log", "Download it again, or move it out of the folder."):
            frames = load_pickle(path)
            if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
                raise ValueError("it is not a list of frames")
            tokens = [str(frame["token"]) for frame in frames]
            chosen = list(scene_filter.select(tokens, [len(frame.get("roadblock_ids", ())) > 0 for frame in frames]))
            if not chosen:
                return None
            city = str(frames[chosen[0]]["map_location"])
            city, (log, damaged) = MAP_ALIASES.get(city, city), _log(frames, chosen)
            footage = OpenSceneFootage(
                times_us=log.frames["time_us"],
                poses=poses_of(log.frames),
                scene_frames=np.array(chosen),
                is_utc=True,
                place=PLACES.get(city),
                ground_z=GROUND_Z_M,
                frames=frames,
                log=log,
                blobs=self._blobs,
            )
            return Recording(drive_of(log_name), city, log, [tokens[frame] for frame in chosen], footage, damaged)

    def read_map(self, map_name: str) -> RoadMap:
        return read_nuplan_map(self._maps, map_name)

    def check_scenes(self, tokens: Sequence[str]) -> list[str]:
        if not tokens:
            raise InputError(
                f"{self._filter_path}: matches no scene in {self._logs}. Check source.split and source.filter."
                if self._filter_path
                else f"{self._logs}: no frame has a route, 3 frames before it and 10 after. Pass a source.filter."
            )
        notes, wanted = [], self._filter
        if absent := [name for name in sorted(wanted.log_names or ()) if not (self._logs / f"{name}.pkl").exists()]:
            notes.append(f"{len(absent)} of the filter's logs were missing ({some_of(absent)})")
        if unmatched := sorted((wanted.tokens or frozenset()).difference(tokens)):
            listed = len(wanted.tokens or ())
            note = f"{len(unmatched)} of the filter's {listed} tokens match no scene ({some_of(unmatched)})"
            # If the filter names its logs and all are here, the devkit leaves out the same tokens.
            if wanted.log_names is None and not self._subset:
                raise InputError(f"{self._filter_path}: {note}. Download their logs, or pass source.subset=true.")
            notes.append(note)
        return notes


@functools.lru_cache(maxsize=1)
def _load_filter(path: Path, _modified: float) -> SceneFilter:
    """navtrain's filter has 103,000 lines, so a worker reads it once."""
    return SceneFilter.load(path)


def _log(frames: Frames, chosen: list[int]) -> tuple[Log, list[str]]:
    ego = _ego_frames(frames)
    ego["has_traffic"] = frames_in_view(len(frames), chosen) & [bool(frame.get("anns")) for frame in frames]
    # One faulty box costs the scenes that could meet it, and not the whole split.
    faults = {
        frame: fault for frame in np.flatnonzero(ego["has_traffic"]) if (fault := _fault_in(frames[frame]["anns"]))
    }
    ego["has_traffic"][list(faults)] = False
    seen = np.flatnonzero(ego["has_traffic"])
    sightings, names = _sightings([frames[frame]["anns"] for frame in seen], seen, ego)
    lights = [(int(lane), frame, is_red) for frame in seen for lane, is_red in frames[frame]["traffic_lights"]]
    lane_id, frame_of_light, is_red = np.array(lights, np.int64).reshape(-1, 3).T
    log = build_log(
        ego,
        sightings,
        names,
        table(LIGHT, len(lights), lane_id=lane_id, frame=frame_of_light, is_red=is_red),
        {frame: [int(roadblock) for roadblock in frames[frame].get("roadblock_ids", ())] for frame in chosen},
    )
    return log, [f"frame {frame}: {fault}" for frame, fault in faults.items()]


def _fault_in(boxes: dict[str, Any]) -> str | None:
    tracks = list(boxes["track_tokens"])
    if len(set(tracks)) < len(tracks):
        return f"track {Counter(tracks).most_common(1)[0][0]} is there twice"
    values = np.hstack([np.reshape(boxes["gt_boxes"], (-1, 7)), np.reshape(boxes["gt_velocity_3d"], (-1, 3))[:, :2]])
    if not (is_finite := np.isfinite(values)).all():
        return f"track {tracks[is_finite.all(axis=1).argmin()]} has a value that is not a number"
    return None


def _ego_frames(frames: Frames) -> Table:
    def column(name: str) -> np.ndarray:
        return np.array([frame[name] for frame in frames], np.float64)

    rotation, position, motion = (
        column("ego2global_rotation"),
        column("ego2global_translation"),
        column("ego_dynamic_state"),
    )
    w, x, y, z = (rotation / np.linalg.norm(rotation, axis=1, keepdims=True)).T
    command = column("driving_command")
    return table(
        FRAME,
        len(frames),
        time_us=[frame["timestamp"] for frame in frames],
        x=position[:, 0],
        y=position[:, 1],
        # pyquaternion's yaw, which NAVSIM uses: the usual formula adds xy, and differs on a slope.
        heading=np.arctan2(2 * (w * z - x * y), 1 - 2 * (y * y + z * z)),
        has_pose=True,
        velocity=motion[:, :2],
        acceleration=motion[:, 2:],
        command=np.where(command.any(axis=1), command.argmax(axis=1), Command.UNKNOWN),
    )


def _sightings(annotations: Frames, frame_numbers: np.ndarray, ego: Table) -> tuple[Table, np.ndarray]:
    def column(name: str, width: int) -> np.ndarray:
        return np.concatenate([np.zeros((0, width)), *(np.reshape(each[name], (-1, width)) for each in annotations)])

    frame = np.repeat(frame_numbers, [len(each["gt_names"]) for each in annotations])
    x, y, z, length, width, height, heading = column("gt_boxes", 7).T
    origin = poses_of(ego)[frame]
    placed = poses_from_local(origin, np.stack([x, y, heading], axis=-1))
    velocity_x, velocity_y = from_local(origin_of(origin * [0, 0, 1]), *column("gt_velocity_3d", 3).T[:2])
    kinds = [name for each in annotations for name in np.asarray(each["gt_names"]).tolist()]
    if unknown := sorted(set(kinds) - set(KINDS)):
        raise ValueError(f"it has boxes of an unknown kind, {some_of(unknown)}")
    sightings = table(
        SIGHTING,
        len(frame),
        x=placed[:, 0],
        y=placed[:, 1],
        heading=placed[:, 2],
        z=z,
        length=length,
        width=width,
        height=height,
        velocity_x=velocity_x,
        velocity_y=velocity_y,
        frame=frame,
        kind=[KINDS[name] for name in kinds],
    )
    return sightings, np.array([name for each in annotations for name in each["track_tokens"]], np.bytes_)
