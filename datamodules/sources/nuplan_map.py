"""Reads a nuPlan map: only the layers and columns that the devkit reads."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from drivegen.datamodules.errors import InputError, reading
from drivegen.datamodules.scene.map_building import Shape, build_road_map
from drivegen.datamodules.scene.road_map import Area, Mark, RoadMap

CATALOGUE = "nuplan-maps-v1.0.json"
REMEDY = "Download nuPlan's maps again, or give source.maps= their folder."
PLAIN_LAYERS = {
    Area.INTERSECTION: "intersections",
    Area.CAR_PARK: "carpark_areas",
    Area.WALKWAY: "walkways",
    Area.CROSSWALK: "crosswalks",
}


def map_files(folder: Path) -> dict[str, Path]:
    """Where each city's GeoPackage should be."""
    with reading(folder / CATALOGUE, "nuPlan's list of maps", REMEDY):
        cities = json.loads((folder / CATALOGUE).read_bytes())
        return {city: folder / city / str(entry["version"]) / "map.gpkg" for city, entry in cities.items()}


def read_nuplan_map(folder: Path, city: str) -> RoadMap:
    path = map_files(folder).get(city, folder / city)
    if not path.is_file():
        raise InputError(f"{path}: the map of {city} is missing. {REMEDY}")
    with reading(path, "a nuPlan map", REMEDY), warnings.catch_warnings(action="ignore"):
        layers = _Layers(path)
        shapes = [Shape(Area.ROADBLOCK, *row) for row in layers.rows("lane_groups_polygons")]
        roadblock_links, lane_links = [], []
        for fid, polygon, source, target in layers.rows(
            "lane_group_connectors", "from_lane_group_fid", "to_lane_group_fid"
        ):
            shapes.append(Shape(Area.ROADBLOCK_CONNECTOR, fid, polygon))
            roadblock_links += [(source, fid), (fid, target)]

        baselines = list(layers.rows("baseline_paths", "lane_fid", "lane_connector_fid"))
        lines = {lane: line for _, line, lane, _ in baselines}
        for fid, polygon, roadblock, limit in layers.rows("lanes_polygons", "lane_group_fid", "speed_limit_mps"):
            shapes.append(Shape(Area.LANE, fid, polygon, roadblock, lines.get(fid), limit))

        lines = {connector: line for _, line, _, connector in baselines}
        widened = layers.rows("gen_lane_connectors_scaled_width_polygons", "lane_connector_fid")
        polygons = {connector: polygon for _, polygon, connector in widened}
        columns = ("lane_group_connector_fid", "speed_limit_mps", "exit_lane_fid", "entry_lane_fid")
        for fid, _, roadblock, limit, source, target in layers.rows("lane_connectors", *columns):
            shapes.append(Shape(Area.LANE_CONNECTOR, fid, polygons.get(fid), roadblock, lines.get(fid), limit))
            lane_links += [(source, fid), (fid, target)]

        shapes += [Shape(kind, *row) for kind, layer in PLAIN_LAYERS.items() for row in layers.rows(layer)]
        sides = {
            side
            for _, _, *pair in layers.rows("lanes_polygons", "left_boundary_fid", "right_boundary_fid")
            for side in pair
        }
        marks = [(Mark.LANE_BOUNDARY, line) for fid, line in layers.rows("boundaries") if fid in sides]
        return build_road_map(shapes, lane_links, roadblock_links, marks)


class _Layers:
    """A GeoPackage's layers, projected into the metric frame that its `meta` layer names."""

    def __init__(self, path: Path) -> None:
        # These two take a second to import, which only the process that reads a map should pay.
        import pyogrio.raw
        import pyproj

        self._read = lambda layer, columns: pyogrio.raw.read(path, layer=layer, columns=columns, return_fids=True)
        about, _, _, values = self._read("meta", ["key", "value"])
        meta = dict(zip(about["fields"], values, strict=True))
        frame = dict(zip(meta["key"], meta["value"], strict=True))["projectedCoordSystem"]
        self._projection_from = lambda crs: pyproj.Transformer.from_crs(crs, frame, always_xy=True).transform

    def rows(self, layer: str, *columns: str) -> Iterator[tuple[Any, ...]]:
        """(fid, geometry, *columns) for each row. Columns are numbers however they are stored, NaN where empty."""
        about, fids, geometry, values = self._read(layer, list(columns))
        by_name = dict(zip(about["fields"], values, strict=True))
        shapes = shapely.transform(shapely.from_wkb(geometry), self._projection_from(about["crs"]), interleaved=False)
        return zip(fids.tolist(), shapes, *(by_name[name].astype(np.float64).tolist() for name in columns), strict=True)
