"""The scorer as users call it."""

import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.utils.data import DataLoader

from drivegen.datamodules.sources.openscene import OpenScene
from drivegen.evaluators import InputError, PDMScorer
from tests.support import Moved, Street, prepare_from, straight


@pytest.fixture(scope="module")
def scorer(openscene):
    return PDMScorer(openscene)


@pytest.fixture(scope="module")
def whole(scorer, recorded):
    return np.stack(scorer(recorded["plans"], recorded["tokens"]), axis=-1)


@given(seed=st.integers(0, 2**32), count=st.integers(0, 700), threads=st.integers(1, 9))
def test_batch_order_and_threads_change_no_bit(scorer, recorded, whole, seed, count, threads):
    scenes, plans = np.random.default_rng(seed).integers([332, 64], size=(count, 2)).T
    result = PDMScorer(scorer.dataset, threads=threads)(recorded["plans"][scenes, plans], recorded["tokens"][scenes])
    np.testing.assert_array_equal(np.stack(result, axis=-1), whole[scenes, plans])


@settings(max_examples=12)
@given(log=st.integers(0, 25), shift=st.tuples(*[st.floats(-1e5, 1e5)] * 2), turn=st.floats(-math.pi, math.pi))
def test_moving_and_turning_the_world_changes_no_score(
    shared, scorer, recorded, whole, tmp_path_factory, log, shift, turn
):
    name = scorer.dataset.manifest.logs[log]
    rows = np.flatnonzero(recorded["log_names"] == name)
    ego = scorer.dataset[scorer.dataset.numbers_of(recorded["tokens"][rows])[0]].ego
    source = Moved(OpenScene(shared / "openscene", "test"), [name], (ego.x, ego.y), shift, turn)
    moved = PDMScorer(prepare_from(source, tmp_path_factory.mktemp("moved")))
    result = np.stack(moved(recorded["plans"][rows], recorded["tokens"][rows])[:7], axis=-1)
    # Further out, the devkit's square of loaded map turns with the world.
    near = np.linalg.norm(recorded["plans"][rows, ..., :2], axis=-1).max(axis=-1) < 90
    np.testing.assert_allclose(result[near], whole[rows][near][:, :7], atol=1e-6, rtol=0)


@given(plans=arrays(np.float64, (4, 8, 3), elements=st.floats(-1e6, 1e6) | st.floats()))
def test_any_numbers_give_a_score_in_range(scorer, plans):
    result = scorer(plans, scorer.dataset.tokens[::100])
    columns = np.stack(result[:7])
    assert ((columns >= 0) & (columns <= 1)).all()
    np.testing.assert_array_equal(result.valid, (np.abs(plans) <= 1e6).all(axis=(1, 2)))
    assert not columns[:, ~result.valid].any()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_tensors_give_tensors(scorer, recorded, dtype):
    plans = torch.tensor(recorded["plans"][:5], dtype=dtype, requires_grad=True)
    result = scorer(plans, recorded["tokens"][:5].tolist())
    assert (result.score.shape, result.valid.dtype) == ((5, 64), torch.bool)
    np.testing.assert_array_equal(
        result.score.numpy(), scorer(plans.detach().double().numpy(), recorded["tokens"][:5]).score
    )


def test_a_fifth_second_is_ignored(scorer, recorded, whole):
    longer = np.concatenate([recorded["plans"][:, 0], np.full((332, 2, 3), 1e3)], axis=1)
    np.testing.assert_array_equal(scorer(longer, recorded["tokens"]).score, whole[:, 0, 6])


def test_explanations_agree_with_scores(scorer, recorded, whole):
    why = scorer.explain(recorded["plans"], recorded["tokens"])
    np.testing.assert_array_equal(why.collision_track != "", whole[..., 0] < 1)
    np.testing.assert_array_equal(~np.isnan(why.off_road_s), whole[..., 1] == 0)
    np.testing.assert_array_equal(~np.isnan(why.too_close_s), whole[..., 3] == 0)
    assert (why.off_road_area[why.off_road_s > 0] != "").all()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "forkserver"])
def test_in_dataloader_workers_after_the_parent_used_threads(scorer, recorded, whole, start):
    from functools import partial

    threaded = PDMScorer(scorer.dataset, threads=2)
    threaded(recorded["plans"], recorded["tokens"])
    score = partial(threaded, tokens=recorded["tokens"][:8])
    loader = DataLoader(
        [recorded["plans"][:8]] * 2, None, num_workers=2, collate_fn=score, multiprocessing_context=start, timeout=60
    )
    assert [np.array_equal(result.score, whole[:8, :, 6]) for result in loader] == [True, True]
    assert len(pickle.dumps(threaded)) < 1000


def test_in_a_lightning_step(scorer, recorded, whole):
    import lightning

    class Scores(lightning.LightningModule):
        def validation_step(self, rows):
            self.log(
                "pdms",
                scorer(torch.from_numpy(recorded["plans"][rows, 0]), recorded["tokens"][rows]).score.mean(),
                batch_size=len(rows),
            )

    trainer = lightning.Trainer(accelerator="cpu", precision="bf16-mixed", logger=False, enable_progress_bar=False)
    logged = trainer.validate(Scores(), DataLoader(range(332), 83), verbose=False)
    assert logged[0]["pdms"] == pytest.approx(whole[:, 0, 6].mean())


def test_from_several_threads(scorer, recorded, whole):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: scorer(recorded["plans"], recorded["tokens"]).score, range(4)))
    np.testing.assert_array_equal(results, [whole[..., 6]] * 4)


@pytest.mark.parametrize(
    ("shape", "tokens", "cause"),
    [
        ((1, 8, 2), ["s"], "shape"),
        ((1, 9, 3), ["s"], "shape"),
        ((2, 8, 3), ["s"], "For 1 tokens"),
        ((8, 3), ["s"], "shape"),
        ((1, 8, 3), ["t"], "no scene.*'t'"),
        ((1, 8, 3), [7.0], "as text"),
        ((1, 8, 3), "s", "list"),
        ((1, 8, 3), None, "list"),
        ((1, 8, 3), iter(["t"]), "no scene.*'t'"),
    ],
)
def test_bad_calls(tmp_path, shape, tokens, cause):
    with pytest.raises(InputError, match=cause):
        PDMScorer(prepare_from(Street(), tmp_path))(np.zeros(shape), tokens)


@pytest.mark.parametrize("plans", [[straight(10), straight(10)[:7]], np.full((2, 8, 3), "1"), None])
def test_plans_that_are_no_array_of_numbers(scorer, plans):
    with pytest.raises(InputError, match="not one array of numbers"):
        scorer(plans, scorer.dataset.tokens[:2])


def test_tokens_may_come_from_a_generator(scorer, recorded, whole):
    result = scorer(recorded["plans"][:3], (token for token in recorded["tokens"][:3]))
    np.testing.assert_array_equal(result.score, whole[:3, :, 6])


def test_a_scene_without_a_future_is_refused(tmp_path):
    with pytest.raises(InputError, match="5 s of logged future"):
        PDMScorer(prepare_from(Street(frames=13), tmp_path))([straight(10)], ["s"])


def test_importing_the_scorer_loads_no_training_library():
    code = "from drivegen.evaluators import PDMScorer; import sys; print({'torch', 'lightning'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
