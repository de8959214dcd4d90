"""Each rule on a street small enough to work out on paper. The car's nose is 4.049 m ahead of its rear axle."""

import itertools

import numpy as np
import pytest
from scipy.signal import savgol_filter

from drivegen.datamodules.scene.log import Kind
from drivegen.evaluators import PDMScorer
from drivegen.evaluators.pdms.filters import filters_for
from tests.support import Other, Street, prepare_from, straight


@pytest.fixture
def drive(tmp_path):
    folders = itertools.count()

    def run(plan, *others, **street):
        scorer = PDMScorer(prepare_from(Street(list(others), **street), tmp_path / str(next(folders))))
        return scorer([plan], ["s"]), scorer.explain([plan], ["s"])

    return run


def test_an_empty_road_at_the_limit_is_perfect(drive):
    result, why = drive(straight(10))
    assert np.concatenate(result[:8]) == pytest.approx(1)
    assert result.progress_m == pytest.approx(40, abs=0.01)
    assert np.isnan([why.collision_s, why.too_close_s, why.off_road_s]).all()
    assert why.collision_track[0] == why.off_road_area[0] == ""


def test_hitting_a_parked_car(drive):
    # Its tail is at 28 m, which the nose reaches after 2.395 s, and the nose's projection 0.9 s sooner.
    result, why = drive(straight(10), Other(80), Other(30))
    assert (result.no_at_fault_collisions, result.time_to_collision_within_bound, result.score) == (0, 0, 0)
    assert (why.collision_s, why.collision_track, why.too_close_s, why.too_close_track) == (
        2.4,
        "other1",
        1.5,
        "other1",
    )


def test_a_static_object_halves_the_gate_and_the_progress(drive):
    # It appears after the scene's moment, so PDM-Closed runs into it too, and both progresses are halved.
    result, _ = drive(straight(10), Other(30, kind=Kind.TRAFFIC_CONE, frames=(1, 10)))
    assert result.no_at_fault_collisions == 0.5
    assert result.score == pytest.approx(0.5 * (5 * 1 + 5 * 0 + 2) / 12)


def test_being_hit_from_behind_is_no_fault(drive):
    assert drive(straight(10), Other(-15, speed=20))[0].no_at_fault_collisions == 1


def test_a_standing_car_is_never_at_fault(drive):
    assert drive(straight(0), Other(20, speed=-10), speed=0)[0].no_at_fault_collisions == 1


def test_a_side_collision_counts_only_across_lanes(drive):
    assert drive(straight(10), Other(0, 5, speed=10, sideways=-1))[0].no_at_fault_collisions == 1
    assert drive(straight(10, left=2), Other(0, 3.6, speed=10))[0].no_at_fault_collisions == 0


@pytest.mark.parametrize(("frames", "score"), [((9,), 0), ((0, 10), 0), ((0, 1), 1), ((8, 9), 1)])
def test_a_track_stays_if_seen_once_and_otherwise_lasts_between_its_sightings(drive, frames, score):
    assert drive(straight(10), Other(30, frames=frames))[0].no_at_fault_collisions == score


def test_tailgating_without_a_collision(drive):
    # The leader's tail stays 1 m ahead at the end, where 0.9 s at 2 m/s more would close 1.8 m.
    result, _ = drive(straight(10), Other(4.049 + 2 + 9, speed=8))
    assert (result.no_at_fault_collisions, result.time_to_collision_within_bound) == (1, 0)


def test_leaving_the_road_names_the_corner_and_the_area(drive):
    result, why = drive(straight(10, left=-2))
    assert (result.drivable_area_compliance, result.ego_progress, result.score) == (0, 0, 0)
    assert why.off_road_area == "1"
    assert -2.2 < why.off_road_point[0, 1] < -2
    assert why.off_road_point[0, 0] == pytest.approx(10 * why.off_road_s[0] + 4.049, abs=0.3)


@pytest.mark.parametrize(("speed", "compliance"), [(4, 0.5), (10, 0)])
def test_the_oncoming_lane_costs_direction_but_not_score(drive, speed, compliance):
    result, _ = drive(straight(speed, left=3), speed=speed, limit=speed)
    assert result.driving_direction_compliance == compliance
    assert result.score > 0.8


def test_progress_is_a_share_of_the_reference_unless_that_is_short(drive):
    assert drive(straight(0), speed=0)[0].score == pytest.approx(7 / 12)
    assert drive(straight(0), Other(9), speed=0)[0].score == 1


def test_a_dead_stop_from_speed_is_uncomfortable(drive):
    assert drive(straight(0), speed=15)[0].comfort == 0


@pytest.mark.parametrize("ticks", [20, 40, 80])
def test_the_filters_are_scipys(ticks):
    filters, signal = filters_for(ticks), np.random.default_rng(0).normal(size=ticks + 1)
    jerk = savgol_filter(savgol_filter(signal, 8, 2), ticks + 1, 2, deriv=1, delta=0.1)
    np.testing.assert_allclose(filters.jerk @ signal, jerk[[0, -1]], atol=1e-9)
    parabola = np.polynomial.polynomial.polyval(np.arange(ticks + 1), filters.trend @ signal)
    np.testing.assert_allclose(parabola, savgol_filter(signal, ticks + 1, 2), atol=1e-9)
    np.testing.assert_allclose(filters.yaw_rate @ signal[:5], savgol_filter(signal[:5], 5, 2, deriv=1, delta=0.1))
    np.testing.assert_allclose(
        filters.yaw_acceleration @ signal[:5], savgol_filter(signal[:5], 5, 3, deriv=2, delta=0.1)
    )
    # The logged lateral acceleration is checked at the first tick alone.
    assert np.abs(savgol_filter(np.eye(ticks + 1)[0], ticks + 1, 2)).max() == pytest.approx(filters.trend[0, 0])
