"""What `prepare` puts into a sample. conf/prepare.yaml explains each setting."""

from dataclasses import dataclass

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.sources.footage import CAMERAS
from drivegen.datamodules.sources.stitching import STITCHES

MAX_BOXES = 256
MAX_SEGMENTS = 4096
MAX_LAMPS = 4
MAX_JPEG_ROWS = 65_500


@dataclass(frozen=True)
class ClipSettings:
    frames: int = 17
    width: int = 128
    height: int = 128
    camera: str = "front"
    quality: int = 95

    def __post_init__(self) -> None:
        check_number("clip.width", self.width, 16, 2048, whole=True)
        check_number("clip.height", self.height, 16, 2048, whole=True)
        check_number("clip.frames", self.frames, 1, min(129, MAX_JPEG_ROWS // self.height), whole=True)
        check_number("clip.quality", self.quality, 1, 100, whole=True)
        if self.camera not in CAMERAS:
            raise InputError(f"clip.camera is {self.camera!r}. Give one of {', '.join(CAMERAS)}.")


def clip_settings_of(dataset: Dataset) -> ClipSettings:
    if "samples" not in dataset.manifest.seals:
        raise InputError(f"{dataset.folder}: was made with clips=false. Prepare it with clips.")
    return ClipSettings(**dataset.manifest.config.get("clip", {}))


@dataclass(frozen=True)
class ViewSettings:
    width: int = 1024
    height: int = 256
    field_of_view_deg: int = 140
    lossless: bool = True

    def __post_init__(self) -> None:
        check_number("view.width", self.width, 16, 8192, whole=True)
        check_number("view.height", self.height, 16, 2048, whole=True)
        if self.field_of_view_deg not in STITCHES:
            raise InputError(f"view.field_of_view_deg is {self.field_of_view_deg!r}. Give one of {list(STITCHES)}.")


@dataclass(frozen=True)
class LidarSettings:
    range_m: float = 32
    pixels_per_m: float = 4

    def __post_init__(self) -> None:
        check_number("lidar.range_m", self.range_m, 4, 128)
        check_number("lidar.pixels_per_m", self.pixels_per_m, 0.5, 8)
        if (self.range_m * self.pixels_per_m) % 1:
            raise InputError("lidar.range_m times lidar.pixels_per_m is no whole number of pixels. Change one of them.")

    @property
    def half_pixels(self) -> int:
        return round(self.range_m * self.pixels_per_m)


@dataclass(frozen=True)
class SampleSettings:
    """Without `view` or `lidar` they are left out; the targets go with `lidar`, whose grid they share."""

    clip: ClipSettings = ClipSettings()
    view: ViewSettings | None = ViewSettings()
    lidar: LidarSettings | None = LidarSettings()
