"""From raw logs to scores, against what the official devkit answered."""

import numpy as np
import pytest

from drivegen.datamodules.scene.poses import poses_from_local, poses_of, wrap_angles
from drivegen.evaluators import PDMScorer
from drivegen.evaluators.pdms.closed.planner import best_of, proposals_for


@pytest.fixture(scope="module")
def scorer(openscene):
    return PDMScorer(openscene)


@pytest.fixture(scope="module")
def scenes(scorer, recorded):
    return [scorer.dataset[number] for number in scorer.dataset.numbers_of(recorded["tokens"])]


def test_the_same_scenes_are_found(scorer, recorded):
    assert sorted(scorer.dataset.tokens) == sorted(recorded["tokens"])


def test_every_column_of_every_plan(scorer, recorded):
    result = scorer(recorded["plans"], recorded["tokens"])
    np.testing.assert_allclose(np.stack(result[:7], axis=-1), recorded["scores"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(result.progress_m, recorded["raw_progress"], atol=1e-4, rtol=0)


def test_plans_at_10_hz(scorer, recorded, shared):
    plans = np.load(shared / "vocabulary" / "gtrs_8192.npy")[recorded["vocabulary_rows"][:, :4]]
    result = scorer(plans, recorded["tokens"])
    np.testing.assert_allclose(np.stack(result[:7], axis=-1), recorded["scores_10hz"], atol=1e-4, rtol=0)


def test_rollouts(scorer, scenes, recorded):
    rollouts = scorer.explain(recorded["plans"][:, [0, 5]], recorded["tokens"]).rollout
    origins = np.array([poses_of(scene.ego) for scene in scenes])[:, None, None]
    errors = poses_from_local(origins, rollouts) - recorded["states"][..., :3]
    assert np.linalg.norm(errors[..., :2], axis=-1).max() < 1e-4
    assert np.abs(wrap_angles(errors[..., 2])).max() < 1e-4


def test_pdm_closed(scenes, recorded):
    for row, scene in enumerate(scenes):
        proposals = proposals_for(scene)
        course, poses = proposals.course, best_of(proposals, False)
        areas = scene.road.areas
        lanes = areas["id"][np.isin(areas["owner"], course.route) & (areas["stop_point"] > areas["first_point"])]
        assert set(map(str, lanes)) == set(recorded["route_lane_ids"][row].split())
        length = course.legs[-1].distance + scene.road.points[course.legs[-1].stop_point - 1].distance
        assert length == pytest.approx(recorded["centerline_length"][row], abs=1e-6)
        if not recorded["tied"][row]:
            errors = poses_from_local(poses_of(scene.ego), poses[:41]) - recorded["reference_poses"][row]
            assert np.linalg.norm(errors[:, :2], axis=-1).max() < 1e-3, scene.token
