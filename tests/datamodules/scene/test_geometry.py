"""Our geometry against shapely's."""

import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from drivegen.datamodules.scene.geometry import Box, box_distance, boxes_touch, cos_sin
from drivegen.datamodules.scene.map_building import Shape, build_road_map, distances, polygon_of
from drivegen.datamodules.scene.polygons import polygon_box_distance
from drivegen.datamodules.scene.polyline import LEG, POINT, distance_along
from drivegen.datamodules.scene.road_grid import covers, is_well_on_road, locate
from drivegen.datamodules.scene.road_map import Area, outline_of
from drivegen.evaluators.pdms.closed.route import box_polygon

randoms = st.integers(0, 2**32).map(np.random.default_rng)


def random_box(random):
    angle = random.uniform(-4, 4)
    return Box(*random.uniform(-6, 6, 2), math.cos(angle), math.sin(angle), *random.uniform(0.1, 4, 2))


def random_polygon(random):
    """Pieces and holes, some with edges that run exactly along the grid's lines."""
    corners = random.integers(-8, 8, (3, 2))
    blocks = shapely.union_all([shapely.box(*corner, *(corner + random.integers(1, 9, 2))) for corner in corners])
    return (blocks | box_polygon(random_box(random))) - shapely.Point(random.uniform(-6, 6, 2)).buffer(
        random.uniform(0.1, 1)
    )


@given(st.floats(-100, 100))
def test_cos_sin(angle):
    assert cos_sin(angle) == pytest.approx((math.cos(angle), math.sin(angle)), abs=1e-13)


@given(randoms)
def test_boxes(random):
    for _ in range(20):
        a, b = random_box(random), random_box(random)
        assert boxes_touch(a, b) == box_polygon(a).intersects(box_polygon(b))
        assert box_distance(a, b) == pytest.approx(box_polygon(a).distance(box_polygon(b)))


@given(randoms)
def test_polygons_and_their_grid(random):
    polygons = [random_polygon(random), random_polygon(random)]
    road = build_road_map([Shape(Area.ROADBLOCK, 1, polygons[0]), Shape(Area.LANE, 2, polygons[1], 1)], [], [])
    assert polygon_of(road, 1).equals(polygons[1])
    box = random_box(random)
    assert polygon_box_distance(outline_of(road, 1), box) == pytest.approx(polygons[1].distance(box_polygon(box)))

    on_edges = shapely.get_coordinates(polygons[0].boundary.interpolate(random.random(150), normalized=True))
    for x, y in np.vstack(
        [random.uniform(-12, 16, (100, 2)), on_edges + random.normal(0, 1e-4, (150, 2)), [[1e7, -1e7]]]
    ):
        spot = locate(road, x, y)
        found = {patch.area for patch in road.patches[spot.first_patch : spot.stop_patch] if covers(road, patch, spot)}
        assert found == set(np.flatnonzero(shapely.contains_xy(polygons, x, y)))
        assert 0 in found or not is_well_on_road(road, x, y)


@given(randoms)
def test_distance_along_a_winding_line_with_gaps(random):
    headings = np.cumsum(random.normal(0, 0.3, 300))
    line = np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]) * random.uniform(0.1, 1, (300, 1)), axis=0)
    line[100:] += random.normal(0, 3, 2)
    along, cuts = distances(line), [(0, 100), (100, 102), (102, 300)]
    legs = np.array([(first, stop, along[first], np.diff(along[first:stop]).max()) for first, stop in cuts], LEG)
    points = np.column_stack([line, np.concatenate([along[first:stop] - along[first] for first, stop in cuts])]).view(
        POINT
    )[:, 0]
    for x, y in line[::20] + random.normal(0, 8, (15, 2)):
        assert distance_along(legs, points, x, y) == pytest.approx(
            shapely.LineString(line).project(shapely.Point(x, y))
        )
