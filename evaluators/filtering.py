"""NAVSIM's rule for which scenes are worth a planner's while, and the files that record its verdict."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from drivegen.datamodules.csv_files import write_csv
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.scene.log import FUTURE_FRAMES, HISTORY_FRAMES
from drivegen.evaluators.versions import Version

FILTER = "filter.yaml"
FORMAT = "drivegen-filtering"
FORMAT_VERSION = 1


class _Quoted(str):
    """Without quotes, the devkit would read the token 7186e23637965344 as a number."""


class _Dumper(yaml.CSafeDumper):
    pass


_Dumper.add_representer(_Quoted, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", str(text), "'"))


@dataclass(frozen=True)
class Filtering:
    dataset: Dataset
    metric: Version
    tokens: list[str]
    constant_velocity: np.ndarray  # each scene's score
    human: np.ndarray
    endpoints: np.ndarray  # [scenes, 2]: where the human was after 4 s
    trivial_above: float
    flawed_below: float

    @cached_property
    def is_trivial(self) -> np.ndarray:
        return self.constant_velocity > self.trivial_above

    @cached_property
    def is_flawed(self) -> np.ndarray:
        return self.human < self.flawed_below

    @cached_property
    def is_kept(self) -> np.ndarray:
        return ~self.is_trivial & ~self.is_flawed

    @cached_property
    def means(self) -> dict[str, dict[str, float | None]]:
        """Each planner's score before and after; None if no scene is left."""
        return {
            name: {
                "before": float(scores.mean()),
                "after": float(scores[self.is_kept].mean()) if self.is_kept.any() else None,
            }
            for name, scores in (("constant_velocity", self.constant_velocity), ("human", self.human))
        }

    @property
    def notes(self) -> list[str]:
        notes = list(self.dataset.manifest.notes)
        if left_out := len(self.dataset) - len(self.tokens):
            notes.append(f"{left_out} scenes cannot be scored, and are dropped too")
        return notes if self.is_kept.any() else [*notes, "no scene is kept, so the filter matches nothing"]

    def save(self, folder: Path, config: dict[str, Any]) -> None:
        columns = [each.tolist() for each in (self.is_kept, self.constant_velocity, self.human, *self.endpoints.T)]
        header = "token", "kept", "constant_velocity", "human", "endpoint_x", "endpoint_y"
        write_csv(folder / "scenes.csv", header, zip(self.tokens, *columns, strict=True))
        summary = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "metric": self.metric.name,
            "metric_version": self.metric.version,
            "scenes": len(self.tokens),
            "kept": int(self.is_kept.sum()),
            "trivial": int(self.is_trivial.sum()),
            "flawed": int(self.is_flawed.sum()),
            **self.means,
            "notes": self.notes,
            "config": config,
        }
        (folder / "filtering.json").write_text(json.dumps(summary, indent=1) + "\n")
        (folder / FILTER).write_text(yaml.dump(self._scene_filter(), Dumper=_Dumper, sort_keys=False))

    def _scene_filter(self) -> dict[str, Any]:
        dataset, tokens = self.dataset, [token for token, kept in zip(self.tokens, self.is_kept, strict=True) if kept]
        numbers = dataset.numbers_of(tokens)
        return {
            "_target_": "navsim.common.dataclasses.SceneFilter",
            "_convert_": "all",
            # Fewer only if the dataset's own filter asked for fewer.
            "num_history_frames": min([HISTORY_FRAMES, *(dataset[number].frame + 1 for number in numbers)]),
            "num_future_frames": FUTURE_FRAMES,
            "frame_interval": 1,
            "has_route": True,
            "max_scenes": None,
            "log_names": [_Quoted(dataset.manifest.logs[log]) for log in np.unique(dataset.places["log"][numbers])],
            "tokens": [_Quoted(token) for token in tokens],
        }
