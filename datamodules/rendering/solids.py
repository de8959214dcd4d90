"""The boxes that a picture is built of: road users, traffic lights, and made-up scenery along the road."""

import numpy as np
import shapely

from drivegen.datamodules.rendering.casting import SOLID, Label, Surface
from drivegen.datamodules.rendering.outlines import MapIndex, box_corners, segment_ends
from drivegen.datamodules.scene.log import Kind
from drivegen.datamodules.scene.map_building import centerline_of
from drivegen.datamodules.scene.poses import Poses, poses_from_local, poses_of, poses_to_local
from drivegen.datamodules.scene.road_map import Area, Mark
from drivegen.datamodules.sources.footage import BOX, Lamp
from drivegen.datamodules.tables import Table, joined, row_type, table

SCENERY_RADIUS_M = 110.0
LAMP_HEIGHT_M = 6.5
TRUCK_FROM_M = 2.2
SIGNAL_BOTTOM_M, SIGNAL_TOP_M = 4.2, 6.2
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
WALL_COLORS = np.array([(0.6, 0.52, 0.4), (0.42, 0.17, 0.11), (0.55, 0.55, 0.55), (0.7, 0.66, 0.55), (0.3, 0.36, 0.43)])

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


def signal_poses(index: MapIndex, lane_ids: np.ndarray) -> tuple[Poses, np.ndarray]:
    """A signal for each lane that enters a junction, at the far side, and which of them each of `lane_ids` obeys."""
    areas, obeys = index.road.areas, np.full(len(lane_ids), -1)
    places: dict[tuple, list[tuple]] = {}
    rows = np.flatnonzero((areas["kind"] == Area.LANE_CONNECTOR) & np.isin(areas["id"], lane_ids))
    for row in rows.tolist():
        if len(line := centerline_of(index.road, row)) > 1:
            # Connectors that start together share a signal, which follows the straightest of them.
            chord, first = line[-1] - line[0], (line[1] - line[0]) / np.linalg.norm(line[1] - line[0])
            places.setdefault(tuple(np.round(line[0], 0)), []).append(
                (-(chord @ first) / np.linalg.norm(chord), row, line[0], chord)
            )
    poses = []
    for number, connectors in enumerate(places.values()):
        _, row, start, chord = min(connectors, key=lambda connector: connector[:2])
        poses.append([*(start + chord * 0.8), np.arctan2(chord[1], chord[0])])
        obeys[lane_ids == areas["id"][row]] = number
    return np.reshape(poses, (-1, 3)), obeys


def signals(poses: Poses, surfaces: np.ndarray) -> Table:
    """Heads far larger than real ones, so that they show in 128 pixels, each hung from a beam."""
    heads = solids(poses, 0.4, 1.3, SIGNAL_BOTTOM_M, SIGNAL_TOP_M, DARK, surfaces, Label.TRAFFIC_LIGHT)
    beams = poses_from_local(poses, np.array([0, -2.5, 0]))
    return joined(
        [heads, solids(beams, 0.15, 7.0, SIGNAL_TOP_M, SIGNAL_TOP_M + 0.2, GREY, Surface.PLAIN, Label.POLE)], SOLID
    )


def lit_lamps(signals: Table, ego: Poses) -> Table:
    """As `Footage.lamps` gives them: a thin plate on the upper or the lower half of each head."""
    heads = signals[np.isin(signals["surface"], [Surface.RED_LIGHT, Surface.GREEN_LIGHT])]
    x, y, heading = poses_to_local(ego, poses_of(heads)).T
    is_red, height = heads["surface"] == Surface.RED_LIGHT, (SIGNAL_TOP_M - SIGNAL_BOTTOM_M) / 2
    z, kind = SIGNAL_BOTTOM_M + height * (is_red + 0.5), np.where(is_red, Lamp.RED, Lamp.GREEN)
    sizes: dict = {"length": 0.01, "width": heads["width"], "height": height}
    lamps = table(BOX, len(heads), x=x, y=y, z=z, heading=heading, kind=kind, **sizes)
    return lamps[(x > 0) & (x * np.cos(heading) + y * np.sin(heading) > 0)]


def scenery(index: MapIndex, path: np.ndarray, random: np.random.Generator) -> Table:
    """Buildings, trees and lamps along the road's edges near `path`, in the map's frame."""
    near = index.segment_tree.query(shapely.multipoints(path[::10]), "dwithin", SCENERY_RADIUS_M)
    segments = index.road.segments[np.sort(near)]
    edges = segments[segments["kind"] == Mark.ROAD_EDGE]
    ends = segment_ends(edges)
    steps = ends[:, 1] - ends[:, 0]
    poses, lengths = np.column_stack([ends[:, 0], np.arctan2(steps[:, 1], steps[:, 0])]), np.linalg.norm(steps, axis=1)

    def beside(
        spacing: float,
        setback: tuple[float, float],
        length: tuple[float, float],
        width: tuple[float, float],
        room: float,
    ) -> Table:
        """Candidates on both sides of the edge, less those within `room` of any line on the road."""
        chosen = np.repeat(poses[(edges["distance"] + random.uniform(0, spacing)) % spacing < lengths], 2, axis=0)
        chosen[::2, 2] += np.pi
        least, most = zip(length, width, setback, strict=True)
        along, across, back = random.uniform(least, most, (len(chosen), 3)).T
        middles = poses_from_local(chosen, (across / 2 + back)[:, None] * [0, 1, 0])
        rows = solids(middles, along, across, 0, 0, DARK, 0, 0)
        blocked, _ = index.segment_tree.query(shapely.polygons(box_corners(rows)), "dwithin", room)
        return np.delete(rows, blocked)

    def built(
        rows: Table,
        length: object,
        width: object,
        bottom: object,
        top: object,
        colors: object,
        surface: Surface,
        label: Label,
    ) -> Table:
        return solids(poses_of(rows), length, width, bottom, top, colors, surface, label)

    houses = beside(15, (6, 10), (8, 14), (7, 11), room=4)
    houses = houses[random.random(len(houses)) < random.uniform(0.5, 0.95)]
    walls = WALL_COLORS[random.integers(len(WALL_COLORS), size=len(houses))] * random.uniform(
        0.7, 1.2, (len(houses), 1)
    )
    storeys = random.integers(1, random.integers(3, 7), len(houses))
    trees = beside(23, (3.6, 5), (0.4, 0.5), (0.4, 0.5), room=3.2)
    crowns, leaves = (
        random.uniform(2.2, 3.6, len(trees)),
        random.uniform((0.03, 0.12, 0.02), (0.1, 0.22, 0.05), (len(trees), 3)),
    )
    lamps = beside(32, (2.7, 2.7), (0.2, 0.2), (0.2, 0.2), room=2.4)
    parts = [
        built(
            houses,
            houses["length"],
            houses["width"],
            0,
            storeys * 3 + random.uniform(0.6, 1.2, len(houses)),
            walls,
            Surface.BUILDING,
            Label.BUILDING,
        ),
        built(trees, 0.4, 0.4, 0, 2.6, BARK, Surface.PLAIN, Label.TREE),
        built(trees, crowns, crowns, 2.6, 2.6 + crowns * 0.7, leaves, Surface.FOLIAGE, Label.TREE),
        built(trees, crowns * 0.6, crowns * 0.6, 2.6, 2.6 + crowns * 1.1, leaves, Surface.FOLIAGE, Label.TREE),
        built(lamps, 0.18, 0.18, 0, LAMP_HEIGHT_M, GREY, Surface.PLAIN, Label.POLE),
        built(lamps, 0.6, 1.0, LAMP_HEIGHT_M, LAMP_HEIGHT_M + 0.3, (0.6, 0.6, 0.55), Surface.LAMP, Label.POLE),
    ]
    return joined(parts, SOLID)
