import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from drivegen.datamodules.seeds import scene_random
from drivegen.models.planners.baselines import ConstantVelocity


@dataclass(frozen=True)
class Wobbly(ConstantVelocity):
    shift: float = 0.0

    def sample(self, observation, samples, temperature, seed):
        noise = [scene_random(seed, token, "test").normal(size=(samples, 1, 3)) for token in observation.tokens]
        return self.plan(observation)[:, None] + temperature * torch.tensor(np.array(noise)) + self.shift


@pytest.fixture
def evaluate(drivegen, town, tmp_path):
    def run(out, *settings):
        wobbly = "model=constant_velocity", f"model._target_={__name__}.Wobbly"
        drivegen("evaluate", f"data={town}", *wobbly, "samples=10", f"out={out}", *settings)
        return dict(np.load(tmp_path / out / "plans.npz")), json.loads((tmp_path / out / "summary.json").read_text())

    return run


def test_samples_are_stored_beside_the_plan_and_do_not_depend_on_the_batch(evaluate):
    (first, summary), (second, _), (other, _) = evaluate("a"), evaluate("b", "batch_size=5"), evaluate("c", "seed=1")
    assert (first["plans"].shape, first["samples"].shape) == ((36, 8, 3), (36, 10, 8, 3))
    assert np.array_equal(first["samples"], second["samples"])
    assert not np.isclose(first["samples"], other["samples"]).any()
    assert summary["measures"]["min_ade_4s"] < summary["measures"]["ade_4s"]


def test_bpt_keeps_the_same_planner_and_rejects_a_shifted_one(evaluate):
    evaluate("real")
    bpt = "evaluator=bpt", "evaluator.metrics.bpt.reference=real/plans.npz", "seed=1"
    assert evaluate("same", *bpt)[1]["measures"]["bpt_fail_to_reject"] > 0.8
    assert evaluate("shifted", *bpt, "+model.shift=5")[1]["measures"]["bpt_fail_to_reject"] == 0


def test_a_deterministic_planner_has_no_samples(refusal, town):
    assert "always gives the same plan" in refusal("evaluate", f"data={town}", "model=human", "samples=4")
