"""Flow matching: latents are mixed linearly with noise, and a few Euler steps lead back from pure noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from torch import Tensor

from drivegen.datamodules.errors import check_number
from drivegen.datamodules.seeds import scene_random
from drivegen.models.generator.frames import Latents

# Moves training and sampling towards high noise, where the layout and the looks are settled.
SHIFT = 3.0


@dataclass(frozen=True)
class Sampling:
    steps: int = 4
    guidance: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("steps", self.steps, 1, 1000, whole=True)
        check_number("guidance", self.guidance, 0, 100)


def training_levels(scenes: int, device: torch.device) -> Tensor:
    """One from each of as many equal ranges, which steadies a small batch's loss."""
    even = (torch.randperm(scenes, device=device) + torch.rand(scenes, device=device)) / scenes
    return SHIFT * even / (1 + (SHIFT - 1) * even)


def with_shared_part(noise: Latents, share: float) -> Latents:
    """From independent noise with one frame too many. Noise that frames share lets what is made up hold still."""
    return share**0.5 * noise[:, :1] + (1 - share) ** 0.5 * noise[:, 1:]


def scene_noise(tokens: Sequence[str], seed: int, shape: tuple[int, ...]) -> Latents:
    return torch.from_numpy(
        np.stack([scene_random(seed, token, "video").standard_normal(shape, np.float32) for token in tokens])
    )


def denoise(velocity: Callable[[Latents, Tensor], Latents], noise: Latents, steps: int) -> Latents:
    scheduler: Any = FlowMatchEulerDiscreteScheduler(shift=SHIFT)
    latents = noise
    scheduler.set_timesteps(sigmas=np.linspace(1, 1 / steps, steps).tolist(), device=noise.device)
    for timestep, level in zip(scheduler.timesteps, scheduler.sigmas, strict=False):
        latents = scheduler.step(
            velocity(latents, level.to(noise.device).expand(len(noise))), timestep, latents
        ).prev_sample
    return latents
