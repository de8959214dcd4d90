import itertools
import json
import shutil

import numpy as np
import pyarrow.compute as pc
import pytest
from pyarrow import feather

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.images import jpeg_bytes
from drivegen.datamodules.scene.log import Command, Kind, Scene
from drivegen.datamodules.scene.road_map import Area, Mark
from drivegen.datamodules.sources.av2 import Argoverse2
from drivegen.datamodules.sources.footage import CAMERAS

LOG = "7fab2350-7eaf-3b7e-a39d-6937a4c1bede"
MIAMI = "3b3570b4-7b0b-3268-a571-b0889dbf40b6"
PREPARE = ("prepare", "source=av2", "workers=1", "out=data")
LATE_NS = 12_000_000


@pytest.fixture(scope="module")
def source(shared):
    return Argoverse2(shared / "av2")


@pytest.fixture(scope="module")
def recordings(source):
    return {name: source.read_log(name) for name in source.log_names()}


@pytest.fixture
def log(shared, tmp_path):
    """A copy of one log, which tests may harm."""
    copy = shutil.copytree(
        shared / "av2/sensor" / LOG, tmp_path / "av2/sensor/val" / LOG, copy_function=shutil.copyfile
    )
    for folder in copy.glob("**/"):
        folder.chmod(0o755)
    return copy


def sweeps_ns(log):
    return np.unique(feather.read_table(log / "annotations.feather")["timestamp_ns"])


def film(log, camera="ring_front_center"):
    """Pictures at 20 Hz. Those just after a sweep are as bright as its number; those between are white."""
    (folder := log / "sensors/cameras" / camera).mkdir(parents=True)
    for number, time in enumerate(sweeps_ns(log)):
        for late_ns, brightness in (LATE_NS, number), (LATE_NS + 50_000_000, 255):
            (folder / f"{time + late_ns}.jpg").write_bytes(jpeg_bytes(np.full((32, 32, 3), brightness, np.uint8), 100))
    return sorted(folder.iterdir())


def test_the_logged_drive_scores_high_and_constant_velocity_lower(shared, drivegen, tmp_path):
    assert "76 scenes of 4 logs" in drivegen(*PREPARE, f"source.root={shared / 'av2'}", "clips=false")
    summaries = {}
    for model in "human", "constant_velocity":
        drivegen("evaluate", "data=data", f"model={model}", f"out={model}")
        summaries[model] = json.loads((tmp_path / model / "summary.json").read_text())
    human = summaries["human"]
    assert human["drivable_area_compliance"] == human["no_at_fault_collisions"] == 1
    assert human["score"] > 0.89 > 0.75 > summaries["constant_velocity"]["score"]


def test_motion_agrees_with_the_distance_driven(recordings):
    for recording in recordings.values():
        frames = recording.log.frames
        speed, push = frames["velocity"][:, 0], frames["acceleration"][:, 0]
        assert np.diff(frames["time_us"]) == pytest.approx(500_000, abs=5000)
        assert (speed[1:] + speed[:-1]) / 4 == pytest.approx(np.hypot(*np.diff([frames["x"], frames["y"]])), abs=0.1)
        assert np.abs((push[1:] + push[:-1]) / 4 - np.diff(speed)).mean() < 0.1
        # Only at the rear axle does a turning car not move sideways.
        assert np.abs(frames["velocity"][:, 1]).max() < 0.15


def test_bollards_stand_still_and_cars_drive_forwards(recordings):
    sightings = recordings[MIAMI].log.sightings
    speed = np.hypot(sightings["velocity_x"], sightings["velocity_y"])
    assert np.median(speed[sightings["kind"] == Kind.BARRIER]) < 0.1
    cars = sightings[(sightings["kind"] == Kind.VEHICLE) & (speed > 5)]
    assert np.cos(np.arctan2(cars["velocity_y"], cars["velocity_x"]) - cars["heading"]).mean() > 0.99


def test_the_ego_is_not_among_the_boxes(recordings):
    boxes = recordings[MIAMI].footage.boxes(0)
    assert np.hypot(boxes["x"], boxes["y"]).min() > 1


def test_commands_foretell_the_logged_turns(recordings):
    for _, _, log, tokens, *_ in recordings.values():
        for row, token in enumerate(tokens):
            scene = Scene(token, None, log, row)
            if abs(turn := scene.future[5, 2]) > 0.4:
                assert scene.ego.command == (Command.LEFT if turn > 0 else Command.RIGHT)
    assert set(recordings["adcf7d18-0510-35b0-a2fa-b4cea13a6d76"].log.frames["command"]) == {Command.STRAIGHT}


def test_routes_follow_the_maps_links(source, recordings):
    road = source.read_map(MIAMI)
    ids, route = road.areas["id"], Scene("", road, recordings[MIAMI].log, 0).route.tolist()
    assert {*itertools.pairwise(route)} <= {(ids[a], ids[b]) for a, b in road.links.tolist()}
    assert set(road.areas["kind"]) == set(Area) - {Area.WALKWAY}
    assert {Mark.DASHED_WHITE, Mark.SOLID_WHITE, Mark.SOLID_YELLOW} < set(road.segments["kind"])


def test_boxes_hold_as_many_points_as_argo_counted(shared, recordings):
    footage = recordings[LOG].footage
    frame, _ = (frame for frame in range(len(footage.times_us)) if footage.lidar(frame) is not None)
    rows = feather.read_table(shared / "av2/sensor" / LOG / "annotations.feather")
    counted = rows.filter(pc.field("timestamp_ns") == int(footage.times_us[frame]) * 1000)["num_interior_pts"]
    points, found = footage.lidar(frame), []
    for box in footage.boxes(frame):
        flat = (points[:, 0] - box.x + 1j * (points[:, 1] - box.y)) * np.exp(-1j * box.heading)
        reach = np.abs([flat.real / box.length, flat.imag / box.width, (points[:, 2] - box.z) / box.height])
        found.append((reach.max(axis=0) <= 0.5).sum())
    assert found == pytest.approx(counted.to_pylist(), rel=0.01, abs=1)


def test_the_place_is_known_and_the_date_is_not(recordings):
    footage = recordings[MIAMI].footage
    assert footage.place[:3] == (pytest.approx(25.8, abs=0.1), pytest.approx(-80.2, abs=0.1), "America/New_York")
    assert not footage.is_utc
    assert footage.image("front", 20) is None


def test_each_sweep_gets_its_nearest_picture_and_that_pictures_time(log, recordings):
    film(log)
    recording = Argoverse2(log).read_log(LOG)
    footage = recording.footage
    assert recording.log.frames.tobytes() == recordings[LOG].log.frames.tobytes()
    assert (footage.times_us * 1000 == sweeps_ns(log) + LATE_NS).all()
    pixels, camera, _ = footage.image("front", 15)
    assert pixels.mean() == pytest.approx(15, abs=0.6)
    assert not camera.distortion.any()
    travelled = recording.log.frames["velocity"][3, 0] * LATE_NS / 1e9
    assert camera.translation[0] == pytest.approx(1.635 + travelled, abs=0.01)


def test_cameras_stand_from_left_to_right(recordings):
    sensors = recordings[LOG].footage.sensors
    x, y, _ = np.transpose([sensors.camera(name).rotation[:, 2] for name in CAMERAS])
    assert np.degrees(np.arctan2(y, x)) == pytest.approx([153, 99, 45, 0, -45, -99, -153], abs=3)


def test_missing_and_broken_pictures_are_named(log):
    paths = film(log)
    paths[20].write_bytes(b"not a picture")
    for path in paths[23:26] + paths[29:32]:
        path.unlink()
    footage = Argoverse2(log).read_log(LOG).footage
    with pytest.raises(InputError, match=paths[20].name):
        footage.image("front", 10)
    assert footage.image("front", 12) is None
    assert "ring_front_center" in footage.missing[0]
    with pytest.raises(InputError, match="ring_front_center: has no picture near the time of 1 scenes"):
        footage.check({"front"}, lidar=False)


@pytest.mark.parametrize("split", [None, "val"])
@pytest.mark.parametrize("root", ["av2", "av2/sensor", "av2/sensor/val", f"av2/sensor/val/{LOG}"])
def test_the_root_may_be_any_folder_on_the_way(log, tmp_path, root, split):
    assert Argoverse2(tmp_path / root, split).log_names() == [LOG]


def test_a_log_of_the_test_split_has_scenes_and_no_traffic(log, recordings):
    for time in sweeps_ns(log):
        (log / f"sensors/lidar/{time}.feather").touch()
    (log / "annotations.feather").unlink()
    source = Argoverse2(log)
    recording = source.read_log(LOG)
    assert recording.tokens == recordings[LOG].tokens
    assert not recording.log.frames["has_traffic"].any()
    assert recording.footage.boxes(15) is None
    assert "no annotations" in source.check_scenes(recording.tokens)[0]


def test_a_sweep_without_annotations_keeps_its_place(log, recordings):
    rows = feather.read_table(log / "annotations.feather", memory_map=False)
    feather.write_feather(rows.filter(pc.field("timestamp_ns") != sweeps_ns(log)[7]), log / "annotations.feather")
    recording = Argoverse2(log).read_log(LOG)
    assert (recording.log.frames["time_us"] == recordings[LOG].log.frames["time_us"]).all()
    assert recording.footage.boxes(7) is None


@pytest.mark.parametrize("pattern", ["city_SE3_egovehicle.feather", "annotations.feather", "map/log_map*"])
@pytest.mark.parametrize("is_cut", [True, False])
def test_a_cut_or_missing_file_is_named(log, refusal, pattern, is_cut):
    (path,) = log.glob(pattern)
    if is_cut:
        path.write_bytes(path.read_bytes()[:5000])
    else:
        path.unlink()
        shutil.rmtree(log / "sensors")
    assert path.name[:7] in refusal(*PREPARE, "source.root=av2", "clips=false")


def test_wrong_folders_are_explained(shared, log, refusal):
    assert "motion forecasting" in refusal(*PREPARE, f"source.root={shared / 'av2/motion_forecasting'}")
    assert "train: no Argoverse 2 sensor logs" in refusal(*PREPARE, "source.root=av2", "source.split=train")
    assert "train: no Argoverse 2 sensor logs" in refusal(
        *PREPARE, f"source.root={shared / 'av2'}", "source.split=train"
    )
