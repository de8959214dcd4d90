"""What `prepare` stores for PDMS: each scene's traffic index, route and centre line, and PDM-Closed's progress."""

from collections.abc import Sequence

import numpy as np

from drivegen.datamodules.scene.log import FUTURE_FRAMES, Scene, shared_runs
from drivegen.datamodules.scene.polyline import LEG
from drivegen.datamodules.tables import joined, ranges
from drivegen.evaluators.pdms.closed.planner import plan_closed
from drivegen.evaluators.pdms.one_scene import score_in
from drivegen.evaluators.pdms.score import Column
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, SCENE, TRACK, References
from drivegen.evaluators.pdms.traffic import index_tracks


def pdms_references(scenes: Sequence[Scene]) -> References:
    """For all scenes of one log. Those that lack a map, a route or a future get a row that says so."""
    rows = np.zeros(len(scenes), SCENE)
    tracks, legs, routes = [], [], []
    for index, scene in enumerate(scenes):
        frames = scene.log.frames[scene.frame : scene.frame + FUTURE_FRAMES + 1]
        if scene.road is None or not len(scene.route) or frames["has_traffic"].sum() <= FUTURE_FRAMES:
            continue
        course, plan, _ = plan_closed(scene)
        rows[index] = course.scene
        row = rows[index]
        tracks.append(
            index_tracks(row, scene.log.sightings, int(frames[0].first_sighting), int(frames[-1].stop_sighting))
        )
        out = score_in(course, scene.log.sightings, tracks[-1], plan[None, : HORIZON_TICKS + 1])[:, 0]
        row.reference_progress = (
            out[Column.PROGRESS_M] * out[Column.NO_AT_FAULT_COLLISIONS] * out[Column.DRIVABLE_AREA_COMPLIANCE]
        )
        legs.append(course.legs.tolist())
        routes.append(course.route.tolist())
    scorable = rows["is_scorable"]
    rows["first_track"][scorable], rows["stop_track"][scorable] = ranges([len(each) for each in tracks])
    all_legs, rows["first_leg"][scorable], rows["stop_leg"][scorable] = shared_runs(legs)
    all_routes, rows["first_roadblock"][scorable], rows["stop_roadblock"][scorable] = shared_runs(routes)
    return References(rows, joined(tracks, TRACK), np.array(all_legs, LEG), np.array(all_routes, np.int32))
