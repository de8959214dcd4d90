"""The scores and their versions, with the devkit's columns in its order. Nothing here waits for Numba."""

from typing import NamedTuple

from drivegen.datamodules.errors import InputError


class Version(NamedTuple):
    name: str
    version: str
    columns: tuple[str, ...]  # the score last

    def __str__(self) -> str:
        return f"{self.name.upper()} v{self.version}"


_GATES = ("no_at_fault_collisions", "drivable_area_compliance")
_TERMS = ("ego_progress", "time_to_collision_within_bound")
_DIRECTION = "driving_direction_compliance"
# NaN, or an empty cell, where the run has no plan for the frame before.
TWO_FRAME = "two_frame_extended_comfort"

V1 = Version("pdms", "1.1", (*_GATES, *_TERMS, "comfort", _DIRECTION, "score"))
V2 = Version(
    "epdms",
    "2.2",
    (*_GATES, _DIRECTION, "traffic_light_compliance", *_TERMS, "lane_keeping", "history_comfort", TWO_FRAME, "score"),
)


CLS_GATES = (*_GATES, "making_progress", _DIRECTION)
CLS_WEIGHTS = {"ego_progress": 5, "time_to_collision_within_bound": 5, "speed_limit_compliance": 4, "comfort": 2}
OLS_GATE = "miss_rate_within_bound"
OLS_WEIGHTS = {"average_distance": 1, "final_distance": 1, "average_heading": 2, "final_heading": 2}
# nuPlan's scores. A result's version also says how it was simulated, so that `compare` mixes no two ways.
CLS = Version("cls", "1", (*CLS_GATES, *CLS_WEIGHTS, "score"))
OLS = Version("ols", "1", (OLS_GATE, *OLS_WEIGHTS, "score"))


def version_named(name: object) -> Version:
    for version in V1, V2:
        if name == version.name:
            return version
    raise InputError(f"metric is {name!r}. Give {V1.name} or {V2.name}; only `evaluate` has {CLS.name} and {OLS.name}.")
