"""Writes a dataset with another's scenes and labels, and new video."""

import itertools
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drivegen.datamodules.clips.arrays import npz_bytes
from drivegen.datamodules.clips.asking import Asked
from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.reading import Read, Samples, conditions_in
from drivegen.datamodules.clips.settings import ClipSettings
from drivegen.datamodules.clips.shards import FOLDER as SHARDS
from drivegen.datamodules.clips.shards import ShardIndex, write_shards
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import digest, output_folder
from drivegen.datamodules.images import jpeg_bytes
from drivegen.datamodules.manifest import MANIFEST, Manifest
from drivegen.datamodules.progress import with_progress
from drivegen.datamodules.rendering.footage import front_camera
from drivegen.datamodules.scene.planner import Clip
from drivegen.datamodules.spreading import spread
from drivegen.datamodules.tables import load_part, save_part, write_stack

# Labels carry over. Pictures, masks of them, and LiDAR do not: they would show the real scene.
KEPT = "ego.npz", "layout.npz", "agents.npz", "bev.png"

# From scenes without their pixels, each one's video [frames, height, width, 3].
type Film = Callable[[Iterator[Batch]], Iterator[np.ndarray]]


class _Shot(NamedTuple):
    scene: Batch
    about: dict[str, Any]
    read: Read


def regenerate(
    dataset: Dataset,
    out: Path,
    film: Film,
    asked: Asked,
    clip: ClipSettings,
    config: dict[str, Any],
    ray: str | None = None,
    device: str = "cpu",
) -> Manifest:
    """An interrupted run resumes under the same `config`, which must tell `film` from any other."""
    if dataset.remote:
        raise InputError(f"{dataset.remote.url}: generating needs the dataset in a folder. Download it first.")
    samples, before = Samples(dataset, ("rig", "layout")), dataset.manifest
    samples.check(np.arange(len(dataset)))
    with output_folder(out, MANIFEST, resume_key=digest([config, before.seals])) as stage:
        job, logs = _Job(samples, stage.absolute(), film, asked, clip), range(len(before.logs))
        firsts = np.searchsorted(dataset.places["log"], [*logs, len(logs)]).tolist()
        pieces = [(log, range(firsts[log], firsts[log + 1])) for log in logs]
        list(with_progress(spread(job.run, pieces, ray, device=device), "Generating logs", len(logs)))
        for name in before.seals.keys() - {"index", "samples"}:
            shutil.copytree(dataset.folder / name, stage / name, copy_function=shutil.copyfile, dirs_exist_ok=True)
            (stage / name).chmod(stage.stat().st_mode)
        for name in "places.npy", "tokens.npy":
            shutil.copyfile(dataset.folder / name, stage / name)
        seal = write_stack(stage / "samples", ShardIndex(), (load_part(job.part(log), ShardIndex) for log in logs))
        for partial in (stage / SHARDS).glob(".*"):
            partial.unlink()
        manifest = replace(
            before,
            seals=before.seals | {"samples": seal},
            shards={path.name: path.stat().st_size for path in sorted((stage / SHARDS).iterdir())},
            origins=["generated"],
            notes=list(dict.fromkeys([*before.notes, "the video is generated"])),
            config=before.config | {"view": None, "generated": config},
        )
        manifest.save(stage)
    return manifest


@dataclass(frozen=True)
class _Job:
    samples: Samples
    stage: Path
    film: Film
    asked: Asked
    clip: ClipSettings

    def part(self, log: int) -> Path:
        return self.stage / ".parts" / str(log)

    def run(self, piece: tuple[int, range]) -> None:
        log, numbers = piece
        if self.part(log).exists():
            with suppress(FileNotFoundError):
                for name in np.unique(load_part(self.part(log), ShardIndex).samples["shard"]).astype(str):
                    (self.stage / SHARDS / name).stat()
                return
        shots, again = itertools.tee(map(self._shot, numbers))
        files = map(self._files, shots, self.film(shot.scene for shot in again))
        tokens = self.samples.dataset.tokens[numbers.start : numbers.stop]
        save_part(self.part(log), write_shards(self.stage / SHARDS, log, tokens, files))

    def _shot(self, number: int) -> _Shot:
        scene, read = self.samples[number], self.samples.files(number)
        about = self.asked.applied_to(json.loads(read("json")))
        assert scene.rig is not None
        assert scene.layout is not None
        changes: dict[str, Any] = {"valid": scene.rig.valid | scene.layout.annotated}
        # Without a camera of its own, a layout is filmed by the town's.
        if not scene.rig.calibrated and read("layout.npz"):
            camera = front_camera(self.clip.width, self.clip.height, float(scene.layout.ground_z))
            changes |= {name: np.asarray(value, np.float32) for name, value in camera._asdict().items()}
            changes["calibrated"] = np.array(True)
        return _Shot(scene._replace(rig=scene.rig._replace(**changes), conditions=conditions_in(about)), about, read)

    def _files(self, shot: _Shot, video: np.ndarray) -> dict[str, bytes]:
        return {
            "json": json.dumps(shot.about).encode(),
            "clip.npz": npz_bytes({name: getattr(shot.scene.rig, name) for name in Clip._fields if name != "video"}),
            "video.jpg": jpeg_bytes(np.concatenate(video), self.clip.quality),
        } | {ending: content for ending in KEPT if (content := shot.read(ending))}
