"""Turns a source into a dataset: logs in parallel, each kept as it finishes, then all stacked in order."""

import functools
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from filelock import FileLock

from drivegen.datamodules.clips.cutting import cut_samples
from drivegen.datamodules.clips.settings import SampleSettings
from drivegen.datamodules.clips.shards import FOLDER as SHARDS
from drivegen.datamodules.clips.shards import ShardIndex, write_shards
from drivegen.datamodules.dataset import PLACE, index_seal
from drivegen.datamodules.errors import InputError, some_of
from drivegen.datamodules.folders import digest, output_folder, stamps, whole_file
from drivegen.datamodules.manifest import MANIFEST, Manifest
from drivegen.datamodules.progress import with_progress
from drivegen.datamodules.scene.log import MAX_TOKEN_LENGTH, Log, Scene
from drivegen.datamodules.scene.road_map import NO_ROW, RoadMap
from drivegen.datamodules.sources.source import Recording, Source
from drivegen.datamodules.sources.stitching import STITCHES
from drivegen.datamodules.spreading import spread
from drivegen.datamodules.tables import load_part, save_part, table, write_stack

# Tokens name files in shards and rows in spreadsheets, so they hold no dot and start with no sign.
TOKEN = re.compile(rf"[A-Za-z0-9][\w-]{{0,{MAX_TOKEN_LENGTH - 1}}}", re.ASCII)


class Annotator(Protocol):
    """Works out what a metric needs to know of one log's scenes, as a named tuple of tables. No scenes, no rows."""

    def __call__(self, scenes: Sequence[Scene]) -> Any: ...


class Receipt(NamedTuple):
    """A finished log. Written last, it tells a resumed run what to skip."""

    name: str
    key: str
    drive: str = ""
    map_name: str | None = None
    map_key: str = ""
    tokens: Sequence[str] = ()
    shards: Sequence[str] = ()
    origin: str = ""
    missing: Sequence[str] = ()
    damaged: Sequence[str] = ()


def prepare(
    source: Source,
    out: Path,
    annotators: Mapping[str, Annotator],
    config: dict[str, Any],
    workers: int | None = None,
    samples: SampleSettings | None = None,
    ray: str | None = None,
) -> Manifest:
    """Write the dataset `out`, with shards if given `samples`. A run resumes only under the same `config`."""
    names = list(source.log_names())
    with output_folder(out, MANIFEST, resume_key=_resume_key(config)) as stage:
        job = _Job(source, stage.absolute(), annotators, samples)
        if samples and source.has_sensor_files:
            list(with_progress(spread(job.check, names, ray, workers), "Checking sensor files", len(names)))
        logs = spread(job.run, list(enumerate(names)), ray, workers)
        receipts = list(with_progress(logs, "Preparing logs", len(names)))
        manifest = job.assemble([receipt for receipt in receipts if receipt.tokens], config)
        manifest.save(stage)
    return manifest


@dataclass(frozen=True)
class _Job:
    source: Source
    stage: Path
    annotators: Mapping[str, Annotator]
    samples: SampleSettings | None

    def check(self, name: str) -> None:
        assert self.samples is not None
        if (recording := self.source.read_log(name)) and recording.footage:
            recording.footage.check({self.samples.clip.camera}, lidar=bool(self.samples.lidar))
            if self.samples.view:
                recording.footage.check(set(STITCHES[self.samples.view.field_of_view_deg]), lidar=False)

    def run(self, log: tuple[int, str]) -> Receipt:
        number, name = log
        key = digest([number, name, stamps(self.source.files_of(name))])
        path = self._part(key, "receipt")
        if path.exists():
            receipt = Receipt(*json.loads(path.read_bytes()))
            if all((self.stage / SHARDS / shard).exists() for shard in receipt.shards):
                return receipt
        receipt = Receipt(name, key)
        if recording := self.source.read_log(name):
            receipt = self._write(number, receipt, recording)
        with whole_file(path) as partial:
            partial.write_text(json.dumps(receipt))
        return receipt

    def _write(self, number: int, receipt: Receipt, recording: Recording) -> Receipt:
        drive, map_name, log, tokens, _, damaged = recording
        files = self.source.files_of(receipt.name)
        origin = files[0] if files else receipt.name
        if odd := [repr(token) for token in tokens if not TOKEN.fullmatch(token)]:
            raise InputError(
                f"{origin}: has the token {odd[0]}. Use up to {MAX_TOKEN_LENGTH} letters, digits, _ and -."
            )
        map_key = digest([map_name, stamps(files[1:])])
        road = self._road_map(map_name, map_key) if map_name else None
        scenes = [Scene(token, road, log, row) for row, token in enumerate(tokens)]
        receipt = receipt._replace(drive=drive, map_name=map_name, map_key=map_key, tokens=tokens, damaged=damaged)
        try:
            parts = {"logs": log, **{stack: annotate(scenes) for stack, annotate in self.annotators.items()}}
        except InputError as error:
            raise InputError(f"{origin}: {error}") from error
        if self.samples:
            footage = self.source.filmed(recording, road)
            parts["samples"] = index = write_shards(
                self.stage / SHARDS, number, tokens, cut_samples(scenes, footage, self.samples)
            )
            shards = np.unique(index.samples["shard"]).astype(str).tolist()
            receipt = receipt._replace(shards=shards, origin=footage.origin, missing=sorted(set(footage.missing)))
        for stack, part in parts.items():
            save_part(self._part(receipt.key, stack), part)
        return receipt

    def assemble(self, receipts: list[Receipt], config: dict[str, Any]) -> Manifest:
        tokens = [token for receipt in receipts for token in receipt.tokens]
        notes = self.source.check_scenes(tokens)
        if repeated := [token for token, count in Counter(tokens).items() if count > 1]:
            holders = [receipt.name for receipt in receipts if repeated[0] in receipt.tokens]
            raise InputError(f"{some_of(holders)}: the token {repeated[0]} names two scenes. Remove the copied log.")
        maps = {receipt.map_name: receipt.map_key for receipt in receipts if receipt.map_name}
        map_numbers: dict[str | None, int] = {name: number for number, name in enumerate(maps)}
        counts = [len(receipt.tokens) for receipt in receipts]
        places = table(
            PLACE,
            len(tokens),
            log=np.repeat(np.arange(len(receipts)), counts),
            row=np.concatenate([np.arange(count) for count in counts]),
            map=np.repeat([map_numbers.get(receipt.map_name, NO_ROW) for receipt in receipts], counts),
        )
        token_table = np.array(tokens, np.bytes_)
        np.save(self.stage / "places.npy", places)
        np.save(self.stage / "tokens.npy", token_table)

        seals = {"index": index_seal(places, token_table), "maps": self._stack("maps", RoadMap(), list(maps.values()))}
        stacks = {"logs": Log(), **{name: annotate([]) for name, annotate in self.annotators.items()}}
        for stack, empty in (stacks | ({"samples": ShardIndex()} if self.samples else {})).items():
            seals[stack] = self._stack(stack, empty, [receipt.key for receipt in receipts])
        if missing := [name for receipt in receipts for name in receipt.missing]:
            notes.append(
                f"{len(missing)} earlier frames have no picture, and are masked in their clips ({some_of(missing)})"
            )
        if damaged := [f"{receipt.name} {frame}" for receipt in receipts for frame in receipt.damaged]:
            notes.append(
                f"{len(damaged)} frames count as not annotated, as their boxes are faulty ({some_of(damaged)})"
            )
        return Manifest(
            scenes=len(tokens),
            logs=[receipt.name for receipt in receipts],
            drives=[receipt.drive for receipt in receipts],
            maps=list(maps),
            seals=seals,
            shards=self._shard_sizes({name for receipt in receipts for name in receipt.shards}),
            origins=sorted({receipt.origin for receipt in receipts} - {""}),
            notes=notes,
            config=config,
        )

    def _shard_sizes(self, names: set[str]) -> dict[str, int]:
        """Also removes what an interrupted run wrote for logs that have changed since."""
        for path in (self.stage / SHARDS).glob("*"):
            if path.name not in names:
                path.unlink()
        return {name: (self.stage / SHARDS / name).stat().st_size for name in sorted(names)}

    def _stack(self, stack: str, empty: Any, keys: list[str]) -> int:
        return write_stack(self.stage / stack, empty, (load_part(self._part(key, stack), type(empty)) for key in keys))

    def _road_map(self, name: str, key: str) -> RoadMap:
        """The first worker to need a map reads it; the others wait, and load its tables."""
        path = self._part(key, "maps")
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                save_part(path, self.source.read_map(name))
        return _load_map(path, path.stat().st_mtime_ns)

    def _part(self, key: str, stack: str) -> Path:
        return self.stage / ".parts" / f"{key}.{stack}"


@functools.lru_cache(maxsize=4)
def _load_map(path: Path, _modified: int) -> RoadMap:
    return load_part(path, RoadMap)


def _resume_key(config: dict[str, Any]) -> str:
    """However paths are typed, each log's receipt tells whether its files are the same."""
    source = {
        key: value for key, value in config.get("source", {}).items() if key not in ("root", "maps", "filter", "subset")
    }
    return digest([config | {"source": source}, version("drivegen")])
