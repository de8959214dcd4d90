"""Tar shards that plain `webdataset` reads, and an index with which we read single files out of them."""

import io
import itertools
import tarfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.folders import whole_file
from drivegen.datamodules.tables import Table, row_type

FOLDER = "shards"
SCENES_PER_SHARD = 32
# Every file that a sample can have. The index has a column for each, so new ones go at the end.
MEMBERS = (
    *("json", "ego.npz", "clip.npz", "video.jpg", "classes.png", "layout.npz"),
    *("view.png", "view.jpg", "lidar.png", "agents.npz", "bev.png"),
)
# A row a scene. A size of 0 means that the sample has no such file.
SAMPLE = row_type(
    shard="S16",
    offsets=("i8", len(MEMBERS)),
    sizes=("i4", len(MEMBERS)),
    checksums=("u4", len(MEMBERS)),
)


class ShardIndex(NamedTuple):
    samples: Table = np.zeros(0, SAMPLE)


def write_shards(
    folder: Path, log_number: int, tokens: Sequence[str], samples: Iterable[dict[str, bytes]]
) -> ShardIndex:
    """One log's shards. Their bytes depend on the samples alone."""
    index, remaining = np.zeros(len(tokens), SAMPLE), zip(itertools.count(), tokens, samples)
    for piece in range(-(-len(tokens) // SCENES_PER_SHARD)):
        name = f"{log_number:06d}-{piece:04d}.tar"
        with whole_file(folder / name) as partial, tarfile.open(partial, "w", format=tarfile.USTAR_FORMAT) as shard:
            for number, token, files in itertools.islice(remaining, SCENES_PER_SHARD):
                row = index[number]
                row.shard = name
                for ending, content in files.items():
                    column, header = MEMBERS.index(ending), tarfile.TarInfo(f"{token}.{ending}")
                    header.size = row.sizes[column] = len(content)
                    row.offsets[column], row.checksums[column] = shard.offset + tarfile.BLOCKSIZE, zlib.crc32(content)
                    shard.addfile(header, io.BytesIO(content))
    return ShardIndex(index)
