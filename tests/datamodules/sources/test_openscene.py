import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.pickles import load_pickle
from drivegen.datamodules.sources.nuplan_map import read_nuplan_map
from drivegen.datamodules.sources.openscene import drive_of
from drivegen.datamodules.sources.scene_filter import SceneFilter

LOG = "2021.06.07.17.16.16_veh-01_00000_00015"
PREPARE = ("prepare", "source=openscene", "source.root=root", "clips=false", "workers=1", "out=data")


@pytest.fixture
def log(shared, tmp_path):
    """A root of one log, which tests may harm."""
    (tmp_path / "root/navsim_logs/test").mkdir(parents=True)
    (tmp_path / "root/maps").symlink_to(shared / "openscene/maps")
    return shutil.copyfile(
        shared / f"openscene/navsim_logs/test/{LOG}.pkl", tmp_path / f"root/navsim_logs/test/{LOG}.pkl"
    )


def test_the_navtest_filter_keeps_tokens_as_text(shared):
    navtest = SceneFilter.load(shared / "navsim/navtest.yaml")
    assert (len(navtest.log_names), len(navtest.tokens), navtest.frame_interval) == (136, 12146, 1)
    assert len({drive_of(name) for name in navtest.log_names}) == 44
    assert "7186e23637965344" in navtest.tokens


@pytest.mark.parametrize(
    ("settings", "frames"),
    [
        ("frame_interval: null", [3, 17]),
        ("frame_interval: 5\nmax_scenes: 3", [3, 8, 13]),
        ("num_future_frames: 0\nhas_route: False", list(range(3, 32, 4))),
        ("frame_interval: 1\ntokens: [{5}, '{9}']", [5, 9]),
        (f"frame_interval: 1\nlog_names: [{LOG}]\ntokens: [{{5}}, {{30}}]", [5]),
    ],
)
def test_filters_choose_the_devkits_frames(log, drivegen, tmp_path, settings, frames):
    tokens = [frame["token"] for frame in load_pickle(log)]
    (tmp_path / "filter.yaml").write_text(
        "_target_: navsim.common.dataclasses.SceneFilter\n" + settings.format(*tokens)
    )
    drivegen(*PREPARE, "source.filter=filter.yaml")
    assert Dataset("data").tokens == [tokens[frame] for frame in frames]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("tokens: [nothing]", "matches no scene"),
        (f"log_names: [{LOG}, absent]", "1 of its 2 logs are missing"),
        ("tokens: [e67fce195257079a, absent]", "1 of the filter's 2 tokens"),
        ("frame_intervall: 1", "'frame_intervall' is not one of"),
        ("frame_interval: 0", "not a whole number from 1"),
        ("tokens: [", "cannot be read"),
        ("", "not a list of settings"),
    ],
)
def test_bad_filters(log, refusal, tmp_path, settings, cause):
    (tmp_path / "filter.yaml").write_text(settings)
    message = refusal(*PREPARE, "source.filter=filter.yaml")
    assert cause in message
    assert "filter.yaml" in message


def test_missing_logs_can_be_waived_and_every_result_says_so(log, drivegen, tmp_path):
    (tmp_path / "filter.yaml").write_text(f"log_names: [{LOG}, absent]")
    drivegen(*PREPARE, "source.filter=filter.yaml", "source.subset=true")
    assert "1 of the filter's logs were missing" in drivegen("evaluate", "data=data", "model=human", "out=result")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("ego_dynamic_state", [np.nan] * 4, "not a number"),
        ("roadblock_ids", ["1"], "roadblocks that its map lacks"),
        ("token", "=cmd()", "has the token"),
        ("token", "e67fce195257079a", "names two scenes"),
        ("traffic_lights", None, "cannot be read"),
    ],
)
def test_bad_logs(log, refusal, key, value, cause):
    frames = load_pickle(log)
    frames[5][key] = value
    log.write_bytes(pickle.dumps(frames))
    message = refusal(*PREPARE)
    assert cause in message
    assert LOG in message


@pytest.mark.parametrize(
    "content", [lambda whole: whole[:9999], lambda _: b"", lambda _: b"text", lambda _: pickle.dumps({})]
)
def test_cut_and_foreign_logs(log, refusal, tmp_path, content):
    log.write_bytes(content(log.read_bytes()))
    assert f"{log}: cannot be read as an OpenScene log" in refusal(*PREPARE)
    assert not (tmp_path / "data").exists()


def test_missing_and_cut_maps(log, shared, refusal, tmp_path):
    assert "nuplan-maps-v1.0.json" in refusal(*PREPARE, "source.maps=nowhere")
    maps = shutil.copytree(shared / "openscene/maps", tmp_path / "maps", copy_function=shutil.copyfile)
    (vegas,) = maps.glob("us-nv*/*/map.gpkg")
    vegas.write_bytes(vegas.read_bytes()[:100_000])
    assert f"{vegas}: cannot be read" in refusal(*PREPARE, "source.maps=maps")
    vegas.parent.chmod(0o755)
    vegas.unlink()
    assert "is missing" in refusal(*PREPARE, "source.maps=maps")


def test_a_map_with_only_the_layers_we_need_and_ids_stored_as_text(shared, tmp_path):
    maps = shutil.copytree(shared / "openscene/maps", tmp_path / "maps", copy_function=shutil.copyfile)
    (path,) = maps.glob("sg-one-north/*/map.gpkg")
    path.parent.chmod(0o755)
    with closing(sqlite3.connect(path)) as database:
        for (trigger,) in database.execute("select name from sqlite_master where type = 'trigger'").fetchall():
            database.execute(f'drop trigger "{trigger}"')
        database.executescript("""
            alter table baseline_paths rename column lane_fid to was;
            alter table baseline_paths add column lane_fid text;
            update baseline_paths set lane_fid = was;
            delete from gpkg_contents where table_name in ('road_segments', 'stop_polygons');
        """)
    changed, original = (
        read_nuplan_map(maps, "sg-one-north"),
        read_nuplan_map(shared / "openscene/maps", "sg-one-north"),
    )
    assert [rows.tobytes() for rows in changed] == [rows.tobytes() for rows in original]


@pytest.mark.parametrize("fault", ["is there twice", "not a number"])
def test_a_faulty_box_costs_only_the_scenes_that_could_meet_it(log, drivegen, refusal, fault):
    frames = load_pickle(log)
    boxes = frames[-1]["anns"]
    if "twice" in fault:
        boxes["track_tokens"][1] = boxes["track_tokens"][0]
    else:
        boxes["gt_velocity_3d"][0, 1] = np.nan
    log.write_bytes(pickle.dumps(frames))
    printed = drivegen(*PREPARE)
    assert f"{LOG} frame {len(frames) - 1}: track {boxes['track_tokens'][0]}" in printed
    assert fault in printed
    assert "1 of 19 scenes cannot be scored" in refusal("evaluate", "data=data", "model=human")


def test_lidar_files_are_asked_for_only_if_they_are_read(log, shared, drivegen, refusal, tmp_path):
    (tmp_path / "root/sensor_blobs").symlink_to(shared / "openscene/sensor_blobs")
    log.write_bytes(pickle.dumps([frame | {"lidar_path": None} for frame in load_pickle(log)]))
    Path("filter.yaml").write_text("max_scenes: 1")
    prepare = "prepare", "source.root=root", "source.filter=filter.yaml", "view=null", "clip.frames=1", "workers=1"
    assert "lidar=null" in refusal(*prepare, "out=a")
    assert "1 scenes" in drivegen(*prepare, "lidar=false", "out=b")
