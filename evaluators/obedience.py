"""Whether video shows what its conditions say, as judged by a probe that has only ever seen real frames."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.rendering.casting import Label
from drivegen.datamodules.sources.footage import Weather

PARTS = {"road": (Label.ROAD, Label.PAINT), "vehicle": (Label.VEHICLE,)}
# The end of civil twilight.
NIGHT_BELOW_DEG = -6.0

# From frames, their classes' logits, the sun's elevation and a logit for rain.
type Probe = Callable[[Tensor], Any]


class Verdict(NamedTuple):
    """On one clip. Pixels are counted over all its frames."""

    token: str
    road_shared_pixels: int
    road_union_pixels: int
    vehicle_shared_pixels: int
    vehicle_union_pixels: int
    brightness: float  # from 0 to 1
    sun_elevation_deg: float  # NaN if not given
    seen_sun_elevation_deg: float
    weather: str
    seen_weather: str


@torch.inference_mode()
def judge(probe: Probe, scene: Batch, classes: np.ndarray, device: torch.device) -> Verdict:
    """`scene` is one sample, and `classes` the real scene's masks."""
    assert scene.clip is not None
    assert scene.conditions is not None
    frames, truth = (torch.as_tensor(each[scene.clip.valid], device=device) for each in (scene.clip.video, classes))
    logits, elevations, rain = probe(frames)
    seen = functional.interpolate(logits, truth.shape[1:], mode="bilinear").max(dim=1).indices
    counts = []
    for labels in PARTS.values():
        is_part = torch.tensor([label in labels for label in Label], device=device)
        ours, theirs = is_part[seen], is_part[truth.long()]
        counts += [int((ours & theirs).sum()), int((ours | theirs).sum())]
    suns = np.degrees([scene.conditions.sun_elevation, elevations.mean().item()]).tolist()
    weathers = Weather(int(scene.conditions.weather)), Weather.RAIN if rain.mean() > 0 else Weather.CLEAR
    brightness = frames.float().mean().item() / 255
    return Verdict(str(scene.tokens), *counts, brightness, *suns, *(each.name.lower() for each in weathers))  # type: ignore[call-arg, arg-type]


def summarize(verdicts: list[Verdict]) -> dict[str, float | None]:
    """IoUs over all pixels, and for each condition the share of the clips given it in which the probe sees it."""
    column = dict(zip(Verdict._fields, map(np.array, zip(*verdicts, strict=True)), strict=True))

    def share(hits: np.ndarray, among: np.ndarray) -> float | None:
        return float(hits.sum() / among.sum()) if among.any() else None

    sun, seen_sun = column["sun_elevation_deg"], column["seen_sun_elevation_deg"]
    states = {name: (column["weather"] == name, column["seen_weather"] == name) for name in ("rain", "clear")}
    states["night"] = sun < NIGHT_BELOW_DEG, seen_sun < NIGHT_BELOW_DEG
    states["day"] = sun >= NIGHT_BELOW_DEG, seen_sun >= NIGHT_BELOW_DEG
    return {
        **{f"{part}_iou": share(column[f"{part}_shared_pixels"], column[f"{part}_union_pixels"]) for part in PARTS},
        **{f"{name}_recognised": share(given & seen, given) for name, (given, seen) in states.items()},
        "brightness": float(column["brightness"].mean()),
    }
