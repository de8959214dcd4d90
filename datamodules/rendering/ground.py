"""The ground around the car, as two pictures from above: what it is made of, and how lamps light it."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numba.extending import register_jitable

from drivegen.datamodules.images import FRACTION_BITS
from drivegen.datamodules.jit import kernel
from drivegen.datamodules.rendering.casting import Label
from drivegen.datamodules.rendering.outlines import MapIndex, segment_ends
from drivegen.datamodules.scene.geometry import from_local
from drivegen.datamodules.scene.road_map import LAST_DRIVABLE_KIND, Area, Mark
from drivegen.datamodules.tables import Table

# A tile reaches this far from its middle, and serves a car anywhere within half a step of that.
TILE_RADIUS_M, TILE_STEP_M = 144, 64
PIXELS_PER_M = 10
DASH_M, DASH_PERIOD_M, ZEBRA_PERIOD_M = 3.0, 7.0, 1.2
SIDEWALK_M = 2.0
POOL_RADIUS_M = 13


class Material(IntEnum):
    GRASS = 0
    WALKWAY = 1
    ASPHALT = 2
    WHITE = 3
    YELLOW = 4
    KERB = 5


GROUND_LABELS = tuple(
    label.value for label in (Label.GRASS, Label.WALKWAY, Label.ROAD, Label.PAINT, Label.PAINT, Label.WALKWAY)
)
# Each mark's paint, its width in pixels, and whether it is dashed.
PAINTS = {
    Mark.ROAD_EDGE: (Material.KERB, 2, False),
    Mark.LANE_BOUNDARY: (Material.WHITE, 2, True),
    Mark.DASHED_WHITE: (Material.WHITE, 2, True),
    Mark.SOLID_WHITE: (Material.WHITE, 1, False),
    Mark.DASHED_YELLOW: (Material.YELLOW, 2, True),
    Mark.SOLID_YELLOW: (Material.YELLOW, 2, False),
    Mark.STOP_LINE: (Material.WHITE, 6, False),
}


class Ground(NamedTuple):
    """The first four place the sensor's foot, in metres from the tile's corner."""

    x: float
    y: float
    cos: float
    sin: float
    materials: np.ndarray  # [y, x]
    lamplight: np.ndarray  # [y, x], a value a metre
    colors: np.ndarray  # [material, 3]


@register_jitable
def material_at(ground: Ground, x: float, y: float) -> int:
    x, y = from_local(ground, x, y)
    is_on_tile = 0 <= x < 2 * TILE_RADIUS_M - 1 and 0 <= y < 2 * TILE_RADIUS_M - 1
    return int(ground.materials[int(y * PIXELS_PER_M + 0.5), int(x * PIXELS_PER_M + 0.5)]) if is_on_tile else 0


@register_jitable
def lamplight_at(ground: Ground, x: float, y: float) -> float:
    x, y = from_local(ground, x, y)
    if not (0 <= x < 2 * TILE_RADIUS_M - 1 and 0 <= y < 2 * TILE_RADIUS_M - 1):
        return 0.0
    column, row, light = int(x), int(y), ground.lamplight
    below = light[row, column] + (x - column) * (light[row, column + 1] - light[row, column])
    above = light[row + 1, column] + (x - column) * (light[row + 1, column + 1] - light[row + 1, column])
    return below + (y - row) * (above - below)


@kernel
def add_pools(lamplight: np.ndarray, centers: np.ndarray, radius: float, strength: float) -> None:
    """A round pool of light at each of `centers`, which are in metres from the tile's corner."""
    for index in range(len(centers)):
        x, y = centers[index, 0], centers[index, 1]
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 2, lamplight.shape[0])):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 2, lamplight.shape[1])):
                lamplight[row, column] += strength * max(1 - ((column - x) ** 2 + (row - y) ** 2) / radius**2, 0.0) ** 2


def draw_materials(index: MapIndex, corner: np.ndarray) -> np.ndarray:
    """The tile whose corner is at this point of the map."""
    canvas = np.zeros((2 * TILE_RADIUS_M * PIXELS_PER_M,) * 2, np.uint8)

    def pixels(points: np.ndarray) -> np.ndarray:
        return np.round((points - corner) * (PIXELS_PER_M << FRACTION_BITS)).astype(np.int32)

    def fill(areas: np.ndarray, material: Material) -> None:
        for piece in shapely.get_parts(index.polygons[areas]):
            rings = [pixels(shapely.get_coordinates(ring)) for ring in shapely.get_rings(piece)]
            cv2.fillPoly(canvas, rings, material.value, shift=FRACTION_BITS)

    def stroke(ends: np.ndarray, material: Material, width: int) -> None:
        cv2.polylines(canvas, list(pixels(ends)), False, material.value, width, shift=FRACTION_BITS)

    middle_x, middle_y = corner + TILE_RADIUS_M
    areas, segments = (
        index.areas_touching(middle_x, middle_y, TILE_RADIUS_M),
        index.segments_near(middle_x, middle_y, TILE_RADIUS_M),
    )
    kinds = index.road.areas["kind"][areas]
    # Not every map has walkways.
    stroke(
        segment_ends(segments[segments["kind"] == Mark.ROAD_EDGE]),
        Material.WALKWAY,
        round(2 * SIDEWALK_M * PIXELS_PER_M),
    )
    fill(areas[kinds == Area.WALKWAY], Material.WALKWAY)
    fill(areas[kinds <= LAST_DRIVABLE_KIND], Material.ASPHALT)
    for mark, (material, width, is_dashed) in PAINTS.items():
        chosen = segments[segments["kind"] == mark]
        stroke(_dashes(chosen) if is_dashed else segment_ends(chosen), material, width)
    for crosswalk in index.polygons[areas[kinds == Area.CROSSWALK]]:
        stroke(_zebra(crosswalk), Material.WHITE, round(ZEBRA_PERIOD_M / 2 * PIXELS_PER_M) - 1)
    return canvas


def _dashes(segments: Table) -> np.ndarray:
    """The painted parts of segments. One is shorter than a period, so it meets at most two dashes."""
    ends = segment_ends(segments)
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=-1)[:, None, None]
    dashes = (
        np.array([[0, DASH_M], [DASH_PERIOD_M, DASH_PERIOD_M + DASH_M]])
        - (segments["distance"] % DASH_PERIOD_M)[:, None, None]
    )
    shares = np.clip(dashes / np.maximum(lengths, 1e-9), 0, 1)
    points = ends[:, None, :1] + shares[..., None] * (ends[:, 1] - ends[:, 0])[:, None, None]
    return points[shares[..., 1] > shares[..., 0]]


def _zebra(crosswalk: shapely.Geometry) -> np.ndarray:
    corners = shapely.get_coordinates(shapely.oriented_envelope(crosswalk))
    if len(corners) < 4:
        return np.zeros((0, 2, 2))
    short, long = sorted([corners[1] - corners[0], corners[3] - corners[0]], key=np.linalg.norm)
    shares = np.arange(ZEBRA_PERIOD_M / 2, np.linalg.norm(long), ZEBRA_PERIOD_M) / np.linalg.norm(long)
    return corners[0] + shares[:, None, None] * long + np.array([[0.1], [0.9]]) * short
