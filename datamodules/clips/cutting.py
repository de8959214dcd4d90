"""Cuts a log's footage into one sample a scene. docs/formats.md lists a sample's files."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache

import cv2
import numpy as np

from drivegen.datamodules.clips.arrays import npz_bytes
from drivegen.datamodules.clips.settings import MAX_BOXES, MAX_LAMPS, MAX_SEGMENTS, SampleSettings
from drivegen.datamodules.clips.transfuser_inputs import agent_targets, bev_target, lidar_histogram
from drivegen.datamodules.images import jpeg_bytes, png_bytes
from drivegen.datamodules.rendering.outlines import index_of, segment_ends
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.geometry import wrap_angle
from drivegen.datamodules.scene.log import Scene
from drivegen.datamodules.scene.planner import ego_history, logged_future
from drivegen.datamodules.scene.poses import points_to_local, poses_of, poses_to_local
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.scene.sun import Sun, local_time
from drivegen.datamodules.sources.footage import BOX, Footage, Image
from drivegen.datamodules.tables import Table

type Arrays = dict[str, np.ndarray]

SLOT_US = 100_000
ROAD_RADIUS_M = 100.0
BOX_COLUMNS = ("x", "y", "z", "length", "width", "height", "heading")
_UNCALIBRATED = Camera(np.zeros(4), np.zeros((3, 3)), np.zeros(3))


def cut_samples(scenes: Sequence[Scene], footage: Footage, settings: SampleSettings) -> Iterator[dict[str, bytes]]:
    """Each scene's files, by their endings."""
    size = settings.clip.width, settings.clip.height
    # Neighbouring scenes share frames.
    picture = lru_cache(2 * settings.clip.frames)(
        lambda frame: fitted(footage.image(settings.clip.camera, frame, size), *size)
    )
    boxes_in, lamps_in = map(lru_cache(2 * settings.clip.frames), (footage.boxes, footage.lamps))
    for scene, now, sun in zip(scenes, footage.scene_frames.tolist(), footage.suns(), strict=True):
        frames = clip_frames(footage.times_us, now, settings.clip.frames).tolist()
        pictures = [None if frame == NO_ROW else picture(frame) for frame in frames]
        boxes = [None if frame == NO_ROW else boxes_in(frame) for frame in frames]
        future, future_valid = logged_future(scene)
        files = {
            "json": json.dumps(_about(scene, footage, now, sun)).encode(),
            "ego.npz": npz_bytes(ego_history(scene)._asdict() | {"future": future, "future_valid": future_valid}),
            "clip.npz": npz_bytes(clip_arrays(footage, np.array(frames), pictures)),
            **_video(pictures, settings.clip.quality),
            **_transfuser_files(scene, footage, now, boxes[-1], settings),
        }
        if scene.road is not None or any(each is not None for each in boxes):
            lamps = [None if frame == NO_ROW else lamps_in(frame) for frame in frames]
            files["layout.npz"] = npz_bytes(_layout(boxes, lamps, scene, footage.ground_z))
        yield files


def clip_frames(times_us: np.ndarray, now: int, count: int) -> np.ndarray:
    """For each 0.1 s slot up to the frame `now`, the frame nearest to it, or NO_ROW. No frame fills two slots."""
    first = np.searchsorted(times_us, times_us[now] - count * SLOT_US)
    ago = (times_us[now] - times_us[first : now + 1]) / SLOT_US
    slots = count - 1 - np.floor(ago + 0.5).astype(int)
    frames = np.full(count, NO_ROW)
    for row in np.argsort(-np.abs(ago - np.round(ago)), kind="stable"):
        if slots[row] >= 0:
            frames[slots[row]] = first + row
    return frames


def unknown_layout(frames: int) -> Arrays:
    return _layout([None] * frames, [None] * frames, None, 0)


def _layout(boxes: list[Table | None], lamps: list[Table | None], scene: Scene | None, ground_z: float) -> Arrays:
    lit = _nearest(lamps, MAX_LAMPS)
    lights = {"lamps": _geometry(lit), "lamp_kinds": lit["kind"]}
    return _boxes(boxes) | lights | _road(scene) | {"ground_z": np.array(ground_z, np.float32)}


def fitted(image: Image | None, width: int, height: int) -> Image | None:
    """The whole picture, squeezed to the clip's size so that none of its field of view is lost."""
    if image is None:
        return None
    rows, columns = image.pixels.shape[:2]
    return Image(
        cv2.resize(image.pixels, (width, height), interpolation=cv2.INTER_AREA),
        image.camera and image.camera.resized(width / columns, height / rows),
        None
        if image.classes is None
        else cv2.resize(image.classes, (width, height), interpolation=cv2.INTER_NEAREST_EXACT),
    )


def _about(scene: Scene, footage: Footage, now: int, sun: Sun | None) -> dict[str, object]:
    place = footage.place
    clock = local_time(place, footage.times_us[now] / 1e6) if place and footage.is_utc else None
    has_bearing = sun and place and place.east is not None and footage.poses is not None
    return {
        "token": scene.token,
        "origin": footage.origin,
        "weather": footage.weather.name.lower(),
        "latitude": place and place.latitude,
        "longitude": place and place.longitude,
        **clock_fields(clock),
        "sun_azimuth": sun and sun.azimuth,
        "sun_elevation": sun and sun.elevation,
        "sun_bearing": wrap_angle(sun.heading(place.east) - footage.poses[now, 2]) if has_bearing else None,  # type: ignore[union-attr, index, arg-type]
    }


def clock_fields(clock: datetime | None) -> dict[str, object]:
    return {
        "local_time": clock and clock.isoformat(timespec="seconds"),
        "local_hour": clock and clock.hour + clock.minute / 60 + clock.second / 3600,
    }


def clip_arrays(footage: Footage, frames: np.ndarray, pictures: list[Image | None]) -> Arrays:
    """All of a Clip but its video."""
    return _timing(footage, frames) | _calibration(pictures)


def _timing(footage: Footage, frames: np.ndarray) -> Arrays:
    exists, now = frames != NO_ROW, frames[-1]
    pose_valid, poses = np.zeros(len(frames), bool), np.zeros((len(frames), 3), np.float32)
    if footage.poses is not None:
        local = poses_to_local(footage.poses[now], footage.poses[frames])
        pose_valid = exists & np.isfinite(local).all(axis=1)
        poses[pose_valid] = local[pose_valid]
    times = (
        np.where(exists, footage.times_us[frames] - footage.times_us[now], np.arange(1 - len(frames), 1) * SLOT_US)
        / 1e6
    )
    return {"times": times.astype(np.float32), "poses": poses, "pose_valid": pose_valid}


def _calibration(pictures: list[Image | None]) -> Arrays:
    camera = next((image.camera for image in reversed(pictures) if image), None)
    fields = {name: np.asarray(value, np.float32) for name, value in (camera or _UNCALIBRATED)._asdict().items()}
    return fields | {
        "valid": np.array([image is not None for image in pictures]),
        "calibrated": np.array(camera is not None),
    }


def _video(pictures: list[Image | None], quality: int) -> dict[str, bytes]:
    """The frames one below the other in a single picture, which decodes faster than as many files."""
    some = next((image for image in pictures if image), None)
    if some is None:
        return {}
    frames = [image.pixels if image else np.zeros_like(some.pixels) for image in pictures]
    files = {"video.jpg": jpeg_bytes(np.concatenate(frames), quality)}
    if some.classes is not None:
        masks = [
            np.zeros_like(some.classes) if image is None or image.classes is None else image.classes
            for image in pictures
        ]
        files["classes.png"] = png_bytes(np.concatenate(masks))
    return files


def _nearest(frames: list[Table | None], columns: int) -> Table:
    nearest = np.zeros((len(frames), columns), BOX)
    for row, boxes in enumerate(frames):
        if boxes is not None:
            nearest[row, : len(boxes)] = boxes[np.argsort(np.hypot(boxes["x"], boxes["y"]), kind="stable")[:columns]]
    return nearest


def _geometry(boxes: Table) -> np.ndarray:
    return np.stack([boxes[name] for name in BOX_COLUMNS], axis=-1).astype(np.float32)


def _boxes(frames: list[Table | None]) -> Arrays:
    """As many columns as the fullest frame needs; the loader pads the rest."""
    counts = np.array([0 if boxes is None else min(len(boxes), MAX_BOXES) for boxes in frames])
    nearest = _nearest(frames, counts.max())
    return {
        "boxes": _geometry(nearest),
        "box_kinds": nearest["kind"],
        "box_tracks": nearest["track"],
        "box_valid": np.arange(counts.max()) < counts[:, None],
        "annotated": np.array([boxes is not None for boxes in frames]),
    }


def _road(scene: Scene | None) -> Arrays:
    ends, kinds = np.zeros((0, 2, 2)), np.zeros(0, np.uint8)
    if scene is not None and scene.road is not None:
        segments = index_of(scene.road).segments_near(scene.ego.x, scene.ego.y, ROAD_RADIUS_M)
        ends = points_to_local(poses_of(scene.ego), segment_ends(segments))
        distances = np.linalg.norm(ends.mean(axis=1), axis=-1)
        nearest = np.argsort(distances, kind="stable")[: min(MAX_SEGMENTS, (distances <= ROAD_RADIUS_M).sum())]
        ends, kinds = ends[nearest], segments["kind"][nearest]
    return {"road": ends.reshape(-1, 4).astype(np.float32), "road_kinds": kinds, "road_valid": np.ones(len(ends), bool)}


def _transfuser_files(
    scene: Scene, footage: Footage, now: int, boxes: np.ndarray | None, settings: SampleSettings
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    view, lidar = settings.view, settings.lidar
    if view and (pixels := footage.view(now, view.width, view.height, view.field_of_view_deg)) is not None:
        files |= (
            {"view.png": png_bytes(pixels)}
            if view.lossless
            else {"view.jpg": jpeg_bytes(pixels, settings.clip.quality)}
        )
    if lidar and (points := footage.lidar(now)) is not None:
        files["lidar.png"] = png_bytes(lidar_histogram(points, lidar))
    if lidar and scene.road is not None and boxes is not None:
        files["agents.npz"] = npz_bytes(agent_targets(boxes, lidar))
        files["bev.png"] = png_bytes(bev_target(index_of(scene.road), poses_of(scene.ego), boxes, lidar))
    return files
