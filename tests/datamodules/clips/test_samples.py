import io
import json
import shutil
import warnings

import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st

from drivegen.datamodules.clips.cutting import clip_frames
from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.pickles import load_pickle
from tests.models.official import recorded_answers, recorded_batch


def test_plain_webdataset_reads_the_shards(town):
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        samples = list(webdataset.WebDataset([str(path) for path in sorted(town.glob("shards/*"))], shardshuffle=False))
    assert [sample["__key__"] for sample in samples] == Dataset(town).tokens
    assert json.loads(samples[0]["json"])["origin"] == "rendered"
    assert {"video.jpg", "view.png", "lidar.png", "bev.png"} < set(samples[0])
    for ending in "ego.npz", "clip.npz", "layout.npz", "agents.npz":
        assert dict(np.load(io.BytesIO(samples[0][ending]), allow_pickle=False))


def test_boxes_and_road_come_nearest_first(town):
    layout = Samples(Dataset(town), ["layout"])[3].layout
    assert (layout.boxes.shape, layout.road.shape) == ((17, 256, 7), (4096, 4))
    for places in layout.boxes[0, layout.box_valid[0], :2], layout.road[layout.road_valid].reshape(-1, 2, 2).mean(1):
        assert len(places) > 3
        assert (np.diff(np.linalg.norm(places, axis=1)) > -1e-4).all()


@given(st.lists(st.integers(10_000, 700_000), min_size=1, max_size=60))
def test_no_frame_is_repeated_or_far_from_its_slot(steps):
    times = np.cumsum(steps)
    frames = clip_frames(times, len(times) - 1, 17)
    slots = np.flatnonzero(frames >= 0)
    assert frames[-1] == len(times) - 1
    assert (np.diff(frames[slots]) > 0).all()
    assert np.abs(times[frames[slots]] - times[-1] - (slots - 16) * 100_000).max() <= 50_000


def test_openscene_gives_the_devkits_transfuser_inputs_and_only_the_frames_that_exist(shared, drivegen, tmp_path):
    answers = recorded_answers(shared)
    expected = recorded_batch(answers, slice(None))
    (tmp_path / "filter.yaml").write_text(json.dumps({"frame_interval": 1, "tokens": expected.tokens}))
    drivegen("prepare", f"source.root={shared / 'openscene'}", "source.filter=filter.yaml", "workers=1", "out=data")
    (batch,) = scene_loader("data", ["view", "lidar", "targets", "clip"], 16, tokens=expected.tokens)
    assert batch.view.equal(expected.view)
    assert batch.lidar.allclose(expected.lidar.float())
    assert batch.targets.bev.equal(expected.targets.bev.byte())
    assert batch.targets.agents_valid.equal(expected.targets.agents_valid)
    assert batch.targets.agents.allclose(expected.targets.agents, atol=1e-5)
    assert batch.future.poses[:, :8].allclose(expected.future.poses, atol=1e-4)
    for name in "command", "velocity", "acceleration":
        assert getattr(batch.ego, name)[:, -1:].allclose(getattr(expected.ego, name))
    assert batch.clip.valid.sum(dim=1).max() == 4
    assert batch.clip.valid[0].nonzero().flatten().tolist() == [1, 6, 11, 16]
    assert not batch.clip.video[~batch.clip.valid].any()


def test_missing_and_broken_images_are_named(shared, drivegen, refusal, tmp_path):
    source, root = shared / "openscene", tmp_path / "root"
    log = min(source.glob("navsim_logs/test/*.pkl"))
    (root / "navsim_logs/test").mkdir(parents=True)
    shutil.copyfile(log, root / "navsim_logs/test" / log.name)
    (root / "maps").symlink_to(source / "maps")
    prepare = "prepare", "source.root=root", "view=null", "lidar=null", "workers=1", "out=data"
    assert "no sensor data here" in refusal(*prepare)

    names = sorted({frame["cams"]["CAM_F0"]["data_path"] for frame in load_pickle(log)})
    for name in names:
        (path := root / "sensor_blobs/test" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((source / "sensor_blobs/test" / name).read_bytes()[:5000])
    assert "cannot be read as an image" in refusal(*prepare)
    path.unlink()
    assert f"missing ({name})" in refusal(*prepare)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_damaged_shard_is_named(town, tmp_path, workers):
    shard = min(shutil.copytree(town, tmp_path / "data").glob("shards/*"))
    content = shard.read_bytes()
    shard.write_bytes(content[:20_000] + bytes(1000) + content[21_000:])
    with pytest.raises(InputError, match=f"{shard.name}.*damaged or cut"):
        list(scene_loader(tmp_path / "data", ["clip"], 8, workers))
    shard.write_bytes(content[:-50_000])
    with pytest.raises(InputError, match=f"{shard.name}.*bytes, not"):
        scene_loader(tmp_path / "data", ["clip"], 8)


def test_only_the_fields_asked_for_are_read(town, tmp_path):
    shard = min(shutil.copytree(town, tmp_path / "data").glob("shards/*"))
    content = shard.read_bytes()
    shard.write_bytes(content[:20_000] + bytes(1000) + content[21_000:])
    batch = next(iter(scene_loader(tmp_path / "data", ["lidar"], 8)))
    assert (batch.lidar.shape, batch.clip) == ((8, 1, 64, 64), None)
