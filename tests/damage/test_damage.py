"""Seeded damage to each kind of input gives a sound result or one clear line.

`scripts/test` runs this folder by itself, with Numba's bounds checks on.
"""

import pickle
import shutil

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.pickles import load_pickle
from drivegen.datamodules.sources.openscene import OpenScene
from drivegen.evaluators import PDMScorer
from drivegen.evaluators.plans import load_plans_and_notes
from drivegen.models.checkpoints import export, read_checkpoint
from tests.formats.stored import unpacked
from tests.support import prepare_from, straight

seeds = given(seed=st.integers(0, 2**32))
ODD_NUMBERS = np.nan, np.inf, -np.inf, 0.0, -1.0, 1e-300, 1e5, -1e12, 1e300


def damage(path, seed):
    random, content = np.random.default_rng(seed), bytearray(path.read_bytes())
    start = int(random.integers(len(content)))
    match random.choice(["flip", "flip", "zero", "cut"]):
        case "flip":
            content[start] ^= 1 << random.integers(8)
        case "zero":
            content[start : start + 512] = bytes(len(content[start : start + 512]))
        case "cut":
            del content[start:]
    path.unlink()
    path.write_bytes(content)


def outcome(work, *names):
    """What `work` returns, or None if it refuses and names one of these."""
    try:
        return work()
    except InputError as error:
        if not any(str(name) in str(error) for name in names):
            raise
        return None


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpacked(1, tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def one_log(shared, tmp_path_factory):
    """Makes a folder with a copy of one short log and its map, and returns the three."""
    root = shared / "openscene"
    logs = sorted((root / "navsim_logs/test").iterdir(), key=lambda path: path.stat().st_size)
    log = next(path for path in logs if OpenScene(root, "test").read_log(path.stem))
    (road,) = root.glob(f"maps/{load_pickle(log)[0]['map_location']}/*/map.gpkg")

    def copy():
        folder = tmp_path_factory.mktemp("logs")
        for path in log, road, root / "maps/nuplan-maps-v1.0.json":
            (folder / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.relative_to(root))
        return folder, folder / log.relative_to(root), folder / road.relative_to(root)

    return copy


def scores_of(root, **source):
    """By token, of the scenes that can be scored."""
    data = prepare_from(OpenScene(root, "test", **source), root / "data")
    scorers = [PDMScorer(data, metric=metric) for metric in ("pdms", "epdms")]
    tokens = [token for token in scorers[0].dataset.tokens if all(each.can_score([token])[0] for each in scorers)]
    plans = np.array([[straight(speed, 0) for speed in (0, 5, 30)]])
    return {token: np.concatenate([each(plans, [token]).score[0] for each in scorers]).tolist() for token in tokens}


def check_sound(scores):
    """Logs and maps have no checksums, so a changed number that is still plausible is taken at its word."""
    assert all(0 <= score <= 1 for each in (scores or {}).values() for score in each)


@pytest.mark.parametrize("kind", ["log", "map"])
@settings(max_examples=25)
@seeds
def test_a_damaged_log_or_map(one_log, kind, seed):
    root, log, road = one_log()
    damage(log if kind == "log" else road, seed)
    check_sound(outcome(lambda: scores_of(root), root))


@settings(max_examples=60)
@seeds
def test_a_log_with_an_absurd_number(one_log, seed):
    (root, log, _), random = one_log(), np.random.default_rng(seed)
    frames = load_pickle(log)
    frame = frames[random.integers(min(len(frames), 14))]
    name = random.choice(
        ["ego2global_translation", "ego2global_rotation", "ego_dynamic_state", "gt_boxes", "gt_velocity_3d"]
    )
    holder = frame["anns"] if name.startswith("gt") else frame
    holder[name] = values = np.array(holder[name], float)
    values.flat[random.integers(max(values.size, 1)) :: max(values.size // 3, 1)] = random.choice(ODD_NUMBERS)
    log.write_bytes(pickle.dumps(frames))
    check_sound(outcome(lambda: scores_of(root), root))


@pytest.fixture(scope="module")
def undamaged(one_log):
    return scores_of(one_log()[0])


@settings(max_examples=20)
@seeds
def test_a_damaged_filter_changes_no_score(one_log, undamaged, seed):
    root, log, _ = one_log()
    wanted = {"num_history_frames": 4, "num_future_frames": 10, "frame_interval": 1, "has_route": True}
    (root / "filter.yaml").write_text(yaml.safe_dump(wanted | {"log_names": [log.stem], "tokens": list(undamaged)}))
    damage(root / "filter.yaml", seed)
    assert (outcome(lambda: scores_of(root, filter=root / "filter.yaml"), root) or {}).items() <= undamaged.items()


@seeds
def test_a_damaged_shard(stored, tmp_path_factory, seed):
    def read(folder):
        return pickle.dumps([Samples(Dataset(folder), ("clip", "layout", "conditions"))[number] for number in (0, 1)])

    copy = shutil.copytree(stored / "dataset", tmp_path_factory.mktemp("shards") / "data")
    damage(min(copy.glob("shards/*.tar")), seed)
    assert outcome(lambda: read(copy), copy) in (None, read(stored / "dataset"))


@seeds
def test_damaged_plans(stored, tmp_path_factory, seed):
    def read(path):
        return [(list(run.tokens), run[1].tolist()) for run in load_plans_and_notes(path)[0]]

    copy = tmp_path_factory.mktemp("plans") / "plans.npz"
    damage(shutil.copyfile(stored / "result/plans.npz", copy), seed)
    assert outcome(lambda: read(copy), copy) in (None, read(stored / "result/plans.npz"))


@given(values=st.lists(st.floats(width=64) | st.sampled_from(ODD_NUMBERS), min_size=24, max_size=24))
def test_any_numbers_as_a_plan_get_a_score(stored, values):
    for metric in "pdms", "epdms":
        scorer = PDMScorer(stored / "dataset", metric=metric)
        plans = np.stack([np.reshape(values, (8, 3)), np.nan_to_num(np.reshape(values, (8, 3))).clip(-9e5, 9e5)])
        check_sound({"both": scorer(plans, scorer.dataset.tokens).score})


@pytest.mark.parametrize("suffix", [".ckpt", ".safetensors"])
@seeds
def test_a_damaged_checkpoint(stored, tmp_path_factory, suffix, seed):
    def read(path):
        checkpoint = read_checkpoint(path)
        return checkpoint.config, {name: each.tolist() for name, each in checkpoint.build().state_dict().items()}

    copy = shutil.copyfile(stored / "best.ckpt", tmp_path_factory.mktemp("weights") / "best.ckpt")
    export(read_checkpoint(copy), copy.with_suffix(".safetensors"))
    expected = read(path := copy.with_suffix(suffix))
    damage(path, seed)
    assert outcome(lambda: read(path), path) in (None, expected)
