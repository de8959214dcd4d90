"""Each term of CLS and OLS on a straight street, with an answer worked out from nuPlan's definition."""

from itertools import count

import numpy as np
import pytest

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.log import Kind
from drivegen.datamodules.tables import table
from drivegen.evaluators.closed_loop.cls import ClosedLoopScore
from drivegen.evaluators.closed_loop.driving import ClosedLoop, OpenLoop
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.closed_loop.state import TICK
from drivegen.models.planners.baselines import ConstantVelocity, Human
from tests.support import Other, Street, prepare_from

TIME = np.arange(151) / 10
THROUGHOUT = tuple(range(31))
# From the rear axle.
NOSE_M, HALF_WIDTH_M = 1.461 + 2.588, 1.1485


@pytest.fixture
def staged(tmp_path):
    """15 s of the street, on which the logged car keeps its speed, 10 m/s unless another is given."""
    numbers = count()

    def make(*others, **street):
        folder = prepare_from(Street(list(others), frames=34, **street), tmp_path / str(next(numbers)))
        return Stage(Dataset(folder), np.array([0]), np.array([150]))

    return make


def terms_of(stage, ticks=150, **columns):
    """Of a car that is put in these states, by default the logged ones."""
    states, simulation = table(TICK, len(TIME), **{"x": 10 * TIME, "velocity_x": 10} | columns), Simulation(stage)
    for state in states[1:]:
        simulation.step(state)
    return {name: value.item() for name, value in ClosedLoopScore(simulation)(ticks).items()}


def test_the_logged_drive_scores_1_in_every_term(staged):
    assert set(terms_of(staged()).values()) == {1}


@pytest.mark.parametrize(
    ("speed", "progress", "is_enough"),
    [(12, 1, 1), (5, 0.5, 1), (2.1, 0.21, 1), (1.9, 0.19, 0), (0, 2 / 150, 0), (-0.2, 0, 0)],
)
def test_progress_is_a_share_of_the_experts_and_under_a_fifth_scores_0(staged, speed, progress, is_enough):
    terms = terms_of(staged(limit=20), x=speed * TIME, velocity_x=speed)
    assert (terms["ego_progress"], terms["making_progress"]) == (pytest.approx(progress), is_enough)
    assert terms["score"] == pytest.approx(is_enough * (5 * progress + 5 + 4 + 2) / 16)


def test_waiting_where_the_expert_waits_is_full_progress(staged):
    assert terms_of(staged(speed=0), x=0, velocity_x=0)["score"] == 1


@pytest.mark.parametrize(("limit", "compliance"), [(10, 1), (9, 1 - 151 / 150 / 2.23), (7, 0), (np.nan, 1)])
def test_speeding_costs_its_mean_over_2_23(staged, limit, compliance):
    terms = terms_of(staged(limit=limit))
    assert terms["speed_limit_compliance"] == pytest.approx(compliance)
    assert terms["score"] == pytest.approx((12 + 4 * compliance) / 16)


@pytest.mark.parametrize(("speed", "compliance"), [(1.7, 1), (1.9, 0.5), (5.4, 0.5), (5.5, 0)])
def test_eleven_moves_against_a_lane_may_add_up_to_2_m_or_6_m(staged, speed, compliance):
    assert terms_of(staged(), x=speed * TIME, y=4, velocity_x=speed)["driving_direction_compliance"] == compliance


@pytest.mark.parametrize(("ticks", "compliance"), [(23, 1), (28, 0.5)])
def test_the_last_moves_of_a_shorter_drive_are_judged_with_those_before_them(staged, ticks, compliance):
    # With the oncoming lane for 2 s, and then against it.
    terms = terms_of(staged(), ticks, x=10 * np.abs(TIME - 2) - 20, y=4)
    assert terms["driving_direction_compliance"] == compliance


@pytest.mark.parametrize(("beyond", "compliance"), [(0.28, 1), (0.32, 0)])
def test_a_corner_may_leave_the_road_by_30_cm(staged, beyond, compliance):
    terms = terms_of(staged(), y=HALF_WIDTH_M - 2 - beyond)
    assert terms["drivable_area_compliance"] == terms["score"] == compliance


@pytest.mark.parametrize(
    ("kinds", "score"), [([Kind.VEHICLE], 0), ([Kind.TRAFFIC_CONE], 0.5), ([Kind.TRAFFIC_CONE] * 2, 0)]
)
def test_one_object_may_be_hit_for_half_the_score(staged, kinds, score):
    terms = terms_of(staged(*(Other(60 + 40 * row, kind=kind, frames=THROUGHOUT) for row, kind in enumerate(kinds))))
    assert (terms["no_at_fault_collisions"], terms["time_to_collision_within_bound"]) == (score, 0)


def test_being_hit_from_behind_is_no_fault(staged):
    assert terms_of(staged(Other(-30, speed=15, frames=THROUGHOUT)))["score"] == 1


@pytest.mark.parametrize(("last_gap", "is_safe"), [(1.9, 1), (1.7, 0)])
def test_closing_at_2_mps_is_too_close_within_1_8_m(staged, last_gap, is_safe):
    terms = terms_of(staged(Other(NOSE_M + 2 + 30 + last_gap, speed=8, frames=THROUGHOUT)))
    assert (terms["no_at_fault_collisions"], terms["time_to_collision_within_bound"]) == (1, is_safe)


@pytest.mark.parametrize(("peak", "comfort"), [(-4.0, 1), (-4.1, 0), (2.35, 1), (2.45, 0)])
def test_comfort_bounds_a_slow_swell_of_acceleration(staged, peak, comfort):
    terms = terms_of(staged(), acceleration_x=peak * np.sin(np.pi * TIME / 15))
    assert (terms["comfort"], terms["score"]) == (comfort, (14 + 2 * comfort) / 16)


def test_reactive_traffic_stops_behind_a_standing_car_that_replayed_traffic_drives_through(staged):
    stage = staged(Other(-50, speed=8, frames=THROUGHOUT), Other(-70, speed=8, frames=THROUGHOUT), speed=0)
    replayed, reactive = (
        ClosedLoop(traffic=each).drive(ConstantVelocity(), stage).fleet for each in ("replayed", "reactive")
    )
    assert replayed.actors["is_hit"].all()
    np.testing.assert_allclose(replayed.now["x"], [70, 50])
    assert not reactive.actors["is_hit"].any()
    gaps = np.diff([*reactive.now["x"][::-1] + 2, 1.461 - 2.588]) - [4, 0]
    assert ((gaps > 0.5) & (gaps < 3)).all()
    assert reactive.now["velocity_x"].max() < 0.5


def test_reactive_traffic_with_a_free_road_keeps_to_its_log(staged):
    stage = staged(Other(30, speed=12, frames=THROUGHOUT))
    assert ClosedLoop(traffic="reactive").drive(Human(), stage).fleet.now["x"] == pytest.approx(30 + 12 * 15)


def test_a_reactive_vehicle_brakes_no_harder_than_its_limit_and_not_for_one_alongside(staged):
    stage = staged(
        Other(-20, speed=8, frames=THROUGHOUT),
        Other(20, y=4, speed=8, frames=THROUGHOUT),
        Other(21, y=5.9, speed=8, frames=THROUGHOUT),
        speed=0,
    )
    simulation, speeds = Simulation(stage, is_reactive=True), []
    for _ in range(60):
        simulation.follow_log(1)
        speeds.append(simulation.fleet.now["velocity_x"].copy())
    assert np.diff(speeds, axis=0).min(axis=0) == pytest.approx([-0.2, 0, 0], abs=1e-5)


@pytest.mark.parametrize("cut", [np.s_[:, :20], np.s_[:0]])
def test_plans_of_another_shape_never_reach_the_kernels(staged, cut):
    class Odd(Human):
        def drive(self, present):
            return present.logged_drive()[cut]

    with pytest.raises(InputError, match=r"Odd\.drive"):
        ClosedLoop().run(Odd(), staged())


def test_open_loop_scores_of_other_horizons_are_other_versions(staged):
    stage, short = staged(), OpenLoop(horizon_s=3)
    assert (
        OpenLoop().run(Planning(), stage).version
        != OpenLoop().run(Planning(poses=8), stage).version
        == short.run(Human(), stage).version
    )


class Planning:
    """At 10 m/s but for these errors."""

    def __init__(self, too_fast=0.0, left=0.0, turn=0.0, poses=10):
        time = np.arange(1, poses + 1) / 2
        # The score is of the car's centre, so it turns about that.
        x, y = (10 + too_fast) * time + 1.461 * (1 - np.cos(turn)), left - 1.461 * np.sin(turn)
        self.poses = np.column_stack(np.broadcast_arrays(x, y, turn))

    def plan(self, observation):
        return np.stack([self.poses] * len(observation.tokens))


@pytest.mark.parametrize(
    ("planner", "expected"),
    [
        (Planning(), [1, 1, 1, 1, 1, 1]),
        (Planning(left=2), [1, 0.75, 0.75, 1, 1, 5.5 / 6]),
        # 1, 2 and 3 m off within 3 s, and up to 5 m within 5 s.
        (Planning(too_fast=1), [1, 1 - 2.5 / 8, 1 - 4 / 8, 1, 1, (5.5 / 8 + 0.5 + 4) / 6]),
        (Planning(too_fast=1, poses=8), [1, 1 - 2 / 8, 1 - 3 / 8, 1, 1, (11 / 8 + 4) / 6]),
        (Planning(turn=0.2), [1, 1, 1, 0.75, 0.75, 5 / 6]),
        (Planning(left=6.1), [0, 1.9 / 8, 1.9 / 8, 1, 1, 0]),
        (Planning(too_fast=1.7), [0, 1 - 4.25 / 8, 1 - 6.8 / 8, 1, 1, 0]),
        (Planning(left=np.nan), [0] * 6),
    ],
)
def test_open_loop_terms(staged, planner, expected):
    assert [each.item() for each in OpenLoop().run(planner, staged()).terms.values()] == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize(("misses", "is_within"), [(3, 1), (4, 0)])
def test_three_tenths_of_the_plans_may_miss(staged, misses, is_within):
    class Sometimes:
        asked = count()

        def plan(self, observation):
            return Planning(left=7 * (next(self.asked) < misses)).plan(observation)

    assert OpenLoop().run(Sometimes(), staged()).terms["miss_rate_within_bound"] == is_within
    assert next(Sometimes.asked) == 11


def test_a_plan_with_nan_scores_0_in_closed_loop(staged):
    terms, is_valid, *_ = ClosedLoop().run(Planning(left=np.nan), staged())
    assert (is_valid.item(), terms["score"].item()) == (False, 0)
