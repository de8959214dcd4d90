"""A perceptual loss for driving: how differently a trained frame encoder reads two pictures of one scene."""

import torch
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.scene.log import Command
from drivegen.models.generator.refiner import Frames
from drivegen.models.planners.emma.encoder_training import EncoderTraining

TOP_SPEED_MPS = 14.0
WEIGHTS = {"road": 1.0, "speed": 0.07, "classes": 0.1}
SHIFT_PIXELS, COLOR_NOISE = 2, 0.08


def criticism(critic: EncoderTraining, made: Frames, real: Frames) -> dict[str, Tensor]:
    """Of the rows that the critic reads."""
    count, device = len(made), made.device
    command = functional.one_hot(torch.randint(Command.UNKNOWN, (count,), device=device), len(Command)).float()
    speed = TOP_SPEED_MPS * torch.rand(count, device=device)
    # Both are disturbed alike, or the refiner would find faint patterns that only a network answers to.
    mixing = torch.eye(3, device=device) + COLOR_NOISE * torch.randn(count, 3, 3, device=device)
    shift = int(torch.randint(-SHIFT_PIXELS, SHIFT_PIXELS + 1, ()))
    softness = (3 * torch.rand(count, 1, 1, 1, device=device) - 1.5).clamp(0, 1)

    def read(frames: Frames) -> tuple[Tensor, ...]:
        frames = frames.lerp(functional.avg_pool2d(frames, 3, 1, 1, count_include_pad=False), softness)
        strips = torch.einsum("nchw,ncd->ndhw", frames.roll(shift, -1) / 2 + 0.5, mixing)
        return critic(strips, command, speed)

    gaps = map(functional.l1_loss, read(made), read(real))
    return {name: weight * gap for (name, weight), gap in zip(WEIGHTS.items(), gaps, strict=True)}
