"""Measures of planners and of generated video."""

from importlib import import_module
from typing import Any

from drivegen.datamodules.errors import InputError

# Imported on first use, so that the scorer does not wait for torch, nor the test for Numba.
_HOMES = {
    "PDMScorer": "pdms.scorer",
    "PDMResult": "pdms.scorer",
    "EPDMResult": "pdms.scorer",
    "Labels": "labels",
    "behavior_permutation_test": "bpt",
    "frechet_distance": "fvd",
    "average_displacement_error": "displacement",
    "final_displacement_error": "displacement",
}
__all__ = ["InputError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
