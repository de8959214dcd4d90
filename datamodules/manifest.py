"""A dataset's `manifest.json`: what it holds, and the checksums that tie its files together."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from drivegen.datamodules.errors import InputError, check_format_version, reading
from drivegen.datamodules.folders import UNFINISHED
from drivegen.datamodules.tables import REMEDY

MANIFEST = "manifest.json"
FORMAT = "drivegen-dataset"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    scenes: int
    logs: list[str]
    drives: list[str]  # one a log
    maps: list[str]
    seals: dict[str, int]  # of the scene index and of each stack
    shards: dict[str, int]  # each one's size
    origins: list[str]  # of the pictures: "real" or "rendered"
    notes: list[str]  # what every result on this dataset should say
    config: dict[str, Any]

    def save(self, folder: Path) -> None:
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        (folder / MANIFEST).write_text(json.dumps(content | {"checksum": _checksum(content)}, indent=1) + "\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        if not path.is_file():
            if (folder / UNFINISHED).exists():
                raise InputError(
                    f"{folder}: this dataset is unfinished. Run the same `drivegen prepare` again to resume."
                )
            raise InputError(f"{folder}: is not a dataset, as it has no {MANIFEST}. Make one with `drivegen prepare`.")
        with reading(path, "a dataset's manifest", REMEDY):
            content = json.loads(path.read_bytes())
            if content["format"] != FORMAT:
                raise ValueError(f"its format is {content['format']!r}")
            check_format_version(path, content["format_version"], FORMAT_VERSION)
            if content.pop("checksum") != _checksum(content):
                raise InputError(f"{path}: was changed after it was written. {REMEDY}")
            return cls(**{name: value for name, value in content.items() if not name.startswith("format")})


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())
