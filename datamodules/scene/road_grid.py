"""Which areas hold a point, exactly and in a few nanoseconds.

The map is cut into tiles of cells of 8 x 8 dots; all empty tiles are one. A patch knows whether an area holds each
dot's sample point and whether an edge crosses the dot. Only in a crossed dot are edges tested, from the sample point.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import allocating_kernel
from drivegen.datamodules.scene.road_map import GRID, LAST_DRIVABLE_KIND, PATCH, Area, RoadMap, outline_of
from drivegen.datamodules.tables import Row, Table, ranges, table

DOT_M = 0.25
CELL_BITS, TILE_BITS = 3, 4
CELL_DOTS = 1 << CELL_BITS
CELL_M = CELL_DOTS * DOT_M
TILE_CELLS = 1 << TILE_BITS
TILE_DOTS = TILE_CELLS * CELL_DOTS
# Where in a dot its sample lies. No drawn edge passes through such a point, as it might through the middle.
SAMPLE_X, SAMPLE_Y = math.sqrt(2) / 3, math.sqrt(3) / 3
# An edge marks the dots that it passes this near, in dots, so that rounding cannot hide a crossing.
SLACK = 1e-6


class Spot(NamedTuple):
    """A point, with the patches of its cell and its dot's bit in them."""

    x: float
    y: float
    first_patch: int
    stop_patch: int
    bit: np.uint64


@register_jitable
def locate(road: RoadMap, x: float, y: float) -> Spot:
    cell, bit = _cell_and_bit(road, x, y)
    return Spot(x, y, road.cells[cell], road.cells[cell + np.uint64(1)], bit)


@register_jitable
def is_well_on_road(road: RoadMap, x: float, y: float) -> bool:
    """A test without branches that most drivable points pass, and no other."""
    cell, bit = _cell_and_bit(road, x, y)
    return (road.paved[cell] & bit) != 0


@register_jitable
def _cell_and_bit(road: RoadMap, x: float, y: float) -> tuple[np.uint64, np.uint64]:
    grid = road.grid[0]
    # The outermost tiles are an empty margin, so they can stand for everything beyond.
    column = min(max(int((x - grid.x) / DOT_M), 0), grid.columns * TILE_DOTS - 1)
    row = min(max(int((y - grid.y) / DOT_M), 0), grid.rows * TILE_DOTS - 1)
    tile, cell, dot = _address(grid, column, row)
    # Unsigned, so that Numba does not check for indices that count from the end.
    return np.uint64(road.tiles[np.uint64(tile)] + cell), np.uint64(1) << np.uint64(dot)


@register_jitable
def covers(road: RoadMap, patch: Row, spot: Spot) -> bool:
    """Whether the area of one of the spot's patches holds it."""
    inside = (patch.inside & spot.bit) != 0
    if patch.crossed & spot.bit:
        grid = road.grid[0]
        dx = grid.x + (math.floor((spot.x - grid.x) / DOT_M) + SAMPLE_X) * DOT_M - spot.x
        dy = grid.y + (math.floor((spot.y - grid.y) / DOT_M) + SAMPLE_Y) * DOT_M - spot.y
        for edge in range(patch.first_edge, patch.stop_edge):
            a, b = road.vertices[road.edges[edge]], road.vertices[road.edges[edge] + 1]
            ax, ay, bx, by = a.x - spot.x, a.y - spot.y, b.x - spot.x, b.y - spot.y
            ends_are_apart = (dx * ay > dy * ax) != (dx * by > dy * bx)
            sample_is_across = (ax * by > ay * bx) != ((ax - dx) * (by - dy) > (ay - dy) * (bx - dx))
            inside ^= ends_are_apart & sample_is_across
    return inside


@register_jitable
def _address(grid: Row, column: int, row: int) -> tuple[int, int, int]:
    """A dot's tile in the grid, its cell in the tile, and its place in the cell."""
    return (
        (row >> CELL_BITS + TILE_BITS) * grid.columns + (column >> CELL_BITS + TILE_BITS),
        (row >> CELL_BITS & TILE_CELLS - 1) * TILE_CELLS + (column >> CELL_BITS & TILE_CELLS - 1),
        (row & CELL_DOTS - 1) * CELL_DOTS + (column & CELL_DOTS - 1),
    )


def with_grid(road: RoadMap) -> RoadMap:
    """`road` with the grid of its drivable areas and lanes."""
    tile_m = TILE_DOTS * DOT_M
    corners = np.stack([road.vertices["x"], road.vertices["y"]])
    low = np.floor(corners.min(axis=1) / tile_m) - 2
    columns, rows = np.floor(corners.max(axis=1) / tile_m) + 2 - low
    road = road._replace(grid=table(GRID, 1, x=low[0] * tile_m, y=low[1] * tile_m, columns=columns, rows=rows))

    areas = np.flatnonzero(
        (road.areas["kind"] <= Area.LANE_CONNECTOR) & (road.areas["stop_ring"] > road.areas["first_ring"])
    )
    masks, crossings = _rasterize(road, areas[np.argsort(road.areas["kind"][areas], kind="stable")])
    tile, cell, area, inside, crossed = masks.T
    # A crossing is (patch, edge) in one number, so that sorting groups the edges by patch.
    patch_of_edge, edges = np.divmod(np.unique(crossings), len(road.vertices))
    first_edge, stop_edge = ranges(np.bincount(patch_of_edge, minlength=len(masks)))

    used = np.unique(tile)
    tiles = np.zeros(int(columns * rows), np.int32)
    tiles[used] = np.arange(1, len(used) + 1) * TILE_CELLS**2
    cell = tiles[tile] + cell
    order = np.argsort(cell, kind="stable")
    patches = table(
        PATCH,
        len(order),
        inside=inside[order].view(np.uint64),
        crossed=crossed[order].view(np.uint64),
        area=area[order],
        kind=road.areas["kind"][area[order]],
        first_edge=first_edge[order],
        stop_edge=stop_edge[order],
    )
    cells = np.searchsorted(cell[order], np.arange((len(used) + 1) * TILE_CELLS**2 + 1))
    paved, is_drivable = np.zeros(len(cells) - 1, np.uint64), patches["kind"] <= LAST_DRIVABLE_KIND
    np.bitwise_or.at(paved, cell[order][is_drivable], (patches["inside"] & ~patches["crossed"])[is_drivable])
    return road._replace(
        tiles=tiles, cells=cells.astype(np.int32), paved=paved, patches=patches, edges=edges.astype(np.int32)
    )


@allocating_kernel
def _rasterize(road: RoadMap, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every patch as (tile, cell, area, inside, crossed), and every crossing of a patch by an edge."""
    grid = road.grid[0]
    masks: list[tuple[int, int, int, int, int]] = []
    crossings = []
    for area in areas:
        rings = outline_of(road, area).rings
        outline = road.vertices[rings[0].first_vertex : rings[-1].stop_vertex]
        dots_x, dots_y = (outline["x"] - grid.x) / DOT_M, (outline["y"] - grid.y) / DOT_M
        left, bottom = int(dots_x.min() - 1) // CELL_DOTS * CELL_DOTS, int(dots_y.min() - 1) // CELL_DOTS * CELL_DOTS
        inside, crossed, touches = _draw(rings, dots_x - left, dots_y - bottom)
        patch_of_cell = np.zeros(inside.shape, np.int64)
        for row, column in np.argwhere(inside | crossed):
            tile, cell, _ = _address(grid, left + column * CELL_DOTS, bottom + row * CELL_DOTS)
            patch_of_cell[row, column] = len(masks)
            masks.append((tile, cell, area, inside[row, column], crossed[row, column]))
        for row, column, edge in touches:
            crossings.append(patch_of_cell[row, column] * len(road.vertices) + edge)
    return np.array(masks), np.array(crossings)


@register_jitable
def _draw(rings: Table, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[tuple[int, int, int]]]:
    """One area's inside and crossed bits, a number a cell, and (row, column, edge) wherever an edge meets a cell."""
    shape = (int(y.max() + 1) // CELL_DOTS + 1, int(x.max() + 2) // CELL_DOTS + 1)
    inside, crossed, touches = np.zeros(shape, np.int64), np.zeros(shape, np.int64), []
    for ring in rings:
        for edge in range(ring.first_vertex, ring.stop_vertex - 1):
            start = edge - rings[0].first_vertex
            ax, ay, bx, by = x[start], y[start], x[start + 1], y[start + 1]
            for row in range(int(min(ay, by) - SLACK), int(max(ay, by) + SLACK) + 1):
                enters, leaves = ax, bx
                if ay != by:
                    enters = ax + (bx - ax) * min(max((row - SLACK - ay) / (by - ay), 0.0), 1.0)
                    leaves = ax + (bx - ax) * min(max((row + 1 + SLACK - ay) / (by - ay), 0.0), 1.0)
                for column in range(int(min(enters, leaves) - SLACK), int(max(enters, leaves) + SLACK) + 1):
                    crossed[row // CELL_DOTS, column // CELL_DOTS] |= 1 << (
                        row % CELL_DOTS * CELL_DOTS + column % CELL_DOTS
                    )
                    touches.append((row // CELL_DOTS, column // CELL_DOTS, edge))
                if (ay > row + SAMPLE_Y) != (by > row + SAMPLE_Y):
                    crossing = ax + (bx - ax) * (row + SAMPLE_Y - ay) / (by - ay)
                    _flip_from(inside[row // CELL_DOTS], row % CELL_DOTS, math.ceil(crossing - SAMPLE_X))
    return inside, crossed, touches


@register_jitable
def _flip_from(cells: np.ndarray, row: int, column: int) -> None:
    """Flip one row of dots from `column` on: the even-odd rule, an edge at a time."""
    whole_row = (1 << CELL_DOTS) - 1
    cells[column // CELL_DOTS] ^= (whole_row << column % CELL_DOTS & whole_row) << row * CELL_DOTS
    for cell in range(column // CELL_DOTS + 1, len(cells)):
        cells[cell] ^= whole_row << row * CELL_DOTS
