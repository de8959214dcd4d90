"""Made-up buildings, trees and lamps along the road."""

import numpy as np
import shapely

from drivegen.datamodules.rendering.casting import SOLID, Label, Surface
from drivegen.datamodules.rendering.outlines import MapIndex, box_corners, segment_ends
from drivegen.datamodules.rendering.shading import STOREY_M
from drivegen.datamodules.rendering.solids import BARK, DARK, GREY, solids
from drivegen.datamodules.scene.poses import poses_from_local, poses_of
from drivegen.datamodules.scene.road_map import Mark
from drivegen.datamodules.tables import Table, joined

SCENERY_RADIUS_M = 110.0
LAMP_HEIGHT_M = 6.5
WALL_COLORS = np.array([(0.6, 0.52, 0.4), (0.42, 0.17, 0.11), (0.55, 0.55, 0.55), (0.7, 0.66, 0.55), (0.3, 0.36, 0.43)])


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
            storeys * STOREY_M + random.uniform(0.6, 1.2, len(houses)),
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
