"""Finds and outlines what is near the car, for whatever draws it."""

from functools import cached_property

import numpy as np
import shapely

from drivegen.datamodules.scene.geometry import from_local
from drivegen.datamodules.scene.map_building import centerline_of, kept_for_each_map, polygon_of
from drivegen.datamodules.scene.poses import origin_of, poses_of
from drivegen.datamodules.scene.road_map import Area, RoadMap
from drivegen.datamodules.sources.footage import BOX
from drivegen.datamodules.tables import Table, table

# Front left, rear left, rear right, front right.
_ALONG, _ACROSS = np.array([[0.5, -0.5, -0.5, 0.5], [0.5, 0.5, -0.5, -0.5]])


def box_corners(boxes: Table) -> np.ndarray:
    """[boxes, 4, 2], of rows with x, y, heading, length and width."""
    origins = origin_of(poses_of(boxes)[:, None])
    return np.stack(from_local(origins, boxes["length"][:, None] * _ALONG, boxes["width"][:, None] * _ACROSS), axis=-1)


def cuboid_corners(boxes: np.ndarray) -> np.ndarray:
    """[boxes, 8, 3], the lower four first, of a Layout's boxes [boxes, 7]."""
    x, y, z, length, width, height, heading = boxes.T
    ring = box_corners(table(BOX, len(x), x=x, y=y, heading=heading, length=length, width=width))
    return np.dstack([np.tile(ring, (1, 2, 1)), z[:, None] + height[:, None] * np.repeat([-0.5, 0.5], 4)])


def segment_ends(segments: Table) -> np.ndarray:
    """[segments, 2, 2]"""
    return np.stack([segments[name] for name in ("x", "y", "end_x", "end_y")], axis=-1).reshape(-1, 2, 2)


class MapIndex:
    """Spatial look-ups in a map, whose cost does not grow with the map."""

    def __init__(self, road: RoadMap) -> None:
        self.road = road

    @cached_property
    def polygons(self) -> np.ndarray:
        return np.array([polygon_of(self.road, area) for area in range(len(self.road.areas))])

    @cached_property
    def segment_tree(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.linestrings(segment_ends(self.road.segments)))

    @cached_property
    def _area_tree(self) -> shapely.STRtree:
        shapes = self.polygons.copy()
        # nuPlan finds a lane connector by its line.
        for area in np.flatnonzero(self.road.areas["kind"] == Area.LANE_CONNECTOR).tolist():
            if len(line := centerline_of(self.road, area)) > 1:
                shapes[area] = shapely.linestrings(line)
        return shapely.STRtree(shapes)

    def areas_touching(self, x: float, y: float, radius: float) -> np.ndarray:
        """Rows of the areas that touch a square along the map's axes."""
        return np.sort(self._area_tree.query(shapely.box(x - radius, y - radius, x + radius, y + radius), "intersects"))

    def segments_near(self, x: float, y: float, radius: float) -> Table:
        rows = self.segment_tree.query(shapely.box(x - radius, y - radius, x + radius, y + radius))
        return self.road.segments[np.sort(rows)]


index_of = kept_for_each_map(MapIndex)
