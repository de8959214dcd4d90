"""Clips as video files that browsers play."""

import io
from fractions import Fraction

import av
import numpy as np

RATE_HZ = 10
# VP9's quality, from 0 (best) to 63.
QUALITY = 18


def webm_bytes(frames: np.ndarray, slots: np.ndarray | None = None) -> bytes:
    """`frames` are [n, height, width, 3] RGB. Each is shown from its one of `slots`, which are tenths of a second."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", "webm", {"fflags": "+bitexact"}) as container:
        options = {"crf": str(QUALITY), "b": "0", "deadline": "realtime", "cpu-used": "8"}
        stream = container.add_stream("libvpx-vp9", RATE_HZ, options)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for pixels, slot in zip(frames, range(len(frames)) if slots is None else slots - slots[0], strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = int(slot), Fraction(1, RATE_HZ)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()
