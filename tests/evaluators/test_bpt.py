import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import binomtest, bootstrap, permutation_test

from drivegen.datamodules.errors import InputError
from drivegen.evaluators import average_displacement_error, behavior_permutation_test, final_displacement_error
from drivegen.evaluators.statistics import interval_over_drives
from tests.support import needs_gpu


def sets(scenes, samples=10, seed=0):
    return np.random.default_rng([seed, samples]).normal(size=(scenes, samples, 10, 2)).cumsum(axis=2)


def chamfer(a, b):
    distances = cdist(a, b)
    return (distances.min(axis=0).mean() + distances.min(axis=1).mean()) / 2


def energy(a, b):
    return 2 * cdist(a, b).mean() - cdist(a, a).mean() - cdist(b, b).mean()


@pytest.mark.parametrize("statistic", ["chamfer", "energy"])
def test_it_keeps_95_percent_of_equal_distributions_and_rejects_shifted_ones(statistic):
    real, generated = sets(4000), sets(4000, seed=1)
    result = behavior_permutation_test(real, generated, statistic=statistic)
    assert result.fail_to_reject_rate == pytest.approx(0.95, abs=0.015)
    wilson = binomtest(int((result.p_values >= 0.05).sum()), 4000).proportion_ci(method="wilson")
    assert result.interval == pytest.approx(tuple(wilson))
    shifted = behavior_permutation_test(real[:200], generated[:200] + 4, statistic=statistic)
    assert shifted.fail_to_reject_rate < 0.02
    assert shifted.p_values.min() == 1 / 1001


@pytest.mark.parametrize("statistic", [chamfer, energy])
@pytest.mark.parametrize(("first", "second", "repeats"), [(4, 4, False), (5, 5, True), (3, 6, False), (7, 2, True)])
def test_it_agrees_with_scipy_where_all_splits_are_listed(statistic, first, second, repeats):
    real, generated = sets(3, first), sets(3, second, seed=1) + 1
    if repeats:
        real[:, 1] = generated[:, 0] = real[:, 0]
    result = behavior_permutation_test(real, generated, statistic=statistic.__name__)
    for scene in range(3):
        plans = np.concatenate([real[scene], generated[scene]]).reshape(first + second, -1)
        expected = permutation_test(
            (np.arange(first), np.arange(first, first + second)),
            lambda a, b, plans=plans: round(statistic(plans[a], plans[b]), 10),
            n_resamples=np.inf,
            alternative="greater",
        )
        assert float(result.p_values[scene]) == pytest.approx(expected.pvalue, abs=1e-12)
        assert float(result.statistics[scene]) == pytest.approx(expected.statistic)


@pytest.mark.parametrize("samples", [63, 64, 256])
def test_large_sets_far_apart(samples):
    real, generated = sets(1, samples), sets(1, samples, seed=1) + 100
    result = behavior_permutation_test(real, generated, permutations=200)
    assert float(result.statistics) == pytest.approx(chamfer(real.reshape(samples, -1), generated.reshape(samples, -1)))
    assert float(result.p_values) == 1 / 201


def test_identical_plans_are_all_ties():
    plans = np.repeat(sets(5, 1), 10, axis=1)
    assert behavior_permutation_test(plans, plans).p_values.tolist() == [1] * 5


@given(st.permutations(range(20)), st.integers(1, 20))
def test_a_scenes_p_does_not_depend_on_the_batch(order, count):
    real, generated, rows = torch.tensor(sets(20)), torch.tensor(sets(20, seed=1)), order[:count]
    with torch.autocast("cpu", torch.float16):
        part = behavior_permutation_test(real[rows], generated[rows])
    assert torch.equal(part.p_values, behavior_permutation_test(real, generated).p_values[rows])


@needs_gpu
@pytest.mark.parametrize("statistic", ["chamfer", "energy"])
def test_a_gpu_gives_the_same_p_values(statistic):
    real, generated = torch.tensor(sets(4000)), torch.tensor(sets(4000, seed=1))
    on_gpu = behavior_permutation_test(real.cuda(), generated.cuda(), statistic=statistic).p_values
    assert on_gpu.is_cuda
    assert torch.equal(on_gpu.cpu(), behavior_permutation_test(real, generated, statistic=statistic).p_values)


@pytest.mark.parametrize(
    ("real", "generated", "options", "cause"),
    [
        (sets(2, 3), sets(2, 3), {}, "can never give"),
        (sets(2, 1), sets(2, 19), {}, "can never give"),
        (sets(2), sets(2), {"permutations": 19}, "from 20 to"),
        (sets(2), sets(2), {"permutations": 1e3}, "permutations is 1000.0. Give a whole number"),
        (sets(2), sets(2), {"permutations": 10**6}, "to 100000"),
        (sets(2), sets(2), {"seed": -1}, "seed is -1"),
        (sets(2), sets(2), {"seed": None}, "seed is None"),
        (sets(2), sets(3), {}, "same scenes"),
        (sets(0), sets(0), {}, "same scenes"),
        (sets(2), sets(2) * np.nan, {}, "NaN"),
        (sets(2), sets(2), {"statistic": "mean"}, "chamfer, energy"),
    ],
)
def test_refusals(real, generated, options, cause):
    with pytest.raises(InputError, match=cause):
        behavior_permutation_test(real, generated, **options)


def test_one_drive_gives_no_interval():
    real, generated = sets(4), sets(4, seed=1)
    assert behavior_permutation_test(real, generated, drives=list("aaaa")).interval is None
    assert len(behavior_permutation_test(real, generated, drives=list("aabb")).interval) == 2


def test_displacement_errors():
    logged = np.zeros((1, 10, 3))
    plans = np.arange(1, 11)[:, None] * np.array([[[[3, 4]], [[0, 0]]]])
    assert average_displacement_error(plans, logged).tolist() == [[27.5, 0]]
    assert average_displacement_error(plans[:, 0], logged, horizon_s=1).tolist() == [7.5]
    assert final_displacement_error(plans, logged, horizon_s=0.3, rate_hz=10).tolist() == [[15, 0]]
    for horizon in 5.5, 0.7, 0:
        with pytest.raises(InputError, match="horizon"):
            final_displacement_error(plans, logged, horizon)


def test_the_interval_resamples_drives_not_scenes():
    means = np.random.default_rng(0).random(40)
    interval = interval_over_drives(np.repeat(means, 50)[:, None], np.repeat(np.arange(40), 50))
    expected = bootstrap((means,), np.mean, method="percentile", rng=0).confidence_interval
    assert interval[:, 0] == pytest.approx(tuple(expected), abs=0.008)
    assert interval_over_drives(means[:, None], ["one"] * 40) is None
