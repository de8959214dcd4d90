"""Hydra-MDP as a planner: its losses, and its choice among the vocabulary.

Shape letters: B scenes, K plans, P poses, H heads: imitation, then each gate, then each term.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.clips.batch import Batch, Future
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.scene.planner import Observation, at_2_hz
from drivegen.datamodules.seeds import scene_random
from drivegen.models.cpu.layers import on_each_core
from drivegen.models.learning import require
from drivegen.models.planners.hydra_mdp.decoder import VocabularyDecoder
from drivegen.models.planners.learned import ego_status, status_width
from drivegen.models.planners.transfuser.planner import TransFuser

# From the vocabulary and the tokens to each subscore by name, NaN for a scene that cannot be scored.
type Teacher = Callable[[Float[Tensor, "K P 3"], Sequence[str]], Mapping[str, Float[Tensor, "B K"]]]

_GATES = ("no_at_fault_collisions", "drivable_area_compliance")
_TERMS = {"ego_progress": 5.0, "time_to_collision_within_bound": 5.0}
# What each teacher's score multiplies, and what it averages with which weights.
SUBSCORES: dict[str | None, tuple[tuple[str, ...], dict[str, float]]] = {
    None: ((), {}),
    "pdms": (_GATES, _TERMS | {"comfort": 2.0}),
    "epdms": (
        (*_GATES, "driving_direction_compliance", "traffic_light_compliance"),
        _TERMS | {"lane_keeping": 2.0, "history_comfort": 2.0},
    ),
}
MAX_VOCABULARY = 65_536
MAX_WEIGHT = 1e6


class HydraMDP(TransFuser):
    """conf/model/hydra_mdp.yaml explains the settings. Making one reads no file: training calls `set_vocabulary`."""

    vocabulary: Float[Tensor, "K P 3"]

    def __init__(
        self,
        vocabulary: str | None = None,
        vocabulary_size: int = 8192,
        teacher: str | None = "pdms",
        labels: str | Sequence[str] | None = None,
        imitation_weight: float = 2,
        subscore_weight: float = 10,
        gate_exponent: float = 10,
        term_exponent: float = 100,
        **transfuser: Any,
    ) -> None:
        super().__init__(**transfuser)
        require("teacher", teacher, list(SUBSCORES))
        check_number("model.vocabulary_size", vocabulary_size, 1, MAX_VOCABULARY, whole=True)
        self.imitation_weight, self.subscore_weight = imitation_weight, subscore_weight
        self.gate_exponent, self.term_exponent = gate_exponent, term_exponent
        for name in "imitation_weight", "subscore_weight", "gate_exponent", "term_exponent":
            check_number(f"model.{name}", getattr(self, name), 0, MAX_WEIGHT)
        self.vocabulary_file, self.teacher_name = vocabulary, teacher
        self.label_folders = [str(each) for each in (labels if isinstance(labels, list | tuple) else [labels]) if each]
        self.teacher: Teacher | None = None
        self.gates, self.terms = SUBSCORES[teacher]
        self.register_buffer("vocabulary", torch.zeros(vocabulary_size, self.poses, 3))
        self._given = self.vocabulary.clone()
        shape, heads = self.shape, 1 + len(self.gates) + len(self.terms)
        self.decoder = VocabularyDecoder(
            self.poses,
            status_width(self.ego_status),
            shape.decoder_width,
            shape.decoder_layers,
            shape.decoder_heads,
            heads,
        )

    @property
    def has_vocabulary(self) -> bool:
        return bool(self.vocabulary.any())

    def set_vocabulary(self, plans: np.ndarray, origin: str | Path) -> None:
        """Plans at 10 Hz are kept at 2 Hz, the rate at which planners answer."""
        plans = at_2_hz(plans)
        if len(plans) != len(self.vocabulary) or plans.shape[1] < self.poses:
            raise InputError(
                f"{origin}: has {len(plans)} plans of {plans.shape[1]} poses at 2 Hz. "
                f"Give model.vocabulary_size={len(plans)} model.poses={plans.shape[1]}."
            )
        self._given = self.vocabulary.copy_(torch.tensor(plans[:, : self.poses])).clone()

    def on_train_start(self) -> None:
        """A resumed run has its checkpoint's vocabulary by now, which stored labels must be of."""
        if self.label_folders and not torch.equal(self.vocabulary, self._given.to(self.vocabulary)):
            raise InputError(
                f"{self.label_folders[0]}: labels another vocabulary than this run began with. Give out= a new folder."
            )

    def plan(self, observation: Observation) -> Tensor:
        return self.vocabulary[self.merits(observation).argmax(dim=1)]

    def sample(self, observation: Observation, samples: int, temperature: float, seed: int) -> Tensor:
        """A plan's chance goes with exp(merit / temperature)."""
        shares = (self.merits(observation).double() / temperature).softmax(dim=1).cumsum(dim=1)
        draws = np.array([scene_random(seed, token, "plans").random(samples) for token in observation.tokens])
        rows = torch.searchsorted(shares, torch.from_numpy(draws).to(shares.device), right=True)
        return self.vocabulary[rows.clamp(max=len(self.vocabulary) - 1)]

    def merits(self, observation: Observation) -> Float[Tensor, "B K"]:
        """The weighted sum of the logarithms of what the heads predict."""
        if not self.has_vocabulary:
            raise InputError("Hydra-MDP has no vocabulary until it is trained. Give checkpoint=.")
        inputs = self._inputs(observation)
        logits = on_each_core(self._logits, *inputs) if self._uses_quick_layers else self._logits(*inputs)
        imitation, gates, terms = logits.split([1, len(self.gates), len(self.terms)], dim=-1)
        merits = imitation[..., 0].log_softmax(dim=1) + self.gate_exponent * functional.logsigmoid(gates).sum(dim=-1)
        if not self.terms:
            return merits
        weights = terms.new_tensor(list(self.terms.values()))
        return merits + self.term_exponent * (functional.logsigmoid(terms) + (weights / weights.sum()).log()).logsumexp(
            -1
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self(batch)
        logits = self.decoder(self.vocabulary, outputs.memory, ego_status(batch.ego, self.ego_status))
        losses = self._losses_of(outputs, batch)
        losses["imitation"] = self.imitation_weight * _imitation_loss(logits[..., 0], self.vocabulary, batch.future)
        if self.teacher_name is None:
            return losses
        if self.teacher is None:
            raise InputError("Hydra-MDP has no labels. Use `drivegen train`, or set its `teacher` to a LiveTeacher.")
        labels = self.teacher(self.vocabulary, batch.tokens)
        for head, name in enumerate((*self.gates, *self.terms), 1):
            losses[name] = self.subscore_weight * _subscore_loss(logits[..., head], labels[name])
        return losses

    def _logits(self, view: Tensor, lidar: Tensor | None, status: Tensor) -> Float[Tensor, "B K H"]:
        return self.decoder(self.vocabulary, self.network(view, lidar, status, plans_only=True).memory, status)


def _imitation_loss(logits: Float[Tensor, "B K"], vocabulary: Float[Tensor, "K P 3"], future: Future) -> Tensor:
    """Cross-entropy towards the softmax of minus each plan's mean squared metres from the poses that the log has."""
    poses = vocabulary.shape[1]
    valid = future.valid[:, None, :poses]
    squares = (vocabulary[..., :2] - future.poses[:, None, :poses, :2]).square().sum(dim=-1)
    targets = (-(squares * valid).sum(dim=-1) / valid.sum(dim=-1).clamp(min=1)).softmax(dim=1)
    is_logged = valid.any(dim=-1)[:, 0]
    return (functional.cross_entropy(logits, targets, reduction="none") * is_logged).sum() / is_logged.sum().clamp(
        min=1
    )


def _subscore_loss(logits: Float[Tensor, "B K"], labels: Float[Tensor, "B K"]) -> Tensor:
    known = ~labels.isnan()
    errors = functional.binary_cross_entropy_with_logits(logits, labels.nan_to_num(), reduction="none")
    return (errors * known).sum() / known.sum().clamp(min=1)
