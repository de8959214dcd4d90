import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.image.fid import _compute_fid

from drivegen.evaluators import InputError, frechet_distance
from drivegen.evaluators.fvd import frechet_interval


def with_moments(mean, covariance, count=50):
    """Samples that have exactly this mean and covariance."""
    noise = np.random.default_rng(0).normal(size=(count, len(mean)))
    white = np.linalg.qr(noise - noise.mean(0))[0] * np.sqrt(count - 1)
    return mean + white @ np.linalg.cholesky(covariance).T


def test_the_closed_form_for_gaussians_with_the_same_axes():
    first, second = with_moments([0, 0, 0], np.diag([1, 4, 9])), with_moments([1, 2, 2], np.diag([4, 4, 1]))
    assert frechet_distance(first, second) == pytest.approx(9 + (1 + 0 + 4), abs=1e-10)


def test_the_closed_form_for_any_two_gaussians_in_the_plane():
    a, b = np.array([[2, 1], [1, 3]]), np.array([[5, -2], [-2, 1]])
    root = np.sqrt(np.trace(a @ b) + 2 * np.sqrt(np.linalg.det(a @ b)))
    assert frechet_distance(with_moments([0, 0], a), with_moments([0, 0], b)) == pytest.approx(
        np.trace(a + b) - 2 * root
    )


@pytest.mark.parametrize(("clips", "width"), [(300, 64), (40, 128)])
def test_it_agrees_with_torchmetrics(clips, width):
    random = np.random.default_rng(1)
    sets = [random.normal(shift, 1, (clips, width)) @ random.normal(size=(width, width)) for shift in (0, 0.2)]
    moments = [torch.tensor(moment) for each in sets for moment in (each.mean(0), np.cov(each.T))]
    assert frechet_distance(*sets) == pytest.approx(_compute_fid(*moments).item(), rel=1e-6)


@given(st.integers(0, 1000), st.integers(2, 12), st.integers(1, 20))
def test_it_is_symmetric_and_ignores_order_and_rotation(seed, clips, width):
    random = np.random.default_rng(seed)
    first, second = random.normal(size=(2, clips, width))
    turn = np.linalg.qr(random.normal(size=(width, width)))[0]
    assert frechet_distance(second[::-1] @ turn, first @ turn) == pytest.approx(
        frechet_distance(first, second), abs=1e-9
    )
    assert frechet_distance(first, first[::-1]) == pytest.approx(0, abs=1e-9)


def test_the_interval_holds_the_distance_of_the_distributions():
    random, drives = np.random.default_rng(2), np.arange(200) // 2
    intervals = [
        frechet_interval(random.normal(0, 1, (200, 2)), random.normal(1, 1, (200, 2)), drives) for _ in range(20)
    ]
    assert sum(low < 2 < high for low, high in intervals) >= 17
    assert max(high - low for low, high in intervals) < 2
    assert frechet_interval(np.eye(3), np.eye(3), np.zeros(3)) is None


def test_one_clip_is_refused():
    with pytest.raises(InputError, match="2 clips or more"):
        frechet_distance(np.ones((1, 4)), np.ones((5, 4)))
