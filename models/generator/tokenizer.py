"""A small causal video tokenizer, and how it is trained. Shape letters are those of `frames.py`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.clips.batch import Batch
from drivegen.models.generator.frames import (
    FRAMES_PER_LATENT,
    PIXELS_PER_LATENT,
    Latents,
    Pixels,
    Video,
    as_latents,
    as_pictures,
    check_clip_size,
    grouped,
    to_pixels,
    to_video,
)
from drivegen.models.layers import Residual, zeroed
from drivegen.models.learning import Learner

PATCH = 4
# Latents are decoded with this much noise in training, so that a generator's small errors do no harm.
TRAINING_NOISE = 0.12
# An error in a cell's colour shows more than one in its detail, so colours are made to count for more.
COLOR_SCALE = 4.0


class SmallTokenizer(nn.Module):
    """A latent's first three channels are its cell's mean colour, and the network codes only what those leave out.

    The frames of a group go through 2D convolutions together, as channels, which a CPU does far faster than 3D.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int = 24, width: int = 128) -> None:
        super().__init__()
        self.channels, half, quarter = channels, width // 2, width // 4
        self.encoder = nn.Sequential(
            nn.Conv2d(3 * FRAMES_PER_LATENT, half, PATCH, PATCH),
            Residual(half, quarter),
            nn.Conv2d(half, width, 2, 2),
            Residual(width, half),
            Residual(width, half),
            nn.Conv2d(width, channels - 3, 1),
        )
        self.register_buffer("mean", torch.zeros(channels - 3))
        self.register_buffer("deviation", torch.ones(channels - 3))
        self.group_decoder = nn.Sequential(
            nn.Conv2d(2 * channels, width, 3, padding=1),
            Residual(width),
            Residual(width),
            nn.ConvTranspose2d(width, half, 2, 2),
            Residual(half),
            nn.Conv2d(half, FRAMES_PER_LATENT * quarter, 3, padding=1),
        )
        self.frame_decoder = nn.Sequential(Residual(quarter), zeroed(nn.Conv2d(quarter, 3 * PATCH**2, 3, padding=1)))
        self.to(memory_format=torch.channels_last)

    def encode(self, video: Video) -> Latents:
        colors, detail = self._split(video)
        return torch.cat([colors * COLOR_SCALE, (detail - self.mean) / self.deviation], dim=-1)

    def decode(self, latents: Latents) -> Video:
        return self._join(latents[..., :3] / COLOR_SCALE, latents[..., 3:] * self.deviation + self.mean)

    def forward(self, video: Video) -> Video:
        colors, detail = self._split(video)
        if self.training:
            # Noise in proportion, which the encoder cannot escape by growing.
            deviation, mean = torch.std_mean(detail, dim=(0, 1, 2, 3))
            detail = detail + TRAINING_NOISE * deviation * torch.randn_like(detail)
            colors = colors + TRAINING_NOISE / 2 / COLOR_SCALE * torch.randn_like(colors)
            self.mean.lerp_(mean.detach(), 0.02)
            self.deviation.lerp_(deviation.detach(), 0.02)
        return self._join(colors, detail)

    def _split(self, video: Video) -> tuple[Latents, Latents]:
        check_clip_size(video.shape[1], *video.shape[3:])
        groups = grouped(video).flatten(2, 3).flatten(0, 1).contiguous(memory_format=torch.channels_last)
        colors = functional.avg_pool2d(groups, PIXELS_PER_LATENT).unflatten(1, (FRAMES_PER_LATENT, 3)).mean(dim=1)
        detail = self.encoder(2 * (groups - _spread(colors.repeat(1, FRAMES_PER_LATENT, 1, 1)))).float()
        return as_latents(colors, len(video)), as_latents(detail, len(video))

    def _join(self, colors: Latents, detail: Latents) -> Video:
        latents, skipped = torch.cat([colors, detail], dim=-1), FRAMES_PER_LATENT - 1
        with_previous = torch.cat([latents, torch.cat([latents[:, :1], latents[:, :-1]], dim=1)], dim=-1)
        groups = as_latents(self.group_decoder(as_pictures(with_previous)), len(latents))
        frames = groups.unflatten(-1, (FRAMES_PER_LATENT, -1)).movedim(-2, 2).flatten(1, 2)[:, skipped:]
        rest = functional.pixel_shuffle(self.frame_decoder(as_pictures(frames)), PATCH).unflatten(0, (len(latents), -1))
        base = _spread(as_pictures(colors)).unflatten(0, (len(latents), -1))
        return base.repeat_interleave(FRAMES_PER_LATENT, dim=1)[:, skipped:] + rest / 2


def _spread(colors: Tensor) -> Tensor:
    colors = colors.contiguous(memory_format=torch.channels_last)
    return functional.interpolate(colors, scale_factor=PIXELS_PER_LATENT, mode="bilinear")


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
