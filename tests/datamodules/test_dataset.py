"""Datasets on disk: moved, damaged, interrupted and contended."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import output_folder
from drivegen.datamodules.sources.openscene import OpenScene
from drivegen.evaluators import PDMScorer
from tests.support import Other, Street, files_in, prepare_from, straight


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    return prepare_from(Street([Other(50, speed=1)]), tmp_path_factory.mktemp("street"))


def score(folder):
    return np.concatenate(PDMScorer(folder)([straight(10, 1)], ["s"])).tolist()


def test_a_dataset_is_small_and_holds_no_pickle(openscene):
    files = files_in(openscene)
    assert sum(map(len, files.values())) < 50_000 * len(Dataset(openscene))
    for name in files.keys() - {"manifest.json"}:
        assert not np.load(openscene / name, allow_pickle=False).dtype.hasobject


def test_workers_change_no_byte(shared, openscene, tmp_path):
    assert files_in(prepare_from(OpenScene(shared / "openscene", "test"), tmp_path, workers=2)) == files_in(openscene)


@settings(max_examples=150)
@given(seed=st.integers(0, 2**32), harm=st.sampled_from(["flip", "flip", "flip in header", "cut", "delete"]))
def test_a_copy_scores_the_same_or_its_damage_is_named(street, tmp_path_factory, seed, harm):
    copy, random = shutil.copytree(street, tmp_path_factory.mktemp("copy") / "data"), np.random.default_rng(seed)
    assert score(copy) == score(street)
    path = copy / random.choice(sorted(files_in(copy)))
    content = bytearray(path.read_bytes())
    path.unlink()
    place = random.integers(min(len(content), 128) if harm == "flip in header" else len(content))
    content[place] ^= 1 << random.integers(8)
    if harm != "delete":
        path.write_bytes(content[:place] if harm == "cut" else content)
    try:
        outcome = score(copy)
    except InputError as error:
        outcome = str(error)
    assert outcome == score(street) or str(copy) in outcome


def test_a_newer_format_is_refused(street, tmp_path):
    path = shutil.copytree(street, tmp_path / "data") / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade drivegen"):
        Dataset(path.parent)


@dataclass
class Streets(Street):
    """Three logs. Reading fails while a log's file says so, and is counted."""

    folder: Path = Path()

    def log_names(self):
        return ["a", "b", "c"]

    def files_of(self, log_name):
        return [self.folder / log_name]

    def read_log(self, log_name):
        with (self.folder / "reads").open("a") as reads:
            reads.write(log_name)
        if (self.folder / log_name).read_text() == "stop":
            raise KeyboardInterrupt
        return super().read_log(log_name)._replace(tokens=[log_name])


def test_an_interrupted_run_looks_unfinished_and_resumes_but_for_changed_logs(tmp_path):
    source, out = Streets(folder=tmp_path), tmp_path / "data"
    for name, content in {"a": "", "b": "", "c": "stop"}.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(KeyboardInterrupt):
        prepare_from(source, out)
    with pytest.raises(InputError, match="unfinished"):
        Dataset(out)
    (tmp_path / "b").write_text("changed")
    (tmp_path / "c").write_text("")
    prepare_from(source, out)
    assert (tmp_path / "reads").read_text() == "abc" + "bc"
    assert files_in(out) == files_in(prepare_from(source, tmp_path / "at_once"))


def test_two_runs_do_not_share_a_folder(tmp_path):
    with output_folder(tmp_path, "done") as folder:
        (folder / "done").write_text("first")
        with pytest.raises(InputError, match="another run"), output_folder(tmp_path, "done"):
            pytest.fail("entered twice")
    assert files_in(tmp_path) == {"done": b"first"}


def test_files_that_appear_in_a_folder_are_never_replaced(tmp_path):
    def write_beside_a_user():
        with output_folder(tmp_path, "done", resume_key="a") as folder:
            for each in folder, tmp_path:
                (each / "logs").mkdir()
                (each / "logs/a").write_text(each.name)

    with pytest.raises(InputError, match="meanwhile"):
        write_beside_a_user()
    with pytest.raises(InputError, match="already holds"):
        write_beside_a_user()
    assert (tmp_path / "logs/a").read_text() == tmp_path.name
