import csv
import json

import numpy as np
import pytest

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.scene.planner import ego_history
from drivegen.datamodules.scene.poses import poses_of, poses_to_local
from drivegen.evaluators import PDMScorer
from drivegen.evaluators.closed_loop.driving import ClosedLoop, OpenLoop, at_2_hz
from drivegen.evaluators.closed_loop.observing import ego_histories
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.pdms.closed.planner import OFFICIAL, best_of, proposals_for
from drivegen.evaluators.pdms.horizons import score_over
from drivegen.models.planners.baselines import ConstantVelocity, Human


def stage_of(folder, ticks, numbers=None):
    dataset = Dataset(folder)
    numbers = np.arange(len(dataset)) if numbers is None else np.array(numbers)
    return Stage(dataset, numbers, np.full(len(numbers), ticks))


def test_planning_once_for_4_s_gives_the_devkits_rollout(openscene, recorded):
    class Once:
        def plan(self, observation):
            return recorded["plans"][:, 5]

    stage = stage_of(openscene, 40, Dataset(openscene).numbers_of(recorded["tokens"]))
    trace = ClosedLoop(duration_s=4, rate_hz=0.25).drive(Once(), stage).fleet.trace
    np.testing.assert_allclose(poses_of(trace)[..., :2], recorded["states"][:, 1, :, :2], atol=1e-4, rtol=0)


def test_replanning_starts_with_the_plan_that_prepare_makes(openscene):
    stage = stage_of(openscene, 40)
    ours, exact = (
        OFFICIAL.drive(Simulation(stage)),
        np.array([best_of(proposals_for(scene), False) for scene in stage.scenes]),
    )
    # Its corridor and its speed limit are found in another way, which changes the leader in a few scenes.
    assert (np.abs(ours - exact).max(axis=(1, 2)) < 1e-3).mean() > 0.9


def test_the_expert_scores_over_0_9_and_constant_velocity_far_less(town):
    stage = stage_of(town, 150)
    assert ClosedLoop().run(Human(), stage).terms["score"].mean() >= 0.9
    assert ClosedLoop().run(ConstantVelocity(), stage).terms["score"].mean() < 0.4
    assert OpenLoop().run(Human(), stage).terms["score"].mean() == pytest.approx(1)


@pytest.mark.parametrize("traffic", ["replayed", "reactive"])
def test_a_scenes_drive_does_not_depend_on_its_batch(town, traffic):
    loop = ClosedLoop(duration_s=5, traffic=traffic)
    together, alone = (loop.drive(OFFICIAL, stage_of(town, 50, each)).fleet.trace for each in ([3, 20, 34], [20]))
    np.testing.assert_array_equal(together[1], alone[0])


def test_along_the_log_a_planner_sees_what_the_dataset_holds(town):
    class Watching:
        sensors, seen = ("clip", "view", "lidar"), []

        def plan(self, observation):
            self.seen.append(observation)
            return ConstantVelocity().plan(observation)

    OpenLoop(duration_s=7).run(Watching(), stage_of(town, 70, [4]))
    # The next scene is 2 s later.
    for seen, number in (Watching.seen[0], 4), (Watching.seen[2], 5):
        stored = Samples(Dataset(town), Watching.sensors)[number]
        assert np.abs(seen.clip.video[0].numpy().astype(int) - stored.clip.video).mean() < 3
        assert np.abs(seen.view[0].numpy().astype(int) - stored.view).mean() < 1
        assert np.abs(seen.lidar[0].numpy() - stored.lidar).mean() < 0.01
        for ours, theirs in zip(seen.ego, stored.ego, strict=True):
            np.testing.assert_allclose(ours[0], theirs, atol=1e-4)


def test_the_camera_goes_where_the_car_goes(town):
    class Stopping:
        sensors, seen = ("clip",), []

        def plan(self, observation):
            self.seen.append(observation.clip)
            return np.zeros((1, 8, 3))

    simulation = ClosedLoop(duration_s=5, rate_hz=0.5).drive(Stopping(), stage_of(town, 50, [4]))
    poses, clip = poses_of(simulation.fleet.trace[0]), Stopping.seen[1]
    np.testing.assert_allclose(clip.poses[0], poses_to_local(poses[20], poses[4:21]), atol=1e-4)
    assert (
        np.abs(clip.video[0, -1].numpy().astype(int) - Samples(Dataset(town), ("clip",))[5].clip.video[-1]).mean() > 3
    )


def test_ego_status_at_the_start_is_the_logs(openscene):
    stage = stage_of(openscene, 40)
    logged = map(np.array, zip(*map(ego_history, stage.scenes), strict=True))
    for ours, theirs in zip(ego_histories(Simulation(stage)), logged, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_shorter_horizon_forgives_later_faults(town):
    stage, scorer = stage_of(town, 50), PDMScorer(town)
    reference, numbers = OFFICIAL.drive(Simulation(stage)), np.arange(36)
    straight = np.zeros((36, 8, 3))
    straight[..., 0] = stage.cars["velocity_x"][:, None] * np.arange(1, 9) / 2
    short, whole = (score_over(stage.world, numbers, straight, reference, ticks) for ticks in (10, 40))
    np.testing.assert_array_equal(whole, scorer(straight, scorer.dataset.tokens).score)
    assert short.mean() > whole.mean() + 0.2
    assert score_over(stage.world, numbers, at_2_hz(reference), reference, 30).mean() > 0.8


def test_short_logs_are_refused_or_reported(drivegen, refusal, openscene, tmp_path):
    command = "evaluate", f"data={openscene}", "model=idm", "metric=cls"
    assert "shorten=true" in refusal(*command, "out=a")
    assert "end with their logs" in drivegen(*command, "metric.shorten=true", "out=a")
    with (tmp_path / "a/measures.csv").open() as file:
        seconds = np.array([float(row["duration_s"]) for row in csv.DictReader(file)])
    assert (len(seconds), seconds.min()) == (332, 5)
    assert seconds.max() > 10
    states = np.load(tmp_path / "a/rollouts.npz")["states"]
    np.testing.assert_allclose(np.isfinite(states[..., 0]).sum(axis=1), seconds * 10 + 1)


def test_results_of_two_ways_to_simulate_are_not_compared(drivegen, refusal, town, tmp_path):
    command = "evaluate", f"data={town}", "metric=cls", "metric.duration_s=3"
    drivegen(*command, "-m", "model=human,idm", "out=a")
    assert "idm" in drivegen("compare", "results=a")
    drivegen(*command, "model=idm", "metric.traffic=reactive", "out=b")
    assert "reactive" in refusal("compare", "results=[a,b]")
    drivegen("evaluate", f"data={town}", "metric=ols", "model=human", "out=c")
    assert json.loads((tmp_path / "c/summary.json").read_text())["score"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("metric.rate_hz=3", "divides 10 Hz"),
        ("metric.duration_s=99", "to 30"),
        ("metric.traffic=idm", "reactive"),
        ("submission=true", "team"),
        ("samples=4", "without samples"),
    ],
)
def test_bad_settings(refusal, town, setting, cause):
    assert cause in refusal("evaluate", f"data={town}", "model=idm", "metric=cls", setting)
