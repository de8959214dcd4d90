import json

import numpy as np
import pytest

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.clips.settings import ClipSettings, SampleSettings, ViewSettings
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.sources.town.source import Town
from tests.support import files_in, prepare_from


def test_the_expert_drives_well_and_constant_velocity_does_not(drivegen, tmp_path):
    drivegen("prepare", "source=town", "source.scenes=200", "source.seed=4321", "clips=false", "workers=1", "out=data")
    drivegen("evaluate", "-m", "data=data", "model=human,constant_velocity", "out=results")
    human, straight = (json.loads((tmp_path / f"results/{job}/summary.json").read_text()) for job in (0, 1))
    assert human["scenes"] == 200
    assert human["score"] >= 0.9
    assert straight["score"] <= 0.5


def test_workers_change_no_byte(tmp_path):
    samples = SampleSettings(ClipSettings(frames=3), ViewSettings(128, 32))
    one, two = (prepare_from(Town(18, seed=3), tmp_path / str(count), count, samples) for count in (1, 2))
    assert files_in(one) == files_in(two)


def test_seeds_share_no_road():
    first, second = (
        {*map(tuple, Town(seed=seed).read_map(f"town{seed}-000000").points[["x", "y"]].tolist())} for seed in (0, 1)
    )
    assert len(first) > 1000
    assert not first & second


def test_logs_last_for_15_s_after_every_scene(town):
    dataset = Dataset(town)
    assert all(len(dataset[number].log.frames) > dataset[number].frame + 30 for number in range(len(dataset)))


def test_sky_and_looks_change_the_pictures_and_not_the_layout(tmp_path):
    def sample(name, **settings):
        source = Town(1, seed=5, **{"weather": "clear", "sun_elevation_deg": 40} | settings)
        folder = prepare_from(source, tmp_path / name, samples=SampleSettings(view=None, lidar=None))
        return Samples(Dataset(folder), ["clip", "layout", "classes", "conditions"])[0]

    day = sample("day")
    night, rain, other = (
        sample("night", sun_elevation_deg=-20),
        sample("rain", weather="rain"),
        sample("other", looks_seed=9),
    )
    for changed in night, rain, other:
        assert all(np.array_equal(*pair) for pair in zip(day.layout, changed.layout, strict=True))
        assert np.abs(changed.clip.video.astype(int) - day.clip.video).mean() > 2
    assert np.array_equal(day.classes, night.classes)
    assert night.clip.video.mean() < day.clip.video.mean() / 2
    assert np.degrees(night.conditions.sun_elevation) == pytest.approx(-20)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("source.weather=snow", "clear, rain"), ("source.scenes=1e9", "source.scenes"), ("clip.width=3", "clip.width")],
)
def test_bad_settings(refusal, setting, cause):
    assert cause in refusal("prepare", "source=town", setting)
