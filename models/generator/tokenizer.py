"""A small causal video tokenizer, and how it is trained. Shape letters are those of `frames.py`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.clips.batch import Batch
from drivegen.models.generator.frames import (
    FRAMES_PER_LATENT,
    Latents,
    Pixels,
    Video,
    check_clip_size,
    grouped,
    to_pixels,
    to_video,
)
from drivegen.models.layers import Residual
from drivegen.models.learning import Learner

PATCH = 4
# Latents are decoded with this much noise in training, so that a generator's small errors do no harm.
TRAINING_NOISE = 0.15


class SmallTokenizer(nn.Module):
    """The frames of a group go through 2D convolutions together, as channels, which a CPU does far faster than 3D."""

    def __init__(self, channels: int = 24, width: int = 128) -> None:
        super().__init__()
        self.channels, half, quarter = channels, width // 2, width // 4
        self.encoder = nn.Sequential(
            nn.Conv2d(3 * FRAMES_PER_LATENT, half, PATCH, PATCH),
            Residual(half, quarter),
            nn.Conv2d(half, width, 2, 2),
            Residual(width, half),
            Residual(width, half),
            nn.Conv2d(width, channels, 1, bias=False),
            nn.BatchNorm2d(channels, affine=False),
        )
        self.group_decoder = nn.Sequential(
            nn.Conv2d(2 * channels, width, 3, padding=1),
            Residual(width),
            Residual(width),
            nn.ConvTranspose2d(width, half, 2, 2),
            Residual(half),
            nn.Conv2d(half, FRAMES_PER_LATENT * quarter, 3, padding=1),
        )
        self.frame_decoder = nn.Sequential(Residual(quarter), nn.Conv2d(quarter, 3 * PATCH**2, 3, padding=1))
        self.to(memory_format=torch.channels_last)

    def encode(self, video: Video) -> Latents:
        check_clip_size(video.shape[1], *video.shape[3:])
        groups = grouped(video).flatten(2, 3).flatten(0, 1).contiguous(memory_format=torch.channels_last)
        return self.encoder(groups).unflatten(0, (len(video), -1)).movedim(2, -1)

    def decode(self, latents: Latents) -> Video:
        with_previous = torch.cat([latents, torch.cat([latents[:, :1], latents[:, :-1]], dim=1)], dim=-1)
        groups = self.group_decoder(with_previous.flatten(0, 1).movedim(-1, 1)).movedim(1, -1)
        frames = (
            groups.unflatten(-1, (FRAMES_PER_LATENT, -1)).movedim(3, 1).flatten(0, 1).unflatten(0, (len(latents), -1))
        )
        patches = self.frame_decoder(frames[:, FRAMES_PER_LATENT - 1 :].flatten(0, 1).movedim(-1, 1))
        return functional.pixel_shuffle(patches, PATCH).unflatten(0, (len(latents), -1))

    def forward(self, video: Video) -> Video:
        latents = self.encode(video)
        return self.decode(latents + TRAINING_NOISE * torch.randn_like(latents) if self.training else latents)


class Tokenizer(Learner):
    """conf/model/tokenizer.yaml explains the settings."""

    sensors = ("clip",)

    def __init__(
        self, channels: int = 24, width: int = 128, crop_frames: int = 9, crop_pixels: int = 64, **training: Any
    ) -> None:
        super().__init__(**training)
        self.tokenizer, self.crop = SmallTokenizer(channels, width), (crop_frames, crop_pixels, crop_pixels)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.clip is not None
        pixels, valid = batch.clip.video, batch.clip.valid
        if self.training:
            pixels, valid = self._cropped(pixels, valid)
        video = to_video(pixels, valid)
        error = (self.tokenizer(video).float() - video) * valid[:, :, None, None, None]
        # The squared term keeps thin lines and small lights, which the absolute one alone gives up.
        return {"absolute": error.abs().mean(), "squared": 8 * error.square().mean()}

    def preview(self, batch: Batch) -> Pixels:
        assert batch.clip is not None
        decoded = to_pixels(self.tokenizer(to_video(batch.clip.video, batch.clip.valid)))
        return torch.cat([batch.clip.video, decoded], dim=-1)

    def _cropped(self, pixels: Pixels, valid: Tensor) -> tuple[Pixels, Tensor]:
        sizes = pixels.shape[1], *pixels.shape[3:]
        crops = []
        for scene in range(len(pixels)):
            starts = [
                int(torch.randint(max(size - crop, 0) + 1, ())) for size, crop in zip(sizes, self.crop, strict=True)
            ]
            frames, rows, columns = (slice(start, start + crop) for start, crop in zip(starts, self.crop, strict=True))
            crops.append((pixels[scene, frames, :, rows, columns], valid[scene, frames]))
        return torch.stack([crop for crop, _ in crops]), torch.stack([mask for _, mask in crops])
