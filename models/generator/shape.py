"""The sizes of a generator. conf/model/generator.yaml explains each."""

from dataclasses import dataclass, fields

from drivegen.datamodules.errors import InputError, check_number
from drivegen.models.generator.frames import FRAMES_PER_LATENT, PIXELS_PER_LATENT, check_clip_size

PATCH = 2


@dataclass(frozen=True)
class Shape:
    clip_frames: int = 17
    clip_height: int = 128
    clip_width: int = 128
    width: int = 1024
    depth: int = 24
    heads: int = 16
    window: int = 4
    local_width: int = 256
    condition_width: int = 512
    condition_depth: int = 4
    condition_heads: int = 8
    boxes: int = 256
    segments: int = 4096
    road_tokens: int = 128

    def __post_init__(self) -> None:
        for field in fields(self):
            check_number(f"model.shape.{field.name}", getattr(self, field.name), 1, 8192, whole=True)
        check_clip_size(*self.clip, PIXELS_PER_LATENT * PATCH * self.window)
        if self.width % self.heads or self.condition_width % self.condition_heads:
            raise InputError("A width in model.shape is no multiple of its heads. Change one of the two.")

    @property
    def clip(self) -> tuple[int, int, int]:
        return self.clip_frames, self.clip_height, self.clip_width

    @property
    def latent_frames(self) -> int:
        return 1 + self.clip_frames // FRAMES_PER_LATENT

    @property
    def latents(self) -> tuple[int, int, int]:
        return self.latent_frames, self.clip_height // PIXELS_PER_LATENT, self.clip_width // PIXELS_PER_LATENT
