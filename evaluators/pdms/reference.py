"""What `prepare` stores for each metric: a scene's traffic index, route and centre line, and PDM-Closed's progress."""

from collections.abc import Sequence

import numpy as np

from drivegen.datamodules.scene.log import FUTURE_FRAMES, TICKS_PER_FRAME, Scene, shared_runs
from drivegen.datamodules.scene.polyline import LEG
from drivegen.datamodules.tables import Table, joined, ranges
from drivegen.evaluators.pdms.closed.graph import graph_of
from drivegen.evaluators.pdms.closed.planner import Proposals, best_of, logged_route, proposals_for
from drivegen.evaluators.pdms.history_comfort import past_of
from drivegen.evaluators.pdms.one_scene import Course, extension_of, score_in
from drivegen.evaluators.pdms.situation import (
    EXTRA,
    HORIZON_TICKS,
    PAST,
    RED_LANE,
    SCENE,
    TRACK,
    ExtendedReferences,
    Extension,
    References,
)
from drivegen.evaluators.pdms.totals import Column, gate_of
from drivegen.evaluators.pdms.traffic import index_tracks, untouched_at_start
from drivegen.evaluators.pdms.traffic_lights import index_red_lanes
from drivegen.evaluators.versions import V1, V2

HORIZON_FRAMES = HORIZON_TICKS // TICKS_PER_FRAME
# The devkit gives the human no history and no rival, so never a 0 in comfort or progress.
FORGIVABLE = (
    Column.NO_AT_FAULT_COLLISIONS,
    Column.DRIVABLE_AREA_COMPLIANCE,
    Column.DRIVING_DIRECTION_COMPLIANCE,
    Column.TRAFFIC_LIGHT_COMPLIANCE,
    Column.TIME_TO_COLLISION_WITHIN_BOUND,
    Column.LANE_KEEPING,
)
_last_log: dict[int, tuple[Sequence[Scene], dict[int, Proposals]]] = {}


def pdms_references(scenes: Sequence[Scene]) -> References:
    """For all scenes of one log. Those that lack a map, a route or a future get a row that says so."""
    proposals = _proposals_of(scenes)
    tracks = {row: _tracks(scenes[row], each.course, FUTURE_FRAMES) for row, each in proposals.items()}
    return _references(scenes, proposals, tracks, {})


def epdms_references(scenes: Sequence[Scene]) -> ExtendedReferences:
    proposals, tracks, extensions = _proposals_of(scenes), {}, {}
    extras = np.zeros(len(scenes), EXTRA)
    for row, each in proposals.items():
        scene, course = scenes[row], each.course
        tracks[row] = untouched_at_start(course.scene, scene.log.sightings, _tracks(scene, course, HORIZON_FRAMES))
        extensions[row] = extension_of(past_of(scene), _red_lanes(scene, course))
        extras[row].forgiven = _broken_by_human(scene, course, tracks[row], extensions[row])
    rows, past = list(proposals), [each.past for each in extensions.values()]
    red_lanes = [each.red_lanes for each in extensions.values()]
    extras["first_past"][rows], extras["stop_past"][rows] = ranges([len(each) for each in past])
    extras["first_red_lane"][rows], extras["stop_red_lane"][rows] = ranges([len(each) for each in red_lanes])
    references = _references(scenes, proposals, tracks, extensions)
    return ExtendedReferences(*references, extras, joined(past, PAST), joined(red_lanes, RED_LANE))


ANNOTATORS = {V1.name: pdms_references, V2.name: epdms_references}


def _proposals_of(scenes: Sequence[Scene]) -> dict[int, Proposals]:
    """For each scorable row. They are most of the work and the same for both metrics, so the last log's are kept."""
    if (kept := _last_log.get(id(scenes))) is None:
        kept = scenes, {row: proposals_for(scene) for row, scene in enumerate(scenes) if _is_scorable(scene)}
        _last_log.clear()
        _last_log[id(scenes)] = kept
    return kept[1]


def _is_scorable(scene: Scene) -> bool:
    frames = scene.log.frames[scene.frame : scene.frame + FUTURE_FRAMES + 1]
    return scene.road is not None and len(scene.route) > 0 and frames["has_traffic"].sum() > FUTURE_FRAMES


def _tracks(scene: Scene, course: Course, frames: int) -> Table:
    first, last = scene.ego, scene.log.frames[scene.frame + frames]
    return index_tracks(course.scene, scene.log.sightings, int(first.first_sighting), int(last.stop_sighting))


def _references(
    scenes: Sequence[Scene], proposals: dict[int, Proposals], tracks: dict[int, Table], extensions: dict[int, Extension]
) -> References:
    rows, scorable = np.zeros(len(scenes), SCENE), list(proposals)
    for row, each in proposals.items():
        is_extended = row in extensions
        plan = best_of(each, is_extended)[None, : HORIZON_TICKS + 1]
        out = score_in(each.course, scenes[row].log.sightings, tracks[row], plan, extensions.get(row))[:, 0]
        rows[row] = each.course.scene
        rows[row].reference_progress = out[Column.PROGRESS_M] * gate_of(out, is_extended)
    courses = [each.course for each in proposals.values()]
    rows["first_track"][scorable], rows["stop_track"][scorable] = ranges([len(each) for each in tracks.values()])
    legs, rows["first_leg"][scorable], rows["stop_leg"][scorable] = shared_runs([c.legs.tolist() for c in courses])
    routes, rows["first_roadblock"][scorable], rows["stop_roadblock"][scorable] = shared_runs(
        [course.route.tolist() for course in courses]
    )
    return References(rows, joined(list(tracks.values()), TRACK), np.array(legs, LEG), np.array(routes, np.int32))


def _red_lanes(scene: Scene, course: Course) -> Table:
    """On the route as it was logged, unrepaired."""
    frames, graph = scene.red_frames(HORIZON_FRAMES), graph_of(course.road)
    lanes = graph.lanes_among(logged_route(graph, scene), frames)
    return index_red_lanes(course.scene, course.road, {lane: frames[graph.ids[lane]] for lane in lanes})


def _broken_by_human(scene: Scene, course: Course, tracks: Table, extension: Extension) -> int:
    """A bit for each column in which the logged drive scores exactly 0."""
    if len(drive := scene.future[:HORIZON_FRAMES]) < HORIZON_FRAMES:
        return 0
    out = score_in(course, scene.log.sightings, tracks, drive[None], extension)[:, 0]
    return sum(1 << column for column in FORGIVABLE if out[column] == 0)
