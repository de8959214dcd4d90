"""Input past a limit of docs/formats.md is refused by a command that has little memory and time to spend on it."""

import json
import pickle
import resource
import shutil
import struct
import zipfile
import zlib

import numpy as np
import psutil
import pyogrio.raw
import pytest
import shapely

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.images import png_bytes
from tests.commands import run_in_child

MEMORY_BYTES, CPU_S = 300 << 20, 10
HUGE = 10**12
# A command's words, and the limit that its refusal must name.
SETTINGS = {
    f"prepare source=town source.scenes={HUGE}": "10000000",
    f"prepare source=town clip.frames={HUGE}": "129",
    "prepare source=town clip.width=100000": "2048",
    "prepare source=town clip.height=2048 clip.frames=129": "31",
    "prepare source=town view.width=1000000": "8192",
    "prepare source=town lidar.range_m=100000": "128",
    "prepare source=town lidar.pixels_per_m=1000": "8",
    f"evaluate data=DATA checkpoint=town_emma samples={HUGE}": "256",
    f"evaluate data=DATA model=pdm_closed metric=cls metric.duration_s={HUGE}": "30",
    f"label data=DATA size={HUGE}": "65536",
    f"show data=DATA scenes={HUGE}": "500",
    f"generate data=DATA steps={HUGE}": "1000",
    f"coeval data=DATA samples={HUGE}": "256",
    f"coeval data=DATA bpt.permutations={HUGE}": "100000",
    f"coeval data=DATA generate.steps={HUGE}": "1000",
    f"train data=DATA model=hydra_mdp_small model.vocabulary_size={HUGE}": "65536",
    f"train data=DATA model=ego_mlp datamodule.batch_size={HUGE}": "1048576",
    f"align scenes={HUGE}": "10000000",
    f"repair town.train_scenes={HUGE}": "10000000",
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    return bool


def assert_refused(folder, words, cause):
    said = run_in_child(folder, [*words.split(), "out=out"], cap)
    assert isinstance(said, str), "it ran out of time" if said is None else "it was accepted"
    assert said.startswith("drivegen "), said
    assert cause in said
    assert "\n" not in said


def write_zeros(archive, name, dtype, shape):
    """Compressed, so that a small file unpacks to more than the cap."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        for _ in range(shape[0]):
            file.write(bytes(int(np.prod(shape[1:])) * np.dtype(dtype).itemsize))


@pytest.mark.parametrize(("words", "limit"), SETTINGS.items())
def test_a_setting_past_its_limit(town, tmp_path, words, limit):
    assert_refused(tmp_path, words.replace("DATA", str(town)), f" to {limit}")


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "cause"),
    [("plans", "<f8", (36, 65_536, 8, 3), "too many plans"), ("tokens", "<U65536", (2000,), "too many tokens")],
)
def test_plans_that_unpack_to_more_than_fits(town, tmp_path, name, dtype, shape, cause):
    others = {"tokens": Dataset(town).tokens, "plans": np.zeros((36, 8, 3))}
    del others[name]
    np.savez(tmp_path / "plans.npz", **others)
    with zipfile.ZipFile(tmp_path / "plans.npz", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        write_zeros(archive, name, dtype, shape)
    assert_refused(tmp_path, f"score data={town} plans=plans.npz", cause)


def test_a_submission_of_too_many_seeds(town, tmp_path):
    (tmp_path / "submission.pkl").write_bytes(pickle.dumps({"predictions": [{}] * 10**6}))
    assert_refused(tmp_path, f"score data={town} plans=submission.pkl", "1 to 100")


def test_a_vocabulary_of_too_many_plans(town, tmp_path):
    np.lib.format.open_memmap(tmp_path / "plans.npy", "w+", np.float32, (10**7, 40, 3))
    assert_refused(tmp_path, f"label data={town} vocabulary=plans.npy", "to 65536")


def test_a_picture_of_too_many_pixels(tmp_path):
    (drive := tmp_path / "drive").mkdir()
    (drive / "drive.json").write_text(json.dumps({"rate_hz": 10}))
    small = png_bytes(np.zeros((8, 8, 3), np.uint8))
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + small[24:29]
    for number in range(40):
        (drive / f"{number}.png").write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    assert_refused(tmp_path, "prepare source=drive source.root=drive workers=1", "exceeds limit")


@pytest.mark.parametrize(("size_m", "cause"), [(20_000, "over 10 km"), (300_000, "over 100 km")])
def test_a_map_that_is_too_large(shared, tmp_path, size_m, cause):
    shutil.copytree(shared / "openscene/maps", tmp_path / "maps", copy_function=shutil.copyfile)
    (tmp_path / "navsim_logs").symlink_to(shared / "openscene/navsim_logs")
    for path in (tmp_path / "maps").rglob("*.gpkg"):
        meta, _, shapes, columns = pyogrio.raw.read(path, layer="lanes_polygons")
        x, y, *_ = shapely.from_wkb(shapes[0]).bounds
        degrees = size_m / 111_000
        shapes[0] = shapely.box(x, y, x + degrees, y + degrees).wkb
        about = {key: meta[key] for key in ("fields", "crs", "geometry_type")}
        pyogrio.raw.write(path, shapes, columns, layer="lanes_polygons", **about)
    assert_refused(tmp_path, "prepare source.root=. clips=false workers=1", cause)
