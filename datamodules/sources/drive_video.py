"""Frames of a video file by number, decoded as they are needed."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from drivegen.datamodules.errors import reading
from drivegen.datamodules.sources.motion import US_PER_S

REMEDY = "Copy it again, or convert it to MP4."
# Clips overlap, so the frames decoded last are kept: at most this long, and at most this much.
KEPT_US, KEPT_BYTES = 3_000_000, 256 << 20
STATE_THEIR_LENGTH, MAX_SHORTFALL_S = ("matroska", "avi"), 0.5


class Video:
    def __init__(self, path: Path) -> None:
        """Lists the frames from the file's packets, without decoding any."""
        self._path = path
        with reading(path, "a video", REMEDY), av.open(path) as container:
            if not container.streams.video:
                raise ValueError("it has no video stream")
            stream = container.streams.video[0]
            packets, end_s = [], 0.0
            for packet in (each for each in container.demux() if each.size):
                end_s = max(end_s, float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base))
                if packet.stream is stream:
                    packets.append((packet.pts, packet.is_keyframe, packet.is_discard))
            # AVI counts dropped frames too.
            if len(packets) < stream.frames and container.format.name != "avi":
                raise ValueError(f"it is cut short after {len(packets)} of {stream.frames} frames")
            if not packets or stream.time_base is None or any(stamp is None for stamp, _, _ in packets):
                raise ValueError("it has no frames with timestamps")
            stated_s = max((container.duration or 0) / av.time_base, stream.frames * float(stream.time_base))
            if container.format.name.startswith(STATE_THEIR_LENGTH) and end_s < stated_s - MAX_SHORTFALL_S:
                raise ValueError(f"it is cut short after {end_s:.1f} of {stated_s:.1f} s")
            self._stamps = np.unique(np.array([stamp for stamp, _, is_hidden in packets if not is_hidden]))
            self._key_stamps = np.unique(np.array([stamp for stamp, is_key, _ in packets if is_key]))
            elapsed_s = (self._stamps - self._stamps[0]) * float(stream.time_base)
        self.times_us = np.round(elapsed_s * US_PER_S).astype(np.int64)
        self._decoded: Iterator[av.VideoFrame] = iter(())
        self._kept: dict[int, av.VideoFrame] = {}  # by number, in order

    def __len__(self) -> int:
        return len(self._stamps)

    def read(self, frame: int, least: tuple[int, int] | None = None) -> tuple[np.ndarray, float, float]:
        """As `read_image`. A phone's video comes upright."""
        with reading(self._path, f"a video at frame {frame}", REMEDY):
            picture = self._kept.get(frame) or self._decode(frame)
            if picture.is_corrupt:
                raise ValueError("the frame is damaged")
            turns = round(picture.rotation / 90)
            upright = slice(None, None, -1 if turns % 2 else 1)
            size = np.array([picture.width, picture.height])
            scaled = np.ceil(size / max((size[upright] // least).min(), 1)).astype(int) if least else size
            width, height = scaled.tolist()
            pixels = picture.to_ndarray(format="rgb24", width=width, height=height, interpolation="AREA")
            scale_x, scale_y = (scaled / size)[upright].tolist()
            return np.ascontiguousarray(np.rot90(pixels, turns)), scale_x, scale_y

    def _decode(self, frame: int) -> av.VideoFrame:
        keys = self._key_stamps[self._key_stamps <= self._stamps[frame]].tolist()
        last = next(reversed(self._kept), None)
        if last is not None and last < frame:
            # A seek loses what is kept, so it must save more than that.
            is_near = self.times_us[frame] - self.times_us[last] <= KEPT_US
            if (is_near or not keys or keys[-1] <= self._stamps[last]) and self._decode_up_to(frame):
                return self._kept[frame]
        # Some containers seek past the key frame asked for, so the one before it is next, and then the start.
        for start in (*keys[:-3:-1], None):
            self._kept, self._decoded = {}, _decoded_from(self._path, start)
            if self._decode_up_to(frame):
                return self._kept[frame]
        raise ValueError("the frame does not decode")

    def _decode_up_to(self, frame: int) -> bool:
        for picture in self._decoded:
            if picture.pts is None:
                raise ValueError("a frame has no timestamp")
            number = int(np.searchsorted(self._stamps, picture.pts))
            if number < len(self) and self._stamps[number] == picture.pts:
                self._keep(number, picture)
            if number >= frame:
                break
        return frame in self._kept

    def _keep(self, number: int, picture: av.VideoFrame) -> None:
        self._kept[number] = picture
        most = max(KEPT_BYTES // sum(plane.buffer_size for plane in picture.planes), 1)
        while len(self._kept) > most or self.times_us[number] - self.times_us[next(iter(self._kept))] > KEPT_US:
            del self._kept[next(iter(self._kept))]


def _decoded_from(path: Path, key_stamp: int | None) -> Iterator[av.VideoFrame]:
    """The file is open for as long as the iterator lives."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        if key_stamp is not None:
            container.seek(key_stamp, stream=stream)
        yield from container.decode(stream)
