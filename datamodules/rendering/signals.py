"""Traffic lights: where they hang, and what they are built of."""

import numpy as np

from drivegen.datamodules.rendering.casting import SOLID, Label, Surface
from drivegen.datamodules.rendering.outlines import MapIndex
from drivegen.datamodules.rendering.solids import DARK, GREY, solids
from drivegen.datamodules.scene.map_building import centerline_of
from drivegen.datamodules.scene.poses import Poses, poses_from_local, poses_of, poses_to_local
from drivegen.datamodules.scene.road_map import Area
from drivegen.datamodules.sources.footage import BOX, Lamp
from drivegen.datamodules.tables import Table, joined, table

SIGNAL_BOTTOM_M, SIGNAL_TOP_M = 4.2, 6.2


def signal_poses(index: MapIndex, lane_ids: np.ndarray) -> tuple[Poses, np.ndarray]:
    """A signal for each lane that enters a junction, at the far side, and which of them each of `lane_ids` obeys."""
    areas, obeys = index.road.areas, np.full(len(lane_ids), -1)
    places: dict[tuple, list[tuple]] = {}
    rows = np.flatnonzero((areas["kind"] == Area.LANE_CONNECTOR) & np.isin(areas["id"], lane_ids))
    for row in rows.tolist():
        if len(line := centerline_of(index.road, row)) > 1:
            # Connectors that start together share a signal, which follows the straightest of them.
            chord, first = line[-1] - line[0], (line[1] - line[0]) / np.linalg.norm(line[1] - line[0])
            places.setdefault(tuple(np.round(line[0], 0)), []).append(
                (-(chord @ first) / np.linalg.norm(chord), row, line[0], chord)
            )
    poses = []
    for number, connectors in enumerate(places.values()):
        _, row, start, chord = min(connectors, key=lambda connector: connector[:2])
        poses.append([*(start + chord * 0.8), np.arctan2(chord[1], chord[0])])
        obeys[lane_ids == areas["id"][row]] = number
    return np.reshape(poses, (-1, 3)), obeys


def signals(poses: Poses, surfaces: np.ndarray) -> Table:
    """Heads far larger than real ones, so that they show in 128 pixels, each hung from a beam."""
    heads = solids(poses, 0.4, 1.3, SIGNAL_BOTTOM_M, SIGNAL_TOP_M, DARK, surfaces, Label.TRAFFIC_LIGHT)
    beams = poses_from_local(poses, np.array([0, -2.5, 0]))
    return joined(
        [heads, solids(beams, 0.15, 7.0, SIGNAL_TOP_M, SIGNAL_TOP_M + 0.2, GREY, Surface.PLAIN, Label.POLE)], SOLID
    )


def lit_lamps(signals: Table, ego: Poses) -> Table:
    """As `Footage.lamps` gives them: a thin plate on the upper or the lower half of each head."""
    heads = signals[np.isin(signals["surface"], [Surface.RED_LIGHT, Surface.GREEN_LIGHT])]
    x, y, heading = poses_to_local(ego, poses_of(heads)).T
    is_red, height = heads["surface"] == Surface.RED_LIGHT, (SIGNAL_TOP_M - SIGNAL_BOTTOM_M) / 2
    z, kind = SIGNAL_BOTTOM_M + height * (is_red + 0.5), np.where(is_red, Lamp.RED, Lamp.GREEN)
    sizes: dict = {"length": 0.01, "width": heads["width"], "height": height}
    lamps = table(BOX, len(heads), x=x, y=y, z=z, heading=heading, kind=kind, **sizes)
    return lamps[(x > 0) & (x * np.cos(heading) + y * np.sin(heading) > 0)]
