"""What the page of scenes shows of each: its clips, a bird's-eye view, and how a plan fared there."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.images import png_bytes
from drivegen.datamodules.rendering.birds_eye import SIZE_PX, draw_scene
from drivegen.datamodules.rendering.overlay import enlarged_frames
from drivegen.datamodules.scene.log import Command, Kind, Scene
from drivegen.datamodules.videos import webm_bytes
from drivegen.evaluators.closed_loop.rollouts import Rollout
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.report.pages import data_url
from drivegen.evaluators.report.rollouts import played
from drivegen.evaluators.versions import V1


class Outcome(NamedTuple):
    scores: Mapping[str, float]
    plans: np.ndarray | None = None  # [seeds, poses, 3]
    rollout: Rollout | None = None  # in closed loop
    metric: str = V1.name  # that `plans` were scored by


class Card(NamedTuple):
    token: str
    facts: list[str]
    videos: list[tuple[str, str | None]]  # a caption, and a URL unless the scene has no pictures
    birds_eye: str
    scores: Mapping[str, float]
    faults: list[str]


class Cards:
    """The first of `datasets` gives the scene, and the others more clips of it."""

    def __init__(self, datasets: Sequence[Dataset], overlay: bool) -> None:
        self._dataset, self._overlay = datasets[0], overlay
        self._samples = [Samples(each, ("clip", "layout")) for each in datasets if "samples" in each.manifest.seals]

    def of(self, token: str, outcome: Outcome | None) -> Card:
        scene = self._dataset[self._dataset.numbers_of([token])[0]]
        facts = ["ego status unknown"]
        if scene.ego.has_pose:
            facts = [f"{np.hypot(*scene.ego.velocity):.1f} m/s", f"command: {Command(scene.ego.command).name.lower()}"]
        faults, drawn = (
            self._faults(scene, outcome.plans, outcome.metric) if outcome and outcome.plans is not None else ([], {})
        )
        birds_eye = data_url("image/png", png_bytes(draw_scene(scene, **drawn)))
        videos = [self._video(samples, token) for samples in self._samples]
        if outcome and outcome.rollout:
            url, faults = played(self._dataset, token, outcome.rollout)
            videos.append(("in closed loop, with where the car went next", url))
        return Card(token, facts, videos, birds_eye, outcome.scores if outcome else {}, faults)

    def _video(self, samples: Samples, token: str) -> tuple[str, str | None]:
        number = samples.dataset.numbers_of([token])
        about = json.loads(samples.files(number[0])("json"))
        caption = [f"{samples.dataset.folder.name}: {about['origin']}", f"weather {about['weather']}"]
        if about["sun_elevation"] is not None:
            caption.append(f"sun at {np.degrees(about['sun_elevation']):.0f}°")
        caption += [f"without {name}" for name in about.get("dropped", ())]
        if not samples.has("clip", number)[0]:
            return ", ".join(caption), None
        sample = samples[number[0]]
        assert sample.clip is not None
        frames = enlarged_frames(sample.clip, sample.layout if self._overlay else None, (SIZE_PX, SIZE_PX))
        return ", ".join(caption), data_url("video/webm", webm_bytes(frames, np.flatnonzero(sample.clip.valid)))

    def _faults(self, scene: Scene, plans: np.ndarray, metric: str) -> tuple[list[str], dict[str, Any]]:
        """Of the worst seed: in words, and as `draw_scene` takes them."""
        scorer = PDMScorer(self._dataset, metric=metric)
        plan = plans[scorer(plans[None], [scene.token]).score.argmin()]
        why = scorer.explain(plan[None], [scene.token])
        faults, drawn = [], {"plan": plan, "fault_point": why.off_road_point[0]}
        if not np.isfinite(why.rollout).all():
            faults.append("The plan is invalid.")
        contacts = (
            ("Came within a second of", why.too_close_track, why.too_close_s),
            ("Hit", why.collision_track, why.collision_s),
        )
        for verb, (track,), (time_s,) in contacts:
            if track:
                sightings = scene.log.sightings
                kind = Kind(sightings["kind"][scene.log.tracks[sightings["track"]] == track.encode()][0])
                faults.insert(0, f"{verb} {kind.name.lower().replace('_', ' ')} {track} at {time_s:.1f} s.")
                drawn |= {"hit_track": track, "hit_s": time_s}
        if np.isfinite(why.off_road_s[0]):
            faults.append(f"Left the road at {why.off_road_s[0]:.1f} s.")
        return faults, drawn
