"""The versions of the PDM score, with the devkit's columns in its order. Nothing here waits for Numba."""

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


def version_named(name: object) -> Version:
    for version in V1, V2:
        if name == version.name:
            return version
    raise InputError(f"metric is {name!r}. Give {V1.name} or {V2.name}.")
