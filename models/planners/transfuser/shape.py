"""The sizes of a TransFuser. The defaults are the official ones; conf/model/transfuser.yaml explains each."""

from collections.abc import Sequence
from dataclasses import dataclass

from drivegen.datamodules.errors import InputError


@dataclass(frozen=True)
class Shape:
    view_width: int = 1024
    view_height: int = 256
    lidar_pixels: int = 256
    lidar_range_m: float = 32
    backbone: str = "resnet34"
    backbone_channels: Sequence[int] | None = None
    pixels_per_token: int = 32
    fusion_layers: int = 2
    fusion_heads: int = 4
    fusion_dropout: float = 0.1
    decoder_width: int = 256
    decoder_layers: int = 3
    decoder_heads: int = 8
    decoder_reads_view: bool = False
    plan_unit_m: float = 1
    agents: int = 30
    bev_channels: int = 64

    def __post_init__(self) -> None:
        for name in "view_width", "view_height", "lidar_pixels":
            if not isinstance(size := getattr(self, name), int) or size < self.pixels_per_token:
                raise InputError(f"model.shape.{name} is {size!r}. Give a whole number from {self.pixels_per_token}.")
        check_heads("decoder_heads", self.decoder_heads, self.decoder_width)

    @property
    def view_grid(self) -> tuple[int, int]:
        return self.view_height // self.pixels_per_token, self.view_width // self.pixels_per_token

    @property
    def lidar_grid(self) -> tuple[int, int]:
        return (self.lidar_pixels // self.pixels_per_token,) * 2

    @property
    def bev_size(self) -> tuple[int, int]:
        """The half of the LiDAR histogram that lies ahead."""
        return self.lidar_pixels // 2, self.lidar_pixels


def check_heads(name: str, heads: int, width: int) -> None:
    if not isinstance(heads, int) or heads < 1 or width % heads:
        raise InputError(f"model.shape.{name} is {heads!r}. Give a whole number that divides the width, {width}.")
