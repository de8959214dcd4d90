"""Times sampling beside a plain 50-step guided loop on the same model, and training steps of both sizes."""

import argparse
import copy
import tempfile
from pathlib import Path
from typing import Any

import torch
from hydra import compose, initialize_config_module
from lightning.fabric.utilities import move_data_to_device
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator.conditions import Setting
from drivegen.models.generator.filming import Filming, ready_to_film
from drivegen.models.generator.frames import Latents
from drivegen.models.generator.generator import Generator, setting_of
from drivegen.models.generator.sampling import Sampling, denoise
from drivegen.models.precision import autocast
from drivegen.scripts.application import build
from drivegen.scripts.benchmarks.timing import command_seconds, median_seconds, report

PLAIN_STEPS, PLAIN_GUIDANCE = 50, 2.0


@torch.inference_mode()
def sample_plainly(generator: Generator, batch: Batch) -> Tensor:
    """Both passes at every step, each encoding its conditions. Even so it draws the sketches only once."""
    setting = setting_of(batch)
    drawn, given = generator.draw(setting), generator.encoder.known(setting)
    sketches = generator.encode_sketches(drawn, setting)

    def velocity(noisy: Latents, level: Tensor) -> Latents:
        blind, shown = (
            generator.backbone(noisy, level, generator.prepare(setting, sketches, each))
            for each in (given & False, given)
        )
        return blind.lerp(shown, PLAIN_GUIDANCE)

    noise = torch.randn(len(batch.tokens), *generator.noise_shape, device=generator.device)[:, 1:]
    return generator.decode(denoise(velocity, noise, PLAIN_STEPS), setting, given, drawn).cpu()


def time_sampling(name: str, generator: Generator, data: Path, options: argparse.Namespace, scenes: int) -> None:
    samples = Samples(Dataset(data), Setting._fields)
    quick = ready_to_film(copy.deepcopy(generator), generator.device, options.precision)
    film = Filming(quick, Sampling(), precision=options.precision)
    ours = median_seconds(lambda: list(film(samples[number] for number in range(scenes))), 3) / scenes
    peer = None
    if name == "town_generator" or generator.device.type != "cpu":
        batch = first_batch(generator, data, 2 if generator.device.type == "cpu" else 16)
        with autocast(generator.device, options.precision):
            peer = median_seconds(lambda: sample_plainly(generator, batch), 1) / len(batch.tokens)
    report(f"{name}: sample a clip ({1 / ours:.3g} a second)", ours, "s", peer)


def time_training(name: str, generator: Generator, data: Path, options: argparse.Namespace, batch_size: int) -> None:
    batch, optimizer = (
        first_batch(generator.train(), data, batch_size),
        torch.optim.Adam(generator.parameters(), 1e-4, fused=True),
    )

    def step() -> float:
        optimizer.zero_grad()
        with autocast(generator.device, options.precision):
            loss = torch.stack(list(generator.losses(batch).values())).sum()
        loss.backward()
        optimizer.step()
        return loss.item()

    took = median_seconds(step, 1 if generator.device.type == "cpu" else 7)
    report(f"{name}: a training step of {batch_size} ({batch_size / took:.3g} clips a second)", took, "s")


def built(model: str) -> Generator:
    with initialize_config_module("drivegen.conf"):
        return build(compose("train", [f"model={model}", "model.vae=null"]).model)


def first_batch(generator: Generator, data: Path, size: int) -> Any:
    return move_data_to_device(
        next(iter(scene_loader(data, ("clip", *generator.target_fields), size))), generator.device
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="32-true")
    parser.add_argument("--scenes", type=int, default=64)
    parser.add_argument(
        "--full", action="store_true", help="also the full size, with random weights and the small tokenizer"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        data = Path(name) / "data"
        command_seconds(
            "prepare",
            "source=town",
            "source.seed=99",
            f"source.scenes={options.scenes}",
            "view=null",
            "lidar=null",
            f"out={data}",
        )
        settings = f"data={data}", f"device={options.device}", f"precision={options.precision}", f"out={name}/generated"
        report(
            f"drivegen generate, {options.scenes} scenes, start to exit",
            options.scenes / command_seconds("generate", *settings),
            "clips/s",
        )
        shipped = read_checkpoint("town_generator").build_a(Generator).to(options.device)
        time_sampling("town_generator", shipped, data, options, 16)
        small = read_checkpoint("town_generator").load_into(built("generator_small")).to(options.device)
        time_training("generator_small", small, data, options, 8 if options.device == "cpu" else 64)
        if options.full:
            full = built("generator").to(options.device)
            is_on_cpu = options.device == "cpu"
            time_training("generator", full, data, options, 1 if is_on_cpu else 32)
            time_sampling("generator", full.eval(), data, options, 2 if is_on_cpu else 16)


if __name__ == "__main__":
    main()
