import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from drivegen.datamodules.clips.asking import Asked
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.clips.settings import SampleSettings
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.sources.town.source import Town
from drivegen.models.checkpoints import SHIPPED, export, read_checkpoint
from drivegen.models.generator.filming import Filming
from drivegen.models.generator.generator import Generator
from tests.support import TINY_SHAPE, files_in, prepare_from

TINY = [f"model.shape.{key}={value}" for key, value in TINY_SHAPE.items()]


def small_town(folder, scenes, **settings):
    return prepare_from(Town(scenes, seed=7, **settings), folder, samples=SampleSettings(view=None))


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return small_town(tmp_path_factory.mktemp("few"), 3)


def videos(folder):
    samples = Samples(Dataset(folder), ["clip"])
    return np.stack([samples[number].clip.video for number in range(len(samples.dataset))])


def test_generated_video_is_an_ordinary_dataset_without_the_real_sensors(drivegen, refusal, few, tmp_path):
    drivegen("generate", f"data={few}", "conditions=rain", "conditions.hour=0", "out=wet")
    real, made = (Samples(Dataset(folder), ["layout", "targets"]) for folder in (few, "wet"))
    assert made.dataset.tokens == real.dataset.tokens
    assert all(
        np.array_equal(*pair)
        for pair in zip(made[2].layout + made[2].targets, real[2].layout + real[2].targets, strict=True)
    )
    about = json.loads(made.files(0)("json"))
    assert (about["origin"], about["weather"], about["local_hour"]) == ("generated", "rain", 0)
    assert np.degrees(about["sun_elevation"]) < -25
    assert not any(made.has(field, np.arange(3)).any() for field in ("view", "lidar", "classes"))
    assert "the video is generated" in drivegen("evaluate", "data=wet", "model=human", "out=result")
    drivegen("show", f"data={few}", "generated=wet", "scenes=1", "out=page")
    assert (tmp_path / "page/index.html").read_text().count("<video") == 2
    assert "Give real=" in refusal("probe", "data=wet")


def test_video_depends_on_the_seed_and_on_no_pixel_or_other_scene(drivegen, few, tmp_path):
    repainted = small_town(tmp_path / "repainted", 2, looks_seed=1)
    assert not np.array_equal(videos(few)[:2], videos(repainted))
    for name, settings in {
        "a": [f"data={few}"],
        "b": [f"data={repainted}"],
        "c": [f"data={repainted}", "seed=1"],
    }.items():
        drivegen("generate", *settings, f"out={name}")
    assert np.array_equal(videos("a")[:2], videos("b"))
    assert np.abs(videos("b").astype(int) - videos("c")).mean() > 1


def test_an_interrupted_run_resumes_to_the_same_bytes(drivegen, town, tmp_path, monkeypatch):
    filmed, limit = [], [20]

    def film(_, scenes):
        for scene in scenes:
            if len(filmed) == limit[0]:
                raise KeyboardInterrupt
            filmed.append(scene.tokens)
            yield np.full((17, 128, 128, 3), sum(scene.tokens.encode()) % 255, np.uint8)

    monkeypatch.setattr(Filming, "__call__", film)
    with pytest.raises(SystemExit):
        drivegen("generate", f"data={town}", "out=resumed")
    with pytest.raises(InputError, match="unfinished"):
        Dataset("resumed")
    limit[0] = None
    drivegen("generate", f"data={town}", "out=resumed")
    assert filmed[20:] == Dataset(town).tokens[16:]
    drivegen("generate", f"data={town}", "out=whole")
    assert files_in(tmp_path / "resumed") == files_in(tmp_path / "whole")


def test_a_2_hz_log_gets_only_the_frames_that_it_has(drivegen, shared, tmp_path):
    (tmp_path / "filter.yaml").write_text("max_scenes: 1")
    drivegen(
        "prepare",
        f"source.root={shared / 'openscene'}",
        "source.filter=filter.yaml",
        "view=null",
        "lidar=null",
        "out=data",
    )
    drivegen("generate", "data=data", "out=made")
    assert np.flatnonzero(videos("made")[0].any(axis=(1, 2, 3))).tolist() == [1, 6, 11, 16]


def test_turning_the_sun_turns_its_bearing():
    about = {"sun_azimuth": np.radians(180), "sun_elevation": 0.3, "sun_bearing": 0.0}
    turned = Asked(sun_azimuth_deg=90).applied_to(about)
    # Driving south, the east is to the left.
    assert (turned["sun_bearing"], turned["sun_elevation"], turned["local_time"]) == (
        pytest.approx(np.pi / 2),
        0.3,
        None,
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["conditions.weather=snow"], "clear, rain"),
        (["conditions=[rain,night]"], "takes one name"),
        (["conditions.drop=[lidar]"], "boxes, map"),
        (["conditions=no_time", "conditions.hour=3"], "both set and drop"),
        (["checkpoint=town_probe"], "holds a Probe"),
        (["checkpoint=absent"], "town_generator"),
        (["steps=0"], "steps"),
        (["conditions.hour="], "from 0 to 24"),
        (["seed=null"], "seed is None"),
        (["device=tpu"], "cpu, cuda"),
    ],
)
def test_bad_settings(refusal, few, settings, cause):
    assert cause in refusal("generate", f"data={few}", *settings)


def test_a_dataset_without_clips_is_refused(refusal, openscene):
    assert "clips=false" in refusal("generate", f"data={openscene}")


def test_a_tokenizer_and_a_generator_train_with_cached_latents_and_log_videos(drivegen, few, tmp_path):
    shutil.copytree(few, tmp_path / "data")
    prepare_from(Town(1, seed=8), tmp_path / "val", samples=SampleSettings(view=None, lidar=None))
    run = "data=data", "val_data=val", "datamodule.batch_size=3", "trainer.max_epochs=2"
    drivegen("train", "model=tokenizer", "model.width=16", *run, "out=tokenizer")
    generator = (
        "model=generator_small",
        "model.tokenizer.width=16",
        "model.tokenizer_checkpoint=tokenizer/best.ckpt",
        *TINY,
    )
    drivegen(
        "train",
        *generator,
        *run,
        "model.cache_latents=true",
        "logger=wandb",
        "logger.offline=true",
        "export=true",
        "out=cached",
    )
    drivegen("train", *generator, *run, "out=plain")
    drivegen("train", *generator, *run, "model.cache_latents=true", "trainer.precision=bf16-mixed", "out=half")
    drivegen("train", *generator, *run, "model.cache_latents=true", "trainer.precision=auto", "out=auto")
    drivegen("train", *generator, *run, "model.cache_latents=true", "datamodule.preload=true", "out=preloaded")
    cached, plain, preloaded = (
        json.loads((tmp_path / name / "training.json").read_text())["validation"][0]["loss"]
        for name in ("cached", "plain", "preloaded")
    )
    assert [cached, preloaded] == pytest.approx([plain] * 2, rel=1e-3)
    assert np.load(next(tmp_path.glob("data/cache/latents*.npy"))).shape == (3, 5, 16, 16, 73)
    assert list(tmp_path.glob("cached/wandb/*/files/media/videos/**/*.webm"))

    best, exported, tokenizer = map(
        read_checkpoint, ("cached/best.ckpt", "cached/best.safetensors", "tokenizer/best.ckpt")
    )
    assert set(exported.config) == {"model", "seed"}
    assert all(
        tensor.allclose(exported.weights[name].float(), rtol=1e-3, atol=1e-6) for name, tensor in best.weights.items()
    )
    assert all(tensor.equal(best.weights[name]) for name, tensor in tokenizer.weights.items())
    last, name = torch.load(tmp_path / "cached/last.ckpt", weights_only=True), "backbone.out.weight"
    assert not last["state_dict"][name].equal(last["current_model_state"][name])


def test_a_resumed_run_keeps_its_cache(drivegen, few, tmp_path, monkeypatch):
    shutil.copytree(few, "data")
    run = "train", "data=data", "model=generator_small", *TINY, "model.cache_latents=true", "checkpoint_steps=1"
    run += "datamodule.val_share=0", "datamodule.batch_size=1", "trainer.max_epochs=1"
    drivegen(*run, "out=whole")
    losses = Generator.losses
    with monkeypatch.context() as patch:
        patch.setattr(Generator, "losses", lambda self, batch: 1 / 0 if self.global_step else losses(self, batch))
        with pytest.raises(ZeroDivisionError):
            drivegen(*run, "out=resumed")
    assert "Resuming" in drivegen(*run, "out=resumed")
    assert len(list(tmp_path.glob("data/cache/*.npy"))) == 1


def test_a_refiner_trains_behind_a_generator_that_stays_as_it_is(drivegen, refusal, few, tmp_path):
    shutil.copytree(few, "data")
    run = "data=data", "datamodule.val_share=0", "datamodule.batch_size=3", "trainer.max_epochs=1"
    drivegen("train", "model=emma_encoder", *run, "out=critic")
    run += ("model.shared_noise=0.4",)
    drivegen("train", "model=generator_small", *TINY, *run, "out=plain")
    refining = "train", "model=generator_refined", "model.refiner_width=8", "model.critic=critic/best.ckpt", *TINY, *run
    assert "checkpoint=" in refusal(*refining, "out=b")
    assert "absent.ckpt" in refusal(*refining, "checkpoint=plain/best.ckpt", "model.critic=absent.ckpt", "out=a")
    assert not list(tmp_path.glob("data/cache/*.npy"))
    assert "shared_noise=0.4" in refusal(
        *(each for each in refining if "noise" not in each), "checkpoint=plain/best.ckpt"
    )
    Path("runs/generator").mkdir(parents=True)
    export(read_checkpoint("plain/best.ckpt"), Path("runs/generator/best.safetensors"))
    assert "shared_noise=0.4" in refusal("train", "experiment=town_refiner", "data=data", *TINY)
    drivegen(*refining, "checkpoint=plain/best.ckpt", "trainer.max_epochs=4", "out=refined")
    plain, refined = (read_checkpoint(f"{name}/best.ckpt").weights for name in ("plain", "refined"))
    assert {name.partition(".")[0] for name in refined.keys() - plain.keys()} == {"refiner"}
    assert all(tensor.equal(refined[name]) for name, tensor in plain.items())
    assert refined["refiner.out.weight"].any()
    for name, settings in ("plain", ()), ("refined", ("refine=false",)):
        drivegen("generate", "data=data", f"checkpoint={name}/best.ckpt", *settings, f"out={name}_video")
    np.testing.assert_array_equal(videos("plain_video"), videos("refined_video"))
    # The refiner knows one generator's faults, so training that generator further leaves it behind.
    drivegen("train", "model=generator_small", *TINY, *run, "checkpoint=refined/best.ckpt", "out=further")
    assert read_checkpoint("further/best.ckpt").weights.keys() == plain.keys()


def test_shipped_weights_stay_small():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.glob("*.safetensors")) < 25e6
