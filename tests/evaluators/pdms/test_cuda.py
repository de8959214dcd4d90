import os
import subprocess
import sys
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

from drivegen.evaluators import PDMScorer
from drivegen.evaluators.pdms.score import Batch
from drivegen.evaluators.pdms.totals import SCORE_ROWS
from tests.support import Other, Street, needs_gpu, prepare_from, straight

SIMULATE = """
import sys
import numpy as np
from drivegen.evaluators import PDMScorer

scorer, job = PDMScorer(sys.argv[1], device="cuda"), np.load(sys.argv[2])
why = scorer.explain(job["plans"][:4], job["tokens"][:4])
scores = np.stack(scorer(job["plans"], job["tokens"]))
extended = PDMScorer(sys.argv[1], device="cuda", metric="epdms")
run = np.stack(extended.score_run(job["run_plans"], job["run_tokens"]))
shared = np.stack(extended.score_vocabulary(job["plans"][0, :3], job["tokens"][:3]))
np.savez(sys.argv[3], scores=scores, run=run, shared=shared, rollout=why.rollout, collision_s=why.collision_s)
"""


def test_the_simulator_agrees_with_the_cpu(openscene, recorded, shared, tmp_path):
    plans, tokens = recorded["plans"][::9, ::5].copy(), recorded["tokens"][::9]
    plans[0, 0, 3] = np.nan
    # For v2, the first scene to fail each of its columns, and the scene before it.
    answers = np.load(shared / "expected" / "epdms_v2.npz")
    rows = np.unique((answers["scores"][1:, 1:3] == 0).any(axis=1).argmax(axis=0)[:, None] + [0, 1])
    run = {"run_plans": recorded["plans"][rows][:, answers["plan_indices"][:3]], "run_tokens": recorded["tokens"][rows]}
    np.savez(tmp_path / "job.npz", plans=plans, tokens=tokens, **run)
    command = [sys.executable, "-c", SIMULATE, openscene, tmp_path / "job.npz", tmp_path / "out.npz"]
    subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)
    simulated, scorer = np.load(tmp_path / "out.npz"), PDMScorer(openscene)
    on_cpu, why = np.stack(scorer(plans, tokens)), scorer.explain(plans[:4], tokens[:4])
    assert all(len(np.unique(column)) > 1 for column in on_cpu[:, 1:][:7])
    np.testing.assert_allclose(simulated["scores"], on_cpu, atol=1e-9, rtol=0)
    np.testing.assert_allclose(simulated["rollout"], why.rollout, atol=1e-9, rtol=0)
    np.testing.assert_array_equal(simulated["collision_s"], why.collision_s)

    extended = PDMScorer(openscene, metric="epdms")
    on_cpu = np.stack(extended.score_run(*run.values()))
    assert all(np.nanmin(column) < np.nanmax(column) for column in on_cpu[:10])
    np.testing.assert_allclose(simulated["run"], on_cpu, atol=1e-9, rtol=0)
    on_cpu = np.stack(extended(np.tile(plans[0, :3], (3, 1, 1, 1)), tokens[:3]))
    np.testing.assert_allclose(simulated["shared"], on_cpu, atol=1e-9, rtol=0)


def test_the_kernel_compiles_for_sm_90(tmp_path):
    from numba import cuda

    from drivegen.evaluators.pdms.cuda import score_kernel

    scorer = PDMScorer(prepare_from(Street(), tmp_path))
    batch = Batch(np.zeros(1, int), np.zeros((1, 8, 3)), np.zeros((SCORE_ROWS, 1)), np.zeros((0, 41, 4)))
    types = tuple(score_kernel.typeof_pyval(value) for value in (scorer._world, scorer._filters, batch))
    # One kernel holds both versions.
    assert score_kernel.typeof_pyval(PDMScorer(tmp_path, metric="epdms")._world) == types[0]
    with mock.patch(
        "numba.cuda.dispatcher.get_current_device", return_value=SimpleNamespace(compute_capability=(9, 0))
    ):
        ptx, _ = cuda.compile_ptx(score_kernel.py_func, types, cc=(9, 0))
    assert ".target sm_90" in ptx
    assert "NRT_" not in ptx


@pytest.fixture
def two_gpus(monkeypatch):
    """Stands in for the driver, and records its calls. Launches are configured by the real kernel, but not run."""
    from drivegen.evaluators.pdms import cuda as launcher

    driver = mock.MagicMock()
    driver.gpus.__len__.return_value = 2
    driver.to_device.side_effect = lambda array: mock.MagicMock(shape=array.shape)
    monkeypatch.setattr(launcher, "cuda", driver)
    monkeypatch.setattr(launcher.score_kernel, "call", driver.launch)
    return driver


@pytest.mark.parametrize(
    ("device", "of_torch", "of_numba", "used"),
    [("cuda", 1, 0, 1), ("cuda", None, 1, 1), ("cuda", None, None, 0), ("cuda:0", 1, 1, 0)],
)
def test_arrays_go_to_the_current_gpu(two_gpus, monkeypatch, tmp_path, device, of_torch, of_numba, used):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: of_torch is not None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: of_torch)
    two_gpus.gpus.current = None if of_numba is None else SimpleNamespace(id=of_numba)
    PDMScorer(prepare_from(Street(), tmp_path), device)([straight(10)], ["s"])
    two_gpus.gpus.__getitem__.assert_called_once_with(used)


def test_the_world_has_arrived_before_a_launch_and_a_small_grid_is_quiet(two_gpus, tmp_path):
    scorer = PDMScorer(prepare_from(Street(), tmp_path), "cuda:1")
    scorer._launcher()
    assert [name for name, *_ in two_gpus.method_calls][-2:] == ["to_device", "synchronize"]
    with warnings.catch_warnings(action="error"):
        scorer([straight(10)], ["s"])
    two_gpus.launch.assert_called_once()


@needs_gpu
@pytest.mark.parametrize("metric", ["pdms", "epdms"])
def test_a_gpu_agrees_with_the_cpu_in_the_callers_stream(tmp_path, metric):
    data = prepare_from(Street([Other(30), Other(-15, speed=20), Other(0, 3.6, speed=10)]), tmp_path)
    plans = np.array([[straight(speed, left) for speed in np.linspace(0, 15, 40) for left in np.linspace(-3, 6, 40)]])
    on_cpu, scorer = np.stack(PDMScorer(data, metric=metric)(plans, ["s"])), PDMScorer(data, "cuda", metric=metric)
    np.testing.assert_allclose(np.stack(scorer(plans, ["s"])), on_cpu, atol=1e-9)
    with torch.cuda.stream(torch.cuda.Stream()):
        # In any other stream, the kernel would read the plans before they are written.
        late = torch.zeros(plans.shape, dtype=torch.float64, device="cuda")
        source = torch.tensor(plans, device="cuda")
        torch.cuda._sleep(10**9)
        result = scorer(late.copy_(source), ["s"])
        assert result.score.is_cuda
        np.testing.assert_allclose(torch.stack(result).cpu(), on_cpu, atol=1e-9)
