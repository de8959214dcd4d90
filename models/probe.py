"""A small segmenter that also tells the sun's height and rain. Trained on town frames, it judges generated ones.

Shape letters: N frames, H and W their size.
"""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.rendering.casting import Label
from drivegen.datamodules.sources.footage import Weather
from drivegen.models.layers import Residual
from drivegen.models.learning import Learner

FRAMES_A_CLIP = 4
# The light changes only between these elevations of the sun, in radians.
ELEVATIONS = -0.25, 0.6
# Vehicles are few of the pixels and most of the point.
VEHICLE_WEIGHT = 3.0


class Reading(NamedTuple):
    classes: Float[Tensor, "N labels H W"]  # logits
    sun_elevation: Float[Tensor, " N"]
    rain: Float[Tensor, " N"]  # a logit


class Probe(Learner):
    sensors = ("clip",)
    target_fields = ("classes", "conditions")

    def __init__(self, width: int = 32, **training: Any) -> None:
        super().__init__(**training)
        fine, coarse = width, 2 * width
        self.stem = nn.Sequential(nn.Conv2d(3, fine, 6, 4, 1), nn.BatchNorm2d(fine), Residual(fine))
        self.middle = nn.Sequential(nn.Conv2d(fine, coarse, 2, 2), nn.BatchNorm2d(coarse), Residual(coarse, fine))
        self.wide = nn.Sequential(
            nn.Conv2d(coarse, coarse, 2, 2), Residual(coarse), Residual(coarse), nn.BatchNorm2d(coarse)
        )
        self.to_middle = nn.ConvTranspose2d(coarse, coarse, 2, 2)
        self.to_stem = nn.Sequential(Residual(coarse, fine), nn.ConvTranspose2d(coarse, fine, 2, 2))
        self.segmenter = nn.Sequential(Residual(fine), nn.ConvTranspose2d(fine, len(Label), 2, 2))
        self.sky = nn.Sequential(nn.Linear(coarse, coarse), nn.SiLU(), nn.Linear(coarse, 2))
        self.to(memory_format=torch.channels_last)

    def forward(self, frames: UInt8[Tensor, "N 3 H W"]) -> Reading:
        """The classes are at half the frames' size."""
        stem, middle, wide = self.encode(frames)
        classes = self.segmenter(stem + self.to_stem(middle + self.to_middle(wide)))
        return Reading(classes.float(), *self.sky(wide.mean(dim=(2, 3))).float().unbind(dim=1))

    def encode(self, frames: UInt8[Tensor, "N 3 H W"]) -> tuple[Tensor, Tensor, Tensor]:
        pictures = (frames / 127.5 - 1).contiguous(memory_format=torch.channels_last)
        stem = self.stem(_softened(pictures) if self.training else pictures)
        middle = self.middle(stem)
        return stem, middle, self.wide(middle)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.clip is not None and batch.classes is not None and batch.conditions is not None  # noqa: PT018
        scenes = torch.arange(len(batch.tokens), device=self.device).repeat_interleave(FRAMES_A_CLIP)
        frames = torch.multinomial(batch.clip.valid.float(), FRAMES_A_CLIP, replacement=True).flatten()
        reading, labels = self(batch.clip.video[scenes, frames]), batch.classes[scenes, frames, ::2, ::2].long()
        weights = torch.where(torch.arange(len(Label), device=self.device) == Label.VEHICLE, VEHICLE_WEIGHT, 1.0)
        is_raining = (batch.conditions.weather[scenes] == Weather.RAIN).float()
        return {
            "classes": functional.cross_entropy(reading.classes, labels, weights),
            "sun": functional.l1_loss(reading.sun_elevation, batch.conditions.sun_elevation[scenes].clamp(*ELEVATIONS)),
            "rain": 0.3 * functional.binary_cross_entropy_with_logits(reading.rain, is_raining),
        }


def _softened(pictures: Tensor) -> Tensor:
    """Some frames are blurred, so that the probe judges what a picture shows and not how sharp it is."""
    blurred = functional.interpolate(functional.avg_pool2d(pictures, 3, 2, 1), pictures.shape[2:], mode="bilinear")
    return pictures.lerp(blurred, (3 * torch.rand(len(pictures), 1, 1, 1, device=pictures.device) - 1.5).clamp(0, 1))
