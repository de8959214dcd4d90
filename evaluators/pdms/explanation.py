"""Why plans failed, in the log's and the map's own names."""

from typing import NamedTuple

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.jit import kernel
from drivegen.datamodules.scene.geometry import corner, from_local, nearest_on_segment
from drivegen.datamodules.scene.log import Scene
from drivegen.datamodules.scene.poses import origin_of, poses_of
from drivegen.datamodules.scene.road_grid import CELL_M, locate
from drivegen.datamodules.scene.road_map import LAST_DRIVABLE_KIND, NO_ROW, RoadMap
from drivegen.datamodules.scene.vehicle import TICK_S, footprint
from drivegen.evaluators.pdms.situation import NEVER
from drivegen.evaluators.pdms.totals import Column

_SEARCH_M = tuple(cells * CELL_M for cells in range(-2, 3))


class Explanation(NamedTuple):
    """Each field starts with the plans' [N] or [N, K]. Without a fault, a time or place is NaN and a name empty."""

    rollout: np.ndarray  # [..., 41, 3]: the poses driven, in the ego frame
    collision_s: np.ndarray
    collision_track: np.ndarray
    too_close_s: np.ndarray  # when the time to collision first fell below its bound
    too_close_track: np.ndarray
    off_road_s: np.ndarray
    off_road_point: np.ndarray  # [..., 2]: where the first corner to leave the road then was, in the ego frame
    off_road_area: np.ndarray  # the map's id of the drivable polygon whose edge is nearest to it


def explain(dataset: Dataset, numbers: np.ndarray, out: np.ndarray, rollouts: np.ndarray) -> Explanation:
    """From the kernel's output rows and rollouts."""
    valid = out[Column.VALID] > 0
    rollouts = np.where(valid[..., None, None], rollouts[..., :3], np.nan)

    def seconds(column: Column) -> np.ndarray:
        return np.where(valid & (out[column] != NEVER), np.round(out[column] * TICK_S, 1), np.nan)

    def tracks(column: Column) -> np.ndarray:
        logs = dataset.places["log"][numbers].reshape(-1, *[1] * (valid.ndim - 1))
        is_hit = valid & (out[column] != NO_ROW)
        starts = dataset.logs.starts[np.broadcast_to(logs, valid.shape)[is_hit]]
        track = dataset.logs.tables.sightings["track"][starts["sightings"] + out[column][is_hit].astype(int)]
        names = np.full(valid.shape, "", np.dtypes.StringDType())
        names[is_hit] = dataset.logs.tables.tracks[starts["tracks"] + track]
        return names

    off_road_s = seconds(Column.OFF_ROAD_TICK)
    points, areas = np.full((*valid.shape, 2), np.nan), np.full(valid.shape, "", np.dtypes.StringDType())
    scenes = {row: dataset[numbers[row]] for row in np.unique(np.nonzero(~np.isnan(off_road_s))[0])}
    for plan in map(tuple, np.argwhere(~np.isnan(off_road_s))):
        pose = rollouts[plan][int(out[Column.OFF_ROAD_TICK][plan])]
        points[plan] = corner(footprint(*origin_of(pose)), int(out[Column.OFF_ROAD_CORNER][plan]))
        areas[plan] = _nearest_drivable_id(scenes[plan[0]], points[plan])
    collision = seconds(Column.COLLISION_TICK), tracks(Column.COLLISION_SIGHTING)
    too_close = seconds(Column.TOO_CLOSE_TICK), tracks(Column.TOO_CLOSE_SIGHTING)
    return Explanation(rollouts, *collision, *too_close, off_road_s, points, areas)


def _nearest_drivable_id(scene: Scene, point: np.ndarray) -> str:
    assert scene.road is not None
    origin = origin_of(poses_of(scene.ego))
    area = _nearest_drivable(scene.road, *from_local(origin, *point))
    return "" if area == NO_ROW else str(scene.road.areas[area].id)


@kernel
def _nearest_drivable(road: RoadMap, x: float, y: float) -> int:
    """Among the areas in the cells around the point, which reach further than a car moves in a tick."""
    nearest, area = np.inf, NO_ROW
    for dx in _SEARCH_M:
        for dy in _SEARCH_M:
            spot = locate(road, x + dx, y + dy)
            for patch in road.patches[spot.first_patch : spot.stop_patch]:
                for edge in road.edges[patch.first_edge : patch.stop_edge]:
                    distance, _ = nearest_on_segment(road.vertices[edge], road.vertices[edge + 1], x, y)
                    if patch.kind <= LAST_DRIVABLE_KIND and distance < nearest:
                        nearest, area = distance, patch.area
    return area
