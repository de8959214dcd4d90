"""The shipped generator on a seed that it has not seen. docs/generator.md has the figures on many more scenes."""

import copy

import numpy as np
import pytest
import torch
from scipy import ndimage

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.rendering.casting import Label
from drivegen.datamodules.scene.log import Kind
from drivegen.datamodules.sources.footage import Weather
from drivegen.evaluators.obedience import judge, summarize
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.cpu.winograd import WinogradConv
from drivegen.models.generator.filming import Filming, ready_to_film
from drivegen.models.generator.generator import setting_of
from drivegen.models.generator.sampling import Sampling


@pytest.fixture(scope="module")
def generator():
    return read_checkpoint("town_generator").build().requires_grad_(False)


@pytest.fixture(scope="module")
def probe():
    return read_checkpoint("town_probe").build().requires_grad_(False)


@pytest.fixture(scope="module")
def scenes(town):
    samples = Samples(Dataset(town), ["clip", "rig", "layout", "conditions", "classes"])
    return [samples[number] for number in range(0, 36, 3)]


def measured(probe, scenes, generator=None, dropped=(), **conditions):
    changes = {
        name: np.array(value, np.int64 if name == "weather" else np.float32) for name, value in conditions.items()
    }
    scenes = [scene._replace(conditions=scene.conditions._replace(**changes)) for scene in scenes]
    if generator:
        videos = Filming(generator, Sampling(), dropped)(iter(scenes))
        scenes = [
            scene._replace(clip=scene.clip._replace(video=np.moveaxis(video, -1, 1)))
            for scene, video in zip(scenes, videos, strict=True)
        ]
    return summarize([judge(probe, scene, scene.classes, torch.device("cpu")) for scene in scenes])


def test_the_video_obeys_the_layout(generator, probe, scenes):
    real, logged, blind = (
        measured(probe, scenes),
        measured(probe, scenes, generator),
        measured(probe, scenes, generator, ["boxes"]),
    )
    assert real["road_iou"] > 0.9
    assert real["vehicle_iou"] > 0.6
    assert logged["road_iou"] > 0.8 * real["road_iou"]
    assert logged["vehicle_iou"] > 0.6 * real["vehicle_iou"]
    assert blind["vehicle_iou"] < logged["vehicle_iou"] / 2


def test_the_quick_layers_film_what_pytorchs_do(generator, scenes):
    quick = ready_to_film(copy.deepcopy(generator), torch.device("cpu"), "32-true")
    (first,), (second,) = (Filming(each, Sampling())(iter(scenes[:1])) for each in (generator, quick))
    assert any(isinstance(layer, WinogradConv) for layer in quick.modules())
    assert np.abs(first.astype(int) - second).max() <= 1


def test_the_video_obeys_sun_and_weather(generator, probe, scenes):
    assert measured(probe, scenes[::2], generator, weather=Weather.RAIN, sun_elevation=0.6)["rain_recognised"] == 1
    dusk = [
        measured(probe, scenes[::6], generator, weather=Weather.CLEAR, sun_elevation=np.radians(degrees))
        for degrees in (20, 5, 0, -5, -20)
    ]
    assert (np.diff([each["brightness"] for each in dusk]) < 0).all()
    assert dusk[-1]["night_recognised"] == dusk[0]["day_recognised"] == dusk[0]["clear_recognised"] == 1


def test_the_world_holds_still_while_the_car_stands(generator, town):
    batch = next(iter(scene_loader(town, generator.target_fields, 2)))
    batch.rig.poses[:], batch.layout.boxes[:], batch.layout.lamp_kinds[:] = 0, batch.layout.boxes[:, -1:].clone(), 0
    batch.layout.box_valid[:], batch.layout.box_kinds[:] = (
        each[:, -1:].clone() for each in (batch.layout.box_valid, batch.layout.box_kinds)
    )
    video, other = (generator.generate(batch.tokens, setting_of(batch), Sampling(seed=seed)).float() for seed in (0, 1))
    assert (video[:, -1] - video[:, 4]).abs().mean() < 0.5 * (video - other).abs().mean()


@pytest.mark.parametrize(("ahead", "left"), [(14, 0), (14, 4), (20, -3)])
def test_a_car_is_where_its_box_is_put(generator, probe, town, ahead, left):
    batch = next(iter(scene_loader(town, generator.target_fields, 1)))
    layout, conditions = batch.layout, batch.conditions
    layout.box_valid[:] = torch.arange(256) == 0
    layout.boxes[:, :, 0], layout.box_kinds[:] = torch.tensor([ahead, left, 0.8, 4.5, 1.9, 1.6, 0]), Kind.VEHICLE
    conditions.sun_elevation[:], conditions.weather[:] = 0.7, Weather.CLEAR
    (video,) = generator.generate(batch.tokens, setting_of(batch), Sampling())
    # The largest patch through the clip, as the probe also takes specks of the horizon for cars.
    patches = torch.from_numpy(ndimage.label(probe(video).classes.argmax(dim=1) == Label.VEHICLE)[0])
    columns = (patches == patches[patches > 0].mode().values).nonzero()[:, 2] * 2 + 0.5
    # The middle of its outline, through a pinhole of 80 degrees that is 1.6 m ahead of the rear axle.
    slopes = [(left + side) / (ahead + end - 1.6) for side in (-0.95, 0.95) for end in (-2.25, 2.25)]
    middle = 63.5 - 64 / np.tan(np.radians(40)) * (min(slopes) + max(slopes)) / 2
    assert columns.median().item() == pytest.approx(middle, abs=4)
