"""The boxes that a picture is built of, and those of road users."""

import numpy as np

from drivegen.datamodules.rendering.casting import SOLID, Label, Surface
from drivegen.datamodules.scene.log import Kind
from drivegen.datamodules.scene.poses import Poses, poses_from_local, poses_of
from drivegen.datamodules.tables import Table, row_type, table

TRUCK_FROM_M = 2.2
GREY, DARK, BARK, SKIN, ORANGE = (
    (0.2, 0.2, 0.21),
    (0.02, 0.02, 0.02),
    (0.1, 0.06, 0.03),
    (0.55, 0.33, 0.22),
    (0.95, 0.22, 0.02),
)
CAR_COLORS = np.array([
    (0.75, 0.75, 0.75), (0.35, 0.37, 0.4), (0.03, 0.03, 0.035), (0.5, 0.03, 0.03), (0.03, 0.1, 0.45),
    (0.04, 0.22, 0.1), (0.75, 0.55, 0.04), (0.12, 0.35, 0.55), (0.45, 0.2, 0.06), (0.85, 0.85, 0.8),
])  # fmt: skip

_CAR, _TRUCK, _PERSON, _CONE, _THING = range(5)
_FIGURES = {
    Kind.VEHICLE: _CAR,
    Kind.EGO: _CAR,
    Kind.PEDESTRIAN: _PERSON,
    Kind.BICYCLE: _PERSON,
    Kind.TRAFFIC_CONE: _CONE,
}
_FIGURE_OF_KIND = np.array([_FIGURES.get(kind, _THING) for kind in Kind])
# A part's sizes are shares of its box's. Its colour is its own, plus some of its track's paint.
_SHARES = {"length": "length", "width": "width", "bottom": "height", "top": "height"}
_PARTS = np.array(
    [
        (_CAR, 1, 1, 0, 0.6, 0, 0, 1, Surface.CAR_BODY, Label.VEHICLE),
        (_CAR, 0.58, 0.88, 0.6, 1, -0.05, 0, 1, Surface.CAR_CABIN, Label.VEHICLE),
        (_TRUCK, 1, 1, 0, 0.42, 0, 0, 1, Surface.CAR_BODY, Label.VEHICLE),
        (_TRUCK, 0.9, 1, 0.42, 1, -0.05, 0, 1, Surface.CAR_CABIN, Label.VEHICLE),
        (_PERSON, 0.6, 0.7, 0, 0.48, 0, (0.02, 0.03, 0.08), 0.1, Surface.PLAIN, Label.PEDESTRIAN),
        (_PERSON, 0.8, 1, 0.48, 0.85, 0, 0, 1, Surface.PLAIN, Label.PEDESTRIAN),
        (_PERSON, 0.4, 0.4, 0.85, 1, 0, SKIN, 0, Surface.PLAIN, Label.PEDESTRIAN),
        (_CONE, 1, 1, 0, 0.5, 0, ORANGE, 0, Surface.PLAIN, Label.OBJECT),
        (_CONE, 0.55, 0.55, 0.5, 1, 0, (0.9, 0.6, 0.45), 0, Surface.PLAIN, Label.OBJECT),
        (_THING, 1, 1, 0, 1, 0, ORANGE, 0, Surface.PLAIN, Label.OBJECT),
    ],
    row_type(
        figure="u1", **dict.fromkeys([*_SHARES, "ahead"], "f8"), color=("f4", 3), paint="f4", surface="u1", label="u1"
    ),
)


def solids(
    poses: Poses,
    length: object,
    width: object,
    bottom: object,
    top: object,
    colors: object,
    surface: object,
    label: object,
) -> Table:
    """Each value is one for all, or one a pose."""
    red, green, blue = np.asarray(colors).T
    columns: dict = {"length": length, "width": width, "bottom": bottom, "top": top, "surface": surface, "label": label}
    return table(
        SOLID, len(poses), x=poses[:, 0], y=poses[:, 1], heading=poses[:, 2], red=red, green=green, blue=blue, **columns
    )


def road_users(boxes: Table, ego: Poses, palette: np.ndarray) -> Table:
    """In the map's frame, standing on level ground. `palette` has colours, which tracks take in turn."""
    figures = _FIGURE_OF_KIND[boxes["kind"]]
    figures[(figures == _CAR) & (boxes["height"] > TRUCK_FROM_M)] = _TRUCK
    rows, columns = np.nonzero(figures[:, None] == _PARTS["figure"])
    whole, parts = boxes.take(rows), _PARTS.take(columns)
    poses = poses_from_local(
        ego, poses_from_local(poses_of(whole), (parts["ahead"] * whole["length"])[:, None] * [1, 0, 0])
    )
    sizes = [parts[share] * whole[size] for share, size in _SHARES.items()]
    colors = parts["color"] + parts["paint"][:, None] * palette[whole["track"] % len(palette)]
    return solids(poses, *sizes, colors, parts["surface"], parts["label"])  # type: ignore[call-arg]
