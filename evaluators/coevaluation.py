"""What a planner's results on several videos of the same scenes say about the videos, and about the planner."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.csv_files import write_csv
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.folders import whole_file
from drivegen.datamodules.sources.footage import Weather
from drivegen.evaluators.fvd import Features, frechet_distance, frechet_interval
from drivegen.evaluators.results import read_values
from drivegen.evaluators.statistics import Estimate, estimate_columns, estimate_over_drives

CEILING, FLOOR, MATCHED, TRUE = "real", "wrong_scene", "matched", "true_"
# The table's columns, and what `evaluate` calls them.
MEASURES = {"ade_5s": "ade_5s", "ade_4s": "ade_4s", "bpt": "bpt_fail_to_reject", "pdms": "score"}
# With less than this between the ceiling and the floor, BPT cannot tell one video from another.
LEAST_RANGE = 0.25
FEW_SCENES = 200


@dataclass(frozen=True)
class Trial:
    """The planner on one variant's video."""

    dataset: Dataset
    result: Path  # a folder of `evaluate`
    features: Features | None

    @cached_property
    def by_token(self) -> dict[str, dict[str, float]]:
        return read_values(self.result)

    def values(self, name: str) -> np.ndarray:
        """For each of the dataset's scenes; NaN where it has none."""
        return np.array([self.by_token.get(token, {}).get(name, np.nan) for token in self.dataset.tokens])

    @cached_property
    def skies(self) -> tuple[np.ndarray, np.ndarray]:
        """Each scene's sun elevation in degrees, and its weather's name."""
        samples = Samples(self.dataset, ("conditions",))
        conditions = [each for number in range(len(self.dataset)) if (each := samples[number].conditions)]
        weathers = [Weather(int(each.weather)).name.lower() for each in conditions]
        return np.degrees([float(each.sun_elevation) for each in conditions]), np.array(weathers)


class Drop(NamedTuple):
    """In PDMS: from generated video to generated video under a sky, and from real video to the truly rendered one."""

    sky: str
    predicted: Estimate
    true: Estimate


@dataclass(frozen=True)
class Coevaluation:
    real: Trial  # what every variant is compared with; its samples have a seed of their own
    trials: Mapping[str, Trial]
    feature_name: str | None

    @property
    def fvd_title(self) -> str:
        """Only I3D's can be set beside other papers' figures."""
        return "FVD" if self.feature_name == "I3D" else f"FVD ({self.feature_name})"

    @cached_property
    def table(self) -> dict[str, dict[str, Estimate]]:
        measures = {name: key for name, key in MEASURES.items() if name != "ade_4s" or self._has(key)}
        return {
            variant: {"fvd": self._fvd(trial)}
            | {name: self.estimate(trial.values(key)) for name, key in measures.items()}
            for variant, trial in self.trials.items()
        }

    @cached_property
    def drops(self) -> list[Drop]:
        scores, real = {name: trial.values("score") for name, trial in self.trials.items()}, self.real.values("score")
        return [
            Drop(sky, self.estimate(scores[MATCHED] - scores[sky]), self.estimate(real - scores[TRUE + sky]))
            for sky in scores
            if {MATCHED, TRUE + sky} <= scores.keys()
        ]

    @cached_property
    def notes(self) -> list[str]:
        notes, scenes = [], len(self.real.dataset)
        ceiling, floor = (self.table[name]["bpt"].mean if name in self.table else np.nan for name in (CEILING, FLOOR))
        if ceiling - floor < LEAST_RANGE:
            notes.append(
                f"BPT tells nothing here: another scene's video passes at {floor:.2f}, "
                f"near the real video's {ceiling:.2f}. The planner hardly uses its camera, "
                "or its samples are too few or too scattered."
            )
        elif np.isnan(ceiling - floor) and any(np.isfinite(row["bpt"].mean) for row in self.table.values()):
            notes.append(f"Without both {CEILING} and {FLOOR}, there is no telling what a BPT rate is worth.")
        for name, key in MEASURES.items():
            if 0 < (known := np.isfinite(self.real.values(key)).sum()) < scenes:
                notes.append(f"{name} is of the {known} of {scenes} scenes that have it.")
        suns, weathers = self.real.skies
        lacking = {
            "map": not self.real.dataset.manifest.maps,
            "weather": (weathers == "unknown").all(),
            "time": np.isnan(suns).all(),
        }
        notes += [
            f"The logs do not tell the {name}, so no_{name} is the same video as {MATCHED}."
            for name, is_lacking in lacking.items()
            if is_lacking and f"no_{name}" in self.trials
        ]
        if scenes < FEW_SCENES:
            notes.append(
                f"{scenes} scenes are few: mind the intervals, and compare FVD only with that of as many clips."
            )
        return [*notes, *self.real.dataset.manifest.notes]

    def estimate(self, values: np.ndarray) -> Estimate:
        return estimate_over_drives(values, self.real.dataset.drives)

    @property
    def rows(self) -> tuple[list[str], list[list[object]]]:
        """The header and the rows of coeval.csv."""
        names = estimate_columns(next(iter(self.table.values())))
        about = [self.feature_name, len(self.real.dataset)]
        rows: list[list[object]] = [
            [variant, *(number for each in row.values() for number in each), *about]
            for variant, row in self.table.items()
        ]
        return ["variant", *names, "fvd_features", "scenes"], rows

    def save(self, folder: Path) -> None:
        keys = {"p_value": "bpt_p_value", "distance": "bpt_distance"} | {
            name: MEASURES[name] for name in ("ade_5s", "pdms")
        }
        scenes = self.real.dataset.tokens, self.real.dataset.drives.tolist()
        with whole_file(folder / "scenes.csv") as partial:
            rows = (
                (variant, *row)
                for variant, trial in self.trials.items()
                for row in zip(
                    *scenes, *trial.skies, *(trial.values(key).tolist() for key in keys.values()), strict=True
                )
            )
            write_csv(partial, ["variant", "token", "drive", "sun_elevation_deg", "weather", *keys], rows)
        with whole_file(folder / "coeval.csv") as partial:
            write_csv(partial, *self.rows)

    def _has(self, key: str) -> bool:
        return bool(np.isfinite(self.real.values(key)).any())

    def _fvd(self, trial: Trial) -> Estimate:
        if trial.features is None or self.real.features is None:
            return Estimate()
        sets = self.real.features, trial.features
        return Estimate(frechet_distance(*sets), *frechet_interval(*sets, self.real.dataset.drives) or ())
