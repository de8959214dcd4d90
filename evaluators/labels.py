"""A vocabulary's subscores on every scene, four bytes a plan. docs/hydra_mdp.md describes the folder."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_format_version, reading, some_of
from drivegen.datamodules.folders import UNFINISHED, output_folder
from drivegen.datamodules.progress import with_progress
from drivegen.datamodules.spreading import spread
from drivegen.evaluators.pdms.scorer import Array, PDMScorer, Result, library_of
from drivegen.evaluators.pdms.totals import SCORE_ROWS, Column, total_of
from drivegen.evaluators.versions import TWO_FRAME, V2, Version, version_named

INDEX = "labels.json"
FORMAT = "drivegen-labels"
FORMAT_VERSION = 1
REMEDY = "Run `drivegen label` again, with a new out=."
CODE = np.dtype("<i4")
# From a code's lowest bits: twice each other subscore in two bits, then progress in 65,536ths.
PROGRESS, PROGRESS_SHIFT, PROGRESS_STEPS = "ego_progress", 14, 1 << 16
RECHECKED_PLANS = 8
PLANS_AT_ONCE_ON_CPU, PLANS_AT_ONCE_ON_GPU = 1 << 18, 1 << 23


class Labels:
    """A folder that `drivegen label` wrote. It is mapped into memory, and a scene is checked whenever it is read."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = folder = Path(folder).expanduser()
        if not (folder / INDEX).is_file():
            if (folder / UNFINISHED).exists():
                raise InputError(f"{folder}: these labels are unfinished. Run the same `drivegen label` to resume.")
            raise InputError(f"{folder}: holds no labels, as it has no {INDEX}. Make them with `drivegen label`.")
        with reading(folder, "labels", REMEDY):
            index = json.loads((folder / INDEX).read_bytes())
            if index["format"] != FORMAT:
                raise ValueError(f"its format is {index['format']!r}")
            check_format_version(folder, index["format_version"], FORMAT_VERSION)
            self.metric, self._seals = version_named(index["metric"]), dict(index["seals"])
            if index["metric_version"] != self.metric.version:
                raise InputError(f"{folder}: is of version {index['metric_version']}, not {self.metric}. {REMEDY}")
            self.vocabulary, tokens, self._checksums = (
                np.load(folder / f"{name}.npy") for name in ("vocabulary", "tokens", "checksums")
            )
            self._codes = np.load(folder / "subscores.npy", mmap_mode="r")
            if _digest(self.vocabulary, tokens, self._checksums) != index["checksum"]:
                raise ValueError("a file has the wrong checksum")
            if (self._codes.shape, self._codes.dtype) != ((len(tokens), len(self.vocabulary)), CODE):
                raise ValueError("subscores.npy has the wrong shape")
        self.tokens: list[str] = tokens.astype(str).tolist()
        self._rows = {token: row for row, token in enumerate(self.tokens)}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.folder,)

    def __contains__(self, token: str) -> bool:
        return token in self._rows

    def __call__(self, tokens: Sequence[str]) -> dict[str, np.ndarray]:
        """The metric's columns but two-frame comfort, each [N, K]. Progress and the score are within 1e-5."""
        if missing := [token for token in tokens if token not in self]:
            raise InputError(f"{self.folder}: has no labels for {some_of(missing)}. Label the dataset that holds them.")
        rows = [self._rows[token] for token in tokens]
        codes = np.asarray(self._codes[rows])
        if _checksums(codes).tolist() != self._checksums[rows].tolist():
            raise InputError(f"{self.folder}: subscores.npy is damaged (wrong checksum). {REMEDY}")
        return _unpacked(codes, self.metric)

    def check_dataset(self, dataset: Dataset) -> None:
        """Refuse a dataset that has labelled tokens but other scenes."""
        ours, theirs = self._seals, dataset.manifest.seals
        if all(ours[name] == theirs[name] for name in ("index", "maps", "logs")):
            return
        if ours["index"] == theirs["index"] or not self._agree_with(PDMScorer(dataset, metric=self.metric.name)):
            raise InputError(f"{self.folder}: labels other scenes than those of {dataset.folder}. {REMEDY}")

    def _agree_with(self, scorer: PDMScorer) -> bool:
        """A part of the labelled dataset has seals of its own, so a few plans are scored again on each scene."""
        shared = np.array([token for token in scorer.dataset.tokens if token in self], str)
        tokens = shared[scorer.can_score(shared)].tolist()
        plans = np.unique(np.linspace(0, len(self.vocabulary) - 1, RECHECKED_PLANS).astype(int))
        rows = np.array([self._rows[token] for token in tokens], int)
        stored = _unpacked(self._codes[rows[:, None], plans], self.metric)
        return not tokens or all(
            np.allclose(stored[name], values, rtol=0, atol=1e-4)
            for name, values in scorer.score_vocabulary(self.vocabulary[plans], tokens)._asdict().items()
            if name in stored
        )


def write_labels(
    scorer: PDMScorer, vocabulary: np.ndarray, tokens: list[str], out: Path, ray: str | None = None
) -> None:
    """A run that is killed leaves its scenes for the next with the same dataset, metric and vocabulary."""
    names, metric = np.array(tokens, np.bytes_), scorer.metric
    seals = {name: scorer.dataset.manifest.seals[name] for name in ("index", "maps", "logs", metric.name)}
    key = _digest(vocabulary, names, np.array(json.dumps([seals, version("drivegen")])))
    with output_folder(out, INDEX, resume_key=key) as stage:
        _append_missing_scenes(stage / "subscores.npy", scorer, vocabulary, tokens, ray)
        checksums = _checksums(np.load(stage / "subscores.npy", mmap_mode="r"))
        for name, array in {"vocabulary": vocabulary, "tokens": names, "checksums": checksums}.items():
            np.save(stage / f"{name}.npy", array)
        index = {"format": FORMAT, "format_version": FORMAT_VERSION}
        index |= {"metric": metric.name, "metric_version": metric.version, "seals": seals}
        index |= {"scenes": len(tokens), "plans": len(vocabulary), "checksum": _digest(vocabulary, names, checksums)}
        (stage / INDEX).write_text(json.dumps(index, indent=1) + "\n")


def _append_missing_scenes(
    path: Path, scorer: PDMScorer, vocabulary: np.ndarray, tokens: list[str], ray: str | None
) -> None:
    """The file's length says how far an earlier run came."""
    at_once = PLANS_AT_ONCE_ON_CPU if scorer.device == "cpu" else PLANS_AT_ONCE_ON_GPU
    step, row_bytes = max(at_once // len(vocabulary), 1), len(vocabulary) * CODE.itemsize
    path.touch()
    with path.open("r+b") as file:
        header = {"descr": CODE.str, "fortran_order": False, "shape": (len(tokens), len(vocabulary))}
        np.lib.format.write_array_header_1_0(file, header)
        done = max(path.stat().st_size - file.tell(), 0) // row_bytes
        file.truncate(file.seek(file.tell() + done * row_bytes))
        pieces = [tokens[first : first + step] for first in range(done, len(tokens), step)]
        work = spread(partial(_codes_of, scorer, _beside(scorer, vocabulary)), pieces, ray, device=scorer.device)
        for codes in with_progress(work, f"Labelling {len(tokens) - done} scenes, {step} at a time", len(pieces)):
            file.write(codes.data)
            file.flush()


def _codes_of(scorer: PDMScorer, vocabulary: Array, tokens: list[str]) -> np.ndarray:
    return packed(scorer.score_vocabulary(vocabulary, tokens), scorer.metric)


def _beside(scorer: PDMScorer, vocabulary: np.ndarray) -> Array:
    """As a tensor on the scorer's GPU, results are packed there, and four bytes a plan come back in place of 88."""
    if scorer.device == "cpu":
        return vocabulary
    import torch

    return torch.tensor(vocabulary, device=scorer.device) if torch.cuda.is_available() else vocabulary


def packed(result: Result, metric: Version) -> np.ndarray:
    library: Any = library_of(result.score)
    codes = (result.ego_progress * PROGRESS_STEPS).round() * (1 << PROGRESS_SHIFT)
    for place, name in enumerate(_stepped_columns(metric)):
        codes += getattr(result, name) * (2 << 2 * place)
    return np.asarray(library.asarray(codes, dtype=library.int32, device="cpu"), CODE)


def _unpacked(codes: np.ndarray, metric: Version) -> dict[str, np.ndarray]:
    out = np.zeros((SCORE_ROWS, *codes.shape), np.float32)
    out[Column.EGO_PROGRESS] = (codes >> PROGRESS_SHIFT) / PROGRESS_STEPS
    for place, name in enumerate(_stepped_columns(metric)):
        out[Column[name.upper()]] = (codes >> 2 * place & 3) / 2
    out[Column.SCORE] = total_of(out, metric == V2)
    return {name: out[Column[name.upper()]] for name in metric.columns if name != TWO_FRAME}


def _stepped_columns(metric: Version) -> list[str]:
    """Those that are 0, 0.5 or 1."""
    return [name for name in metric.columns if name not in (PROGRESS, TWO_FRAME, "score")]


def _checksums(codes: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(row) for row in codes], np.uint32)


def _digest(*arrays: np.ndarray) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()[:16]
