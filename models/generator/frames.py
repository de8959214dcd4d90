"""How a clip's frames relate to its latent frames: the first stands alone, and the others go in fours.

Shape letters: B scenes, T frames, t latent frames, C latent channels, H and W a frame's size, h and w a latent's.
"""

import torch
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor

from drivegen.datamodules.errors import InputError

type Video = Float[Tensor, "B T 3 H W"]  # from -1 to 1
type Pixels = UInt8[Tensor, "B T 3 H W"]
type Latents = Float[Tensor, "B t h w C"]  # of about unit variance

FRAMES_PER_LATENT, PIXELS_PER_LATENT = 4, 8


def grouped(frames: Tensor) -> Tensor:
    """[B, T, ...] to [B, t, 4, ...]. The first frame fills its group."""
    first = frames[:, :1].expand(-1, FRAMES_PER_LATENT - 1, *frames.shape[2:])
    return torch.cat([first, frames], dim=1).unflatten(1, (-1, FRAMES_PER_LATENT))


def nearest_valid(valid: Bool[Tensor, "B T"]) -> Int[Tensor, "B T"]:
    """For each frame, the nearest valid one; one of its own group if there is any, which keeps latents causal."""
    slots = torch.arange(valid.shape[1], device=valid.device)
    groups = (slots + FRAMES_PER_LATENT - 1) // FRAMES_PER_LATENT
    distances = (slots[:, None] - slots).abs() + len(slots) * (groups[:, None] != groups)
    return (distances + 2 * len(slots) * ~valid[:, None]).argmin(dim=2)


def filled(pixels: Pixels, valid: Bool[Tensor, "B T"]) -> Pixels:
    """Networks need every frame, so a missing one is stood in for. Losses and outputs mask it again."""
    return (
        pixels
        if valid.all()
        else pixels[torch.arange(len(pixels), device=pixels.device)[:, None], nearest_valid(valid)]
    )


def to_video(pixels: Pixels, valid: Bool[Tensor, "B T"]) -> Video:
    return filled(pixels, valid).float().mul_(1 / 127.5).sub_(1)


def to_pixels(video: Video) -> Pixels:
    return video.float().add(1).mul_(127.5).round_().clamp_(0, 255).byte()


def as_pictures(latents: Latents) -> Tensor:
    return latents.flatten(0, 1).movedim(-1, 1)


def as_latents(pictures: Tensor, scenes: int) -> Latents:
    return pictures.movedim(1, -1).unflatten(0, (scenes, -1))


def check_clip_size(frames: int, height: int, width: int, multiple: int = PIXELS_PER_LATENT) -> None:
    if frames % FRAMES_PER_LATENT != 1 or height % multiple or width % multiple:
        raise InputError(
            f"Clips of {frames} frames at {width}x{height} do not fit the model. "
            f"Give 4n+1 frames, and sides that are multiples of {multiple}."
        )
