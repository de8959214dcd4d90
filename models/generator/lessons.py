"""What the refiner is asked to draw. Shape letters are those of `refiner.py`.

A draft is sampled from pure noise, so its colours and houses are not the real frame's. Asked for the real frame, a
network would learn to paint them all grey. So the draft is given the real colours, and keeps its scenery's detail.
"""

from typing import NamedTuple

import torch
from jaxtyping import Bool, UInt8
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.rendering.sketch import BACKDROP, SKY
from drivegen.models.generator.refiner import Frames, Guides, Shares, mean_within, sums_within

type Examples = UInt8[Tensor, "N 15 H W"]  # the draft, its guides and the real frame

# Colours are matched over this many cells: of the scenery, the ground and the boxes.
COLOR_CELLS = 15, 9, 5
# A draft hardly knows the colour of a region of fewer pixels, so it is not told that either.
LEAST_PIXELS = 40
DETAIL_PIXELS = 7
# In the loss, against the ground's pixels. Most of the scenery's error is beyond any network's knowing.
BOX_WEIGHT, SCENERY_WEIGHT = 14.0, 0.5
SQUARED_WEIGHT, GRAIN_WEIGHT = 3, 1.5


class Lesson(NamedTuple):
    drafts: Frames
    guides: Guides
    real: Frames  # as far as the guides tell of it
    target: Frames  # with the detail of the draft's scenery
    weights: Shares
    is_scenery: Bool[Tensor, "N 1 H W"]

    def losses(self, made: Frames) -> dict[str, Tensor]:
        errors = made - self.target
        # Nothing says what the scenery's finest detail should be, and a critic would fill it with a pattern.
        grain = (errors - sums_within(errors, 3) / 9) * self.is_scenery
        pixels = self.weights * (errors.abs() + SQUARED_WEIGHT * errors.square())
        return {"pixels": pixels.mean(), "grain": GRAIN_WEIGHT * grain.abs().mean()}


def parts_of(examples: Examples) -> tuple[Frames, Guides, Frames]:
    return (examples / 127.5 - 1).split([3, 9, 3], dim=1)


def lesson_of(examples: Examples) -> Lesson:
    drafts, guides, real = parts_of(examples)
    road, boxes = examples[:, 3:6], examples[:, 6:9]
    in_box = (boxes != BACKDROP).any(dim=1, keepdim=True)
    is_above = (road == road.new_tensor(SKY).view(3, 1, 1)).all(dim=1, keepdim=True)
    regions = [each.float() for each in (is_above & ~in_box, ~is_above & ~in_box, in_box)]
    faults = real - drafts
    for region, cells in zip(regions, COLOR_CELLS, strict=True):
        drafts = drafts + region * mean_within(region, faults, cells, LEAST_PIXELS)
    near_box = functional.max_pool2d(in_box.float(), 3, 1, 1).bool()
    has_road = (road != BACKDROP).flatten(1).any(dim=1).view(-1, 1, 1, 1)
    real, is_scenery = real.where(has_road | near_box, drafts), is_above & ~near_box
    sums, pixels = sums_within(torch.cat([(real - drafts) * is_scenery, is_scenery], dim=1), DETAIL_PIXELS).split(
        3, dim=1
    )
    weights = torch.where(near_box, BOX_WEIGHT, torch.where(is_scenery, SCENERY_WEIGHT, 1.0))
    return Lesson(drafts, guides, real, (drafts + sums / pixels).where(is_scenery, real), weights, is_scenery)
