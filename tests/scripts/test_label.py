"""`label`, and what reads its folder."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.sources.town.source import Town
from drivegen.evaluators import InputError, Labels, PDMScorer, labels
from drivegen.evaluators.vocabulary import cluster_vocabulary
from tests.support import Other, Street, files_in, prepare_from, straight


@pytest.fixture(scope="module")
def published(shared):
    return np.load(shared / "vocabulary" / "gtrs_8192.npy")


@pytest.fixture
def street(tmp_path):
    np.save(tmp_path / "plans.npy", [straight(10), straight(5)])
    return prepare_from(Street([Other(35)]), tmp_path / "street")


@pytest.mark.parametrize("metric", ["pdms", "epdms"])
def test_labels_equal_scoring_one_by_one(drivegen, openscene, published, metric):
    vocabulary, scorer = published[::256], PDMScorer(openscene, metric=metric)
    np.save("plans.npy", vocabulary)
    drivegen("label", f"data={openscene}", "vocabulary=plans.npy", f"metric={metric}", "out=labels")
    stored, tokens = Labels("labels"), scorer.dataset.tokens
    np.testing.assert_array_equal(stored.vocabulary, vocabulary)
    results = [scorer(np.tile(plan, (len(tokens), 1, 1)), tokens) for plan in vocabulary]
    columns = stored(tokens)
    assert set(scorer.metric.columns) - set(columns) <= {"two_frame_extended_comfort"}
    for name, values in columns.items():
        assert len(np.unique(values)) > 1
        exact = np.transpose([getattr(result, name) for result in results])
        np.testing.assert_allclose(values, exact, rtol=0, atol=1e-5 if name in ("ego_progress", "score") else 0)
    index = json.loads(Path("labels/labels.json").read_text())
    assert (index["metric"], index["metric_version"]) == scorer.metric[:2]
    assert Path("labels/subscores.npy").stat().st_size == 128 + 4 * 332 * 32


def test_the_whole_published_vocabulary_gives_the_devkits_scores_without_a_copy_a_scene(openscene, published, recorded):
    scorer, rows = PDMScorer(openscene), [0, 100, 200, 300]
    tracemalloc.start()
    result = scorer.score_vocabulary(published, recorded["tokens"][rows])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * published.size * 8
    found = np.take_along_axis(np.stack(result[:7], axis=-1), recorded["vocabulary_rows"][rows, :4, None], axis=1)
    np.testing.assert_allclose(found, recorded["scores_10hz"][rows], atol=1e-4)


def test_tensors_are_packed_as_arrays_are(openscene, published):
    scorer = PDMScorer(openscene, metric="epdms")
    as_array, as_tensor = (
        labels.packed(scorer.score_vocabulary(plans, scorer.dataset.tokens[::50]), scorer.metric)
        for plans in (published[::100], torch.tensor(published[::100]))
    )
    np.testing.assert_array_equal(as_array, as_tensor)


def test_labels_lie_beside_the_dataset_and_are_never_overwritten(drivegen, refusal, street):
    before = files_in(street)
    drivegen("label", "data=street", "vocabulary=plans.npy")
    assert Labels("street/labels/pdms")(["s"])["no_at_fault_collisions"].tolist() == [[0, 1]]
    assert before.items() < files_in(street).items()
    assert "never overwritten" in refusal("label", "data=street", "vocabulary=plans.npy")


def test_a_killed_run_resumes_where_it_stopped(drivegen, town, monkeypatch):
    command, scored, score = ("label", f"data={town}", "size=8"), [], PDMScorer.score_vocabulary
    drivegen(*command, "out=whole")

    def dying(scorer, plans, tokens):
        if len(scored) == 20 and not Path("died").exists():
            Path("died").touch()
            raise KeyboardInterrupt
        scored.extend(tokens)
        return score(scorer, plans, tokens)

    monkeypatch.setattr(labels, "PLANS_AT_ONCE_ON_CPU", 80)
    monkeypatch.setattr(PDMScorer, "score_vocabulary", dying)
    with pytest.raises(SystemExit):
        drivegen(*command, "out=killed")
    with pytest.raises(InputError, match="unfinished"):
        Labels("killed")
    # A kill may also land within a scene.
    with next(Path("killed").rglob("subscores.npy")).open("ab") as file:
        file.write(b"cut")
    shutil.copytree("killed", "changed")
    drivegen(*command, "out=killed")
    assert scored == Dataset(town).tokens
    assert files_in(Path("killed")) == files_in(Path("whole"))
    drivegen(*command, "metric=epdms", "out=changed")
    assert scored == Dataset(town).tokens * 2


@pytest.mark.parametrize("name", ["subscores.npy", "vocabulary.npy", "tokens.npy", "checksums.npy", "labels.json"])
@pytest.mark.parametrize("is_cut", [False, True])
def test_damage_is_noticed(drivegen, street, name, is_cut):
    drivegen("label", "data=street", "vocabulary=plans.npy", "out=labels")
    content = bytearray(Path("labels", name).read_bytes())
    content[-1] ^= 1
    Path("labels", name).write_bytes(content[:-3] if is_cut else content)
    with pytest.raises(InputError, match="drivegen label"):
        Labels("labels")(["s"])


@pytest.mark.parametrize(
    ("plans", "cause"),
    [
        (np.zeros((4, 8, 2)), "shape [4, 8, 2]"),
        (np.zeros((0, 8, 3)), "shape [0, 8, 3]"),
        (np.zeros((70_000, 8, 3), np.int8), "65536"),
        (np.array([straight(1), straight(np.nan)]), "plan 1 has NaN"),
        (np.array([{}]), "Python objects"),
        (np.full((4, 8, 3), "a"), "numbers"),
    ],
)
def test_bad_vocabularies(refusal, street, plans, cause):
    np.save("bad.npy", plans)
    message = refusal("label", "data=street", "vocabulary=bad.npy")
    assert "bad.npy" in message
    assert cause in message
    assert not (street / "labels").exists()


def test_bad_settings(refusal, street):
    assert "only 1 different drives" in refusal("label", "data=street")
    assert "size is 0" in refusal("label", "data=street", "size=0")
    assert "No such file" in refusal("label", "data=street", "vocabulary=nowhere.npy")
    prepare_from(Street(frames=13), Path("short"))
    assert "cannot be scored" in refusal("label", "data=short", "vocabulary=plans.npy")


def test_each_clustered_plan_is_the_mean_of_the_drives_nearest_to_it(openscene):
    dataset = Dataset(openscene)
    scenes = [dataset[number] for number in range(len(dataset))]
    plans, drives = cluster_vocabulary(scenes, 16), np.array([scene.future[:8] for scene in scenes])
    nearest = np.square(drives[:, None, :, :2] - plans[..., :2]).sum(axis=(2, 3)).argmin(axis=1)
    np.testing.assert_allclose(plans, [drives[nearest == plan].mean(axis=0) for plan in range(16)], atol=1e-4)
    np.testing.assert_array_equal(plans, cluster_vocabulary(scenes, 16))


@pytest.mark.parametrize("metric", ["pdms", "epdms"])
def test_labels_serve_a_part_of_their_dataset_unless_its_scenes_differ(drivegen, published, metric):
    class Slower(Town):
        def read_log(self, log_name):
            recording = super().read_log(log_name)
            recording.log.frames["velocity"] /= 2
            return recording

    np.save("plans.npy", published[:32])
    for name, source in ("whole", Town(4)), ("part", Town(2)), ("changed", Slower(2)):
        prepare_from(source, Path(name))
    drivegen("label", "data=whole", "vocabulary=plans.npy", f"metric={metric}", "out=labels")
    Labels("labels").check_dataset(Dataset("part"))
    with pytest.raises(InputError, match="other scenes"):
        Labels("labels").check_dataset(Dataset("changed"))
