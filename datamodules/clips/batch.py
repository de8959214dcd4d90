"""A batch of scenes as the loaders give it. B scenes, T frames of a clip; pictures are RGB bytes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from jaxtyping import Bool, Float, Int, UInt8

from drivegen.datamodules.scene.planner import Clip, EgoHistory

if TYPE_CHECKING:
    from torch import Tensor


class Future(NamedTuple):
    """The logged drive: 5 s at 2 Hz in the ego frame."""

    poses: Float[Tensor, "B 10 3"]
    valid: Bool[Tensor, "B 10"]


class Layout(NamedTuple):
    """Nearest first, padded with zeros."""

    boxes: Float[Tensor, "B T 256 7"]  # x, y, z, length, width, height, heading in each frame's own ego frame
    box_kinds: UInt8[Tensor, "B T 256"]
    box_tracks: Int[Tensor, "B T 256"]
    box_valid: Bool[Tensor, "B T 256"]
    annotated: Bool[Tensor, "B T"]  # False where a frame's boxes are unknown, as against there being none
    lamps: Float[Tensor, "B T 4 7"]  # lit traffic lights, as boxes
    lamp_kinds: UInt8[Tensor, "B T 4"]  # a Lamp
    road: Float[Tensor, "B 4096 4"]  # each segment's two ends, in the scene's ego frame
    road_kinds: UInt8[Tensor, "B 4096"]
    road_valid: Bool[Tensor, "B 4096"]
    ground_z: Float[Tensor, " B"]


class Conditions(NamedTuple):
    """Unknown numbers are NaN."""

    local_hour: Float[Tensor, " B"]
    sun_azimuth: Float[Tensor, " B"]  # clockwise from north
    sun_elevation: Float[Tensor, " B"]
    sun_bearing: Float[Tensor, " B"]  # the azimuth as a heading in the ego frame
    weather: Int[Tensor, " B"]  # a Weather


class Targets(NamedTuple):
    """TransFuser's auxiliary targets."""

    agents: Float[Tensor, "B 30 5"]  # x, y, heading, length, width of the nearest vehicles in LiDAR range
    agents_valid: Bool[Tensor, "B 30"]
    bev: UInt8[Tensor, "B ahead across"]  # 7 classes; half the LiDAR histogram's rows, from the rear axle on


class Batch(NamedTuple):
    """`ego` and `future` are always there. Any other field is None unless it was asked for by name."""

    tokens: list[str]
    ego: EgoHistory[Tensor]
    future: Future
    clip: Clip | None = None
    rig: Clip | None = None  # the clip's times, poses and camera: its `video` is None
    classes: UInt8[Tensor, "B T height width"] | None = None
    layout: Layout | None = None
    sketches: UInt8[Tensor, "B 2 T 3 height width"] | None = None  # of the road and the boxes, drawn from the layout
    conditions: Conditions | None = None
    view: UInt8[Tensor, "B 3 height width"] | None = None  # the stitched cameras
    lidar: Float[Tensor, "B 1 ahead across"] | None = None  # the histogram, from 0 to 1
    targets: Targets | None = None
    cached: Tensor | None = None  # see caching.py
