"""Argoverse 2 logs no route and no driving command, so both come from the lanes that the car drove in."""

from typing import NamedTuple

import numpy as np

from drivegen.datamodules.scene.log import Command
from drivegen.datamodules.scene.map_building import distances
from drivegen.datamodules.scene.poses import Poses, wrap_angles
from drivegen.datamodules.sources.av2_map import Lane

# Costs of matching, in metres off a centre line for one pose.
COST_PER_RAD = 4.0
SUCCESSOR_COST, LANE_CHANGE_COST, JUMP_COST = 0.1, 3.0, 50.0
IN_LANE_WITHIN_M = 5.0
BEYOND_LOG_M = 150.0
# The command is a turn if the route bends this far to a side within this distance.
TURN_OFFSET_M, TURN_AHEAD_M = 2.0, 20.0
TURN_SAMPLES = 40


class Route(NamedTuple):
    roadblocks: list[list[int]]  # for each pose, from there on
    commands: np.ndarray  # for each pose


def match_route(lanes: dict[int, Lane], poses: Poses) -> Route:
    """The route of a drive. Where the log ends, it goes on as straight as the lanes allow."""
    ids, rows = list(lanes), np.arange(len(poses))
    offsets, directions = np.stack([_fit(lane.centerline, poses) for lane in lanes.values()], axis=-1)
    misfits = offsets + COST_PER_RAD * np.abs(wrap_angles(directions - poses[:, 2:]))
    matched = _cheapest_sequence(misfits, _change_costs(lanes))
    driven = [ids[column] for column in matched]
    onward = _straight_on(lanes, driven[-1])
    roadblocks = [lanes[lane].roadblock for lane in driven + onward]

    line = lanes[driven[-1]].centerline
    passed = min(int(np.linalg.norm(line - poses[-1, :2], axis=1).argmin()), len(line) - 2)
    ahead = [line[passed:], *(lanes[lane].centerline for lane in onward)]
    along = distances(poses[:, :2])
    commands = _commands(
        np.concatenate([along, along[-1] + distances(np.concatenate([line[:-1] for line in ahead]))]),
        np.concatenate([directions[rows, matched], *map(_directions, ahead)]),
        poses[:, 2],
    )
    commands[offsets[rows, matched] > IN_LANE_WITHIN_M] = Command.UNKNOWN
    return Route([list(dict.fromkeys(roadblocks[row:])) for row in rows], commands)


def _directions(line: np.ndarray) -> np.ndarray:
    dx, dy = np.diff(line, axis=0).T
    return np.arctan2(dy, dx)


def _fit(line: np.ndarray, poses: Poses) -> np.ndarray:
    """For each pose, the distance to a centre line and the line's direction there: [2, poses]."""
    gaps = np.linalg.norm(poses[:, None, :2] - (line[:-1] + line[1:]) / 2, axis=-1)
    return np.stack([gaps.min(axis=1), _directions(line)[gaps.argmin(axis=1)]])


def _change_costs(lanes: dict[int, Lane]) -> np.ndarray:
    """[from, to]. A lane may be so short that no pose falls in it, so a successor's successor follows too."""
    roadblocks = np.array([lane.roadblock for lane in lanes.values()])
    costs = np.where(roadblocks[:, None] == roadblocks, LANE_CHANGE_COST, JUMP_COST)
    columns = {lane: column for column, lane in enumerate(lanes)}
    for row, lane in enumerate(lanes.values()):
        for successor in lane.successors:
            costs[row, [columns[further] for further in lanes[successor].successors]] = 2 * SUCCESSOR_COST
        costs[row, [columns[successor] for successor in lane.successors]] = SUCCESSOR_COST
    np.fill_diagonal(costs, 0)
    return costs


def _cheapest_sequence(misfits: np.ndarray, change_costs: np.ndarray) -> list[int]:
    """Viterbi's algorithm: where lanes overlap in a junction, only what comes after tells which one the car took."""
    totals, parents = misfits[0], []
    for misfit in misfits[1:]:
        options = totals[:, None] + change_costs
        parents.append(options.argmin(axis=0))
        totals = options.min(axis=0) + misfit
    sequence = [int(totals.argmin())]
    for parent in reversed(parents):
        sequence.append(int(parent[sequence[-1]]))
    return sequence[::-1]


def _straight_on(lanes: dict[int, Lane], last: int) -> list[int]:
    chain, length = [last], 0.0
    while length < BEYOND_LOG_M and (choices := [lane for lane in lanes[chain[-1]].successors if lane not in chain]):
        exits = np.array([_directions(lanes[lane].centerline)[-1] for lane in (chain[-1], *choices)])
        chain.append(choices[np.abs(wrap_angles(exits[1:] - exits[0])).argmin()])
        length += distances(lanes[chain[-1]].centerline)[-1]
    return chain[1:]


def _commands(along: np.ndarray, directions: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """For the first places of a route, where the car has these headings."""
    count = len(headings)
    ahead = np.interp(along[:count, None] + np.linspace(0, TURN_AHEAD_M, TURN_SAMPLES), along, np.unwrap(directions))
    # The route must bend away from both the lane and the car: a lane change is no turn, nor is a kink in the lane.
    left_m = TURN_AHEAD_M * np.sin(ahead - np.stack([directions[:count], headings])[..., None]).mean(axis=-1)
    turns = [(left_m > TURN_OFFSET_M).all(axis=0), (left_m < -TURN_OFFSET_M).all(axis=0)]
    return np.select(turns, [Command.LEFT, Command.RIGHT], Command.STRAIGHT)
