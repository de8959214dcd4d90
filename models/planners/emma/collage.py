"""Nine frames of a clip as one picture, the earliest at top left."""

import numpy as np
from jaxtyping import UInt8
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.scene.planner import Clip

SIDE = 3
FRAMES = SIDE * SIDE
FRAME_STEP = 2  # of a clip's 10 Hz


def collage(clip: Clip) -> UInt8[Tensor, "scenes 3 height width"]:
    """Frames 0.2 s apart, whatever the clip's length. Those that it lacks are black."""
    numbers = np.arange(clip.video.shape[1] - 1, -1, -FRAME_STEP)[:FRAMES]
    scenes, _, colors, height, width = clip.video.shape
    picture = clip.video.new_zeros(scenes, SIDE, height, SIDE, width, colors)
    for age, number in enumerate(numbers):
        row, column = divmod(FRAMES - 1 - age, SIDE)
        picture[:, row, :, column] = clip.video[:, number].movedim(1, -1)
        picture[:, row, :, column][~clip.valid[:, number]] = 0
    return picture.view(scenes, SIDE * height, SIDE * width, colors).movedim(-1, 1)


def frames_of(collages: Tensor) -> Tensor:
    """[scenes, 9, 3, height, width], earliest first."""
    return collages.unflatten(3, (SIDE, -1)).unflatten(2, (SIDE, -1)).permute(0, 2, 4, 1, 3, 5).flatten(1, 2)


def resized(pictures: Tensor, size: int) -> Tensor:
    if pictures.shape[-2:] == (size, size):
        return pictures.float()
    return functional.interpolate(pictures.float(), (size, size), mode="bilinear", antialias=True)
