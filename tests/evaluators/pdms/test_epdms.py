"""v2, against what its devkit answered and on a street small enough to work out on paper."""

import itertools
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import shapely
from scipy.signal import savgol_filter

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.preparation import prepare
from drivegen.datamodules.scene.log import LIGHT, Kind
from drivegen.datamodules.scene.map_building import Shape, build_road_map
from drivegen.datamodules.scene.poses import poses_from_local, poses_of
from drivegen.datamodules.scene.road_map import Area
from drivegen.datamodules.tables import table
from drivegen.evaluators import InputError, PDMScorer
from drivegen.evaluators.evaluator import Evaluator
from drivegen.evaluators.metrics import PDMS
from drivegen.evaluators.pdms.closed.planner import PDMClosed, best_of, proposals_for
from drivegen.evaluators.pdms.filters import filter_matrix, taps_of
from drivegen.evaluators.pdms.reference import pdms_references
from tests.support import NOW, Other, Street, prepare_from, straight


@pytest.fixture(scope="module")
def scorer(openscene):
    return PDMScorer(openscene, metric="epdms")


@pytest.fixture(scope="module")
def answers(shared, recorded):
    answers = dict(np.load(shared / "expected" / "epdms_v2.npz"))
    return answers | {"plans": recorded["plans"][:, answers["plan_indices"]]}


def test_every_column_of_every_plan(scorer, answers):
    result = scorer.score_run(answers["plans"], answers["tokens"])
    assert result._fields[:10] == scorer.metric.columns == tuple(answers["columns"])
    np.testing.assert_allclose(np.stack(result[:10], axis=-1), answers["scores"], atol=1e-4, rtol=0)


def test_pdm_closed_chooses_by_the_extended_score(scorer, answers, recorded):
    differs = np.abs(answers["reference_poses"] - recorded["reference_poses"]).max(axis=(1, 2)) > 0.01
    assert differs.sum() > 50
    for row in np.flatnonzero(differs & ~answers["tied"]):
        scene = scorer.dataset[scorer.dataset.numbers_of([answers["tokens"][row]])[0]]
        poses = poses_from_local(poses_of(scene.ego), best_of(proposals_for(scene), is_extended=True)[:41])
        np.testing.assert_allclose(poses[:, :2], answers["reference_poses"][row, :, :2], atol=1e-3, rtol=0)


def test_a_plain_call_leaves_out_two_frame_comfort(scorer, answers):
    result = pickle.loads(pickle.dumps(scorer))(answers["plans"], answers["tokens"])
    assert np.isnan(result.two_frame_extended_comfort).all()
    np.testing.assert_allclose(np.stack(result[:8], axis=-1), answers["scores"][..., :8], atol=1e-4, rtol=0)
    gate, terms = answers["scores"][..., :4].prod(axis=-1), answers["scores"][..., 4:8]
    np.testing.assert_allclose(result.score, gate * (terms @ [5, 5, 2, 2]) / 14, atol=1e-4, rtol=0)


def test_a_run_may_come_in_any_order_and_needs_a_valid_plan_for_the_frame_before(scorer, answers):
    plans, tokens, expected = answers["plans"][:, 0].copy(), answers["tokens"], answers["scores"][:, 0, 8].copy()
    in_time = np.argsort(scorer.dataset.numbers_of(tokens))
    (missing, after_missing), (invalid, after_invalid) = in_time[1:3], in_time[4:6]
    assert not np.isnan(expected[[after_missing, after_invalid]]).any()
    plans[invalid, 2] = np.nan
    expected[[after_missing, invalid, after_invalid]] = np.nan, 0, np.nan
    rows = np.random.default_rng(0).permutation(np.delete(np.arange(len(tokens)), missing))
    np.testing.assert_array_equal(scorer.score_run(plans[rows], tokens[rows])[8], expected[rows])
    with pytest.raises(InputError, match="tokens repeat"):
        scorer.score_run(plans[:2], [tokens[0]] * 2)


def test_wild_plans_score_in_range(scorer):
    random = np.random.default_rng(0)
    plans = random.normal(size=(34, 20, 8, 3)) * 10.0 ** random.integers(-3, 7, size=(34, 20, 1, 1))
    result = scorer(plans, scorer.dataset.tokens[::10])
    columns = np.stack([*result[:8], result.score])
    assert ((columns >= 0) & (columns <= 1)).all()
    assert not result.valid.all()
    assert not np.stack(result)[:, ~result.valid].any()


def test_a_dataset_without_its_tables_still_serves_v1(tmp_path):
    prepare(Street(), tmp_path, {"pdms": pdms_references}, {}, 1)
    assert PDMScorer(tmp_path)([straight(10)], ["s"]).score == pytest.approx(1)
    with pytest.raises(InputError, match=r"without the tables of EPDMS v2.2. Run `drivegen prepare`"):
        PDMScorer(tmp_path, metric="epdms")
    # Not only after an epoch of training.
    with pytest.raises(InputError, match="without the tables"):
        Evaluator(PDMClosed(), [Dataset(tmp_path)], {"pdms": PDMS(name="epdms")})
    with pytest.raises(InputError, match="pdms or epdms"):
        PDMScorer(tmp_path, metric="v2")


@pytest.mark.parametrize(("window", "order", "derivative"), [(8, 2, 0), (15, 2, 1), (5, 2, 2), (5, 3, 2)])
@pytest.mark.parametrize("count", [15, 36, 56])
def test_the_filters_are_scipys(window, order, derivative, count):
    signal = np.random.default_rng(0).normal(size=count)
    expected = savgol_filter(signal, window, order, deriv=derivative, delta=0.1)
    np.testing.assert_allclose(filter_matrix(taps_of(window, order, derivative), count) @ signal, expected, atol=1e-8)


@dataclass
class Crossing(Street):
    """The street with a lane of the route from `light` to 10 m on, which is red in the frames `red`."""

    light: float = 46.0
    red: tuple = ()
    junction: tuple = (200, 210)
    earlier_acceleration: tuple = (0, 0)
    frame_us: int = 500_000

    def read_map(self, map_name):
        def lane(number, owner, start, stop, y):
            line = shapely.segmentize(shapely.LineString([(start, y), (stop, y)]), 1)
            return Shape(Area.LANE, number, shapely.box(start, y - 2, stop, y + 2), owner, line, self.limit)

        shapes = [Shape(Area.ROADBLOCK, number, shapely.box(-100, y - 2, 300, y + 2)) for number, y in [(1, 0), (2, 4)]]
        shapes += [lane(11, 1, -100, 300, 0), lane(12, 2, 300, -100, 4), lane(13, 1, self.light, self.light + 10, 0)]
        start, stop = self.junction
        return build_road_map([*shapes, Shape(Area.INTERSECTION, 21, shapely.box(start, -2, stop, 6))], [], [])

    def read_log(self, log_name):
        recording = super().read_log(log_name)
        frames = recording.log.frames
        frames["time_us"], frames["acceleration"][:NOW] = (
            np.arange(len(frames)) * self.frame_us,
            self.earlier_acceleration,
        )
        lights = table(LIGHT, len(self.red), lane_id=13, frame=np.add(self.red, NOW), is_red=True)
        return recording._replace(log=recording.log._replace(lights=lights))


@pytest.fixture
def street(tmp_path):
    folders = itertools.count()

    def scorer_of(*others, **settings):
        folder = prepare_from(Crossing(list(others), **settings), tmp_path / str(next(folders)))
        return PDMScorer(folder, metric="epdms")

    return scorer_of


@pytest.mark.parametrize(("red", "compliance"), [((), 1), ((0, 1, 2, 3), 1), ((7,), 0), ((8,), 0), ((9, 10), 1)])
def test_a_red_light_counts_while_the_car_touches_its_lane(street, red, compliance):
    # The human's nose ends at 44 m. This plan's passes 46 m after 3.5 s.
    result = street(red=red)([straight(12)], ["s"])
    assert (result.traffic_light_compliance, result.score > 0) == (compliance, compliance)


def test_what_the_human_broke_is_forgiven_unless_it_cost_only_half(street):
    assert street(light=30, red=(6,))([straight(10)], ["s"]).traffic_light_compliance == 1
    assert street(Other(30))([straight(10)], ["s"]).score == pytest.approx(1)
    assert street(Other(30, kind=Kind.TRAFFIC_CONE))([straight(10)], ["s"]).no_at_fault_collisions == 0.5


def test_traffic_ends_after_4_s_and_leaves_out_what_touches_the_car_at_the_start(street):
    assert street(Other(48, frames=(8,)))([straight(12)], ["s"]).no_at_fault_collisions == 0
    assert street(Other(48, frames=(9,)))([straight(12)], ["s"]).no_at_fault_collisions == 1
    # It outruns the human, and this plan drives back into it.
    touching, clear = (street(Other(x, speed=10))([straight(14)], ["s"]) for x in (5.9, 6.2))
    assert (touching.no_at_fault_collisions, clear.no_at_fault_collisions) == (1, 0)


def test_the_oncoming_lane_is_a_gate_but_in_an_intersection(street):
    result = street()([straight(10, left=3)], ["s"])
    assert (result.driving_direction_compliance, result.score) == (0, 0)
    assert result.ego_progress > 0.9
    assert street(junction=(10, 60))([straight(10, left=3)], ["s"]).driving_direction_compliance == 1


@pytest.mark.parametrize("junction", [(200, 210), (14.5, 22.5)])
def test_lane_keeping_is_a_plain_count_of_ticks(street, junction):
    random, scorer = np.random.default_rng(0), street(junction=junction)
    time, (size, rate) = np.arange(1, 41) * 0.1, random.uniform([0.3, 0.3], [1.6, 2.5], (300, 2)).T[..., None]
    left, heading = size * np.sin(rate * time), np.arctan(size * rate * np.cos(rate * time) / 10)
    plans = np.stack(np.broadcast_arrays(10 * time, left, heading), axis=-1)[None]
    rollouts, expected = scorer.explain(plans, ["s"]).rollout[0], []
    for x, y, heading in rollouts.swapaxes(1, 2):
        x, y = x + 1.461 * np.cos(heading), y + 1.461 * np.sin(heading)
        is_off = np.abs(y[(x < junction[0]) | (x > junction[1])]) > 0.5
        expected.append("1" * 20 not in "".join(map(str, is_off.astype(int))))
    assert min(np.bincount(expected)) >= 10
    np.testing.assert_array_equal(scorer(plans, ["s"]).lane_keeping[0], expected)


@pytest.mark.parametrize(
    ("earlier", "frame_us", "comfort"),
    [((0, 0), 500_000, 1), ((3, 0), 500_000, 0), ((0, 5.5), 500_000, 0), ((0, 4), 500_000, 1), ((3, 0), 10**8, 1)],
)
def test_history_comfort_judges_the_logged_past_too(street, earlier, frame_us, comfort):
    # With frames 100 s apart, the last 4 s have almost reached the scene's own acceleration.
    assert street(earlier_acceleration=earlier, frame_us=frame_us)([straight(10)], ["s"]).history_comfort == comfort
