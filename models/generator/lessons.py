"""What the refiner is asked to draw. Shape letters are those of `refiner.py`.

A draft is sampled from pure noise, so its colours and houses are not the real frame's. Asked for the real frame, a
network would learn to paint them all grey. So the draft is given the real colours, and keeps its scenery's detail.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.rendering.sketch import BACKDROP, SKY
from drivegen.models.generator.refiner import Frames, Guides

type Examples = UInt8[Tensor, "N 15 H W"]  # the draft, its guides and the real frame

CELL = 4
# Colours are matched over this many cells: of the scenery, the ground and the boxes.
COLOR_SPANS = 15, 9, 5
# A draft hardly knows the colour of a region of fewer pixels, so it is not told that either.
LEAST_PIXELS = 40
DETAIL_PIXELS = 7
BOX_WEIGHT = 6


class Lesson(NamedTuple):
    drafts: Frames
    guides: Guides
    real: Frames  # as far as the guides tell of it
    target: Frames  # with the detail of the draft's scenery
    weights: Float[Tensor, "N 1 H W"]


def lesson_of(examples: Examples) -> Lesson:
    drafts, guides, real = (examples / 127.5 - 1).split([3, 9, 3], dim=1)
    road, boxes = examples[:, 3:6], examples[:, 6:9]
    in_box = (boxes != BACKDROP).any(dim=1, keepdim=True)
    is_above = (road == road.new_tensor(SKY).view(3, 1, 1)).all(dim=1, keepdim=True)
    regions = is_above & ~in_box, ~is_above & ~in_box, in_box
    drafts = drafts + sum(map(_mean_within, regions, [real - drafts] * 3, COLOR_SPANS))
    near_box = functional.max_pool2d(in_box.float(), 3, 1, 1)
    has_road = (road != BACKDROP).flatten(1).any(dim=1).view(-1, 1, 1, 1)
    real = real.where(has_road | near_box.bool(), drafts)
    is_scenery = regions[0] & ~near_box.bool()
    placed = drafts + _sums((real - drafts) * is_scenery, DETAIL_PIXELS) / _sums(is_scenery.float(), DETAIL_PIXELS)
    return Lesson(drafts, guides, real, placed.where(is_scenery, real), 1 + (BOX_WEIGHT - 1) * near_box)


def _mean_within(region: Tensor, values: Frames, span: int) -> Frames:
    """Each pixel of `region` gets the mean of `values` over the region's pixels near it."""
    cells = functional.avg_pool2d(torch.cat([values * region, region], dim=1), CELL, divisor_override=1)
    sums, pixels = _sums(cells, span).split([3, 1], dim=1)
    return functional.interpolate(sums / (pixels + LEAST_PIXELS), scale_factor=CELL, mode="bilinear") * region


def _sums(values: Tensor, span: int) -> Tensor:
    ones = values.new_ones(values.shape[1], 1, span, span)
    return functional.conv2d(values, ones, padding="same", groups=len(ones))
