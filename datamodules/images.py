"""Pictures to and from bytes. Pixels are [height, width, 3] RGB, or [height, width]."""

import io
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from drivegen.datamodules.errors import reading

REMEDY = "Fetch or save it again."
# Of the coordinates that OpenCV draws by, for lines between pixels.
FRACTION_BITS = 4

# Workers share the cores among themselves already.
cv2.setNumThreads(0)


def read_image(path: Path, least: tuple[int, int] | None = None) -> tuple[np.ndarray, float, float]:
    """The pixels, and their scale along x and y: a JPEG decodes faster at a fraction of its size, down to `least`."""
    with reading(path, "an image", REMEDY):
        content = path.read_bytes()
        # OpenCV turns a phone's picture upright.
        if not content or not simplejpeg.is_jpeg(content) or _is_turned(content):
            # Pillow refuses a picture of too many pixels by its header, and OpenCV would fill the memory with it.
            image_size(path)
            return decode_image(content, cv2.IMREAD_COLOR_RGB), 1.0, 1.0
        height, width, *_ = simplejpeg.decode_jpeg_header(content)
        least_width, least_height = np.minimum(least or (width, height), (width, height)).tolist()
        pixels = simplejpeg.decode_jpeg(content, min_width=least_width, min_height=least_height)
        return pixels, pixels.shape[1] / width, pixels.shape[0] / height


def image_size(path: Path) -> tuple[int, int]:
    """From its header alone."""
    with reading(path, "an image", REMEDY), Image.open(path) as image:
        return image.size


def _is_turned(jpeg: bytes) -> bool:
    return Image.open(io.BytesIO(jpeg)).getexif().get(ExifTags.Base.Orientation, 1) != 1


def decode_image(content: bytes, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if pixels is None:
        raise ValueError("it is cut short, or no picture")
    return pixels


def jpeg_bytes(pixels: np.ndarray, quality: int) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="444")


def png_bytes(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels)[1].tobytes()
