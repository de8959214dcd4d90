"""A scene from above, with the car heading up the page."""

import cv2
import numpy as np
import shapely

from drivegen.datamodules.images import FRACTION_BITS
from drivegen.datamodules.rendering.outlines import box_corners, index_of, segment_ends
from drivegen.datamodules.scene.log import FRAME_S, FUTURE_FRAMES, SIGHTING, Kind, Scene
from drivegen.datamodules.scene.poses import points_to_local, poses_of
from drivegen.datamodules.scene.road_map import Area, Mark
from drivegen.datamodules.scene.vehicle import AXLE_TO_CENTER_M, HALF_LENGTH_M, HALF_WIDTH_M
from drivegen.datamodules.tables import table

type Color = tuple[int, int, int]

SIZE_PX, PIXELS_PER_M, BEHIND_M = 384, 4.8, 16.0
# OpenCV draws between pixels in fixed point.
BACKGROUND, RED_LANE = (244, 244, 240), (240, 180, 175)
EGO, LOGGED, PLAN, FAULT = (40, 40, 48), (20, 150, 80), (235, 120, 0), (215, 25, 35)
AREA_COLORS = {
    Area.WALKWAY: (228, 226, 214),
    Area.CAR_PARK: (214, 216, 222),
    Area.ROADBLOCK: (202, 205, 212),
    Area.INTERSECTION: (202, 205, 212),
    Area.CROSSWALK: (232, 234, 238),
}
MARK_COLORS = {Mark.LANE_CENTER: (186, 190, 200), Mark.ROAD_EDGE: (120, 124, 132)}
MARK_COLORS |= dict.fromkeys([Mark.DASHED_YELLOW, Mark.SOLID_YELLOW], (220, 180, 40))
KIND_COLORS = {Kind.VEHICLE: (70, 130, 220), Kind.PEDESTRIAN: (190, 70, 200), Kind.BICYCLE: (30, 175, 175)}
OBJECT_COLOR = (200, 160, 50)


class _Canvas:
    def __init__(self, scene: Scene) -> None:
        self.pixels = np.full((SIZE_PX, SIZE_PX, 3), BACKGROUND, np.uint8)
        self._origin = poses_of(scene.ego)

    def local(self, points: np.ndarray) -> np.ndarray:
        return points_to_local(self._origin, points)

    def fill(self, rings: list[np.ndarray], color: Color) -> None:
        cv2.fillPoly(self.pixels, [self._place(ring) for ring in rings], color, cv2.LINE_AA, FRACTION_BITS)

    def lines(self, lines: np.ndarray, color: Color, width: int = 1, closed: bool = False) -> None:
        cv2.polylines(self.pixels, list(self._place(lines)), closed, color, width, cv2.LINE_AA, FRACTION_BITS)

    def dot(self, point: np.ndarray, color: Color, radius: int, width: int = cv2.FILLED) -> None:
        cv2.circle(
            self.pixels, self._place(point).tolist(), radius << FRACTION_BITS, color, width, cv2.LINE_AA, FRACTION_BITS
        )

    def _place(self, points: np.ndarray) -> np.ndarray:
        pixels = np.stack(
            [SIZE_PX / 2 - points[..., 1] * PIXELS_PER_M, SIZE_PX - (points[..., 0] + BEHIND_M) * PIXELS_PER_M], axis=-1
        )
        return (np.nan_to_num(pixels).clip(-1e4, 1e4) * (1 << FRACTION_BITS)).astype(np.int32)


def draw_scene(
    scene: Scene,
    plan: np.ndarray | None = None,
    hit_track: str = "",
    hit_s: float = 0.0,
    fault_point: np.ndarray | None = None,
) -> np.ndarray:
    """The logged drive is green, and a plan or a set orange. Red are `hit_track`, now and at `hit_s`, and the fault."""
    canvas = _Canvas(scene)
    if scene.road is not None:
        _draw_map(canvas, scene)
    sightings = scene.sightings
    for sighting, corners in zip(sightings, canvas.local(box_corners(sightings)), strict=True):
        is_hit = scene.log.tracks[sighting.track].decode() == hit_track
        canvas.fill([corners], FAULT if is_hit else KIND_COLORS.get(sighting.kind, OBJECT_COLOR))
    if hit_track:
        _draw_hit(canvas, scene, hit_track, hit_s)
    car = table(SIGHTING, 1, x=AXLE_TO_CENTER_M, length=2 * HALF_LENGTH_M, width=2 * HALF_WIDTH_M)
    canvas.fill(list(box_corners(car)), EGO)
    plans = () if plan is None else plan.reshape(-1, *plan.shape[-2:])
    for poses, color in (scene.future, LOGGED), *((each, PLAN) for each in plans):
        if np.isfinite(poses).all():
            is_one_of_many = color == PLAN and len(plans) > 1
            canvas.lines(np.vstack([np.zeros(2), poses[:, :2]])[None], color, 1 if is_one_of_many else 2)
            for point in poses[-1:, :2] if is_one_of_many else poses[:: max(len(poses) // 8, 1), :2]:
                canvas.dot(point, color, 3)
    if fault_point is not None and np.isfinite(fault_point).all():
        canvas.dot(fault_point, FAULT, 8, 2)
    return canvas.pixels


def _draw_map(canvas: _Canvas, scene: Scene) -> None:
    assert scene.road is not None
    index, ego, radius = index_of(scene.road), scene.ego, SIZE_PX / PIXELS_PER_M
    nearby = index.areas_touching(ego.x, ego.y, radius)
    areas = scene.road.areas[nearby]
    is_red = (areas["kind"] == Area.LANE_CONNECTOR) & np.isin(areas["id"], scene.red_lane_ids)
    is_on_route = np.isin(scene.road.areas["id"][areas["owner"]], scene.route)
    layers = [(areas["kind"] == kind, color) for kind, color in AREA_COLORS.items()]
    for chosen, color in [*layers, (is_red & is_on_route, RED_LANE)]:
        for piece in shapely.get_parts(index.polygons[nearby[chosen]]):
            canvas.fill([canvas.local(shapely.get_coordinates(ring)) for ring in shapely.get_rings(piece)], color)
    segments = index.segments_near(ego.x, ego.y, radius)
    for kind in Mark:
        canvas.lines(
            canvas.local(segment_ends(segments[segments["kind"] == kind])), MARK_COLORS.get(kind, (255, 255, 255))
        )


def _draw_hit(canvas: _Canvas, scene: Scene, track: str, hit_s: float) -> None:
    """The track's outline in the frame nearest to the moment."""
    frames = scene.log.frames[scene.frame : scene.frame + FUTURE_FRAMES + 1]
    sightings = scene.log.sightings[frames[0].first_sighting : frames[-1].stop_sighting]
    sightings = sightings[scene.log.tracks[sightings["track"]] == track.encode()]
    nearest = np.argsort(np.abs((sightings["frame"] - scene.frame) * FRAME_S - hit_s))[:1]
    canvas.lines(canvas.local(box_corners(sightings[nearest])), FAULT, 2, closed=True)
