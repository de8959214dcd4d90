"""NAVSIM's Ego Status MLP, which drives blind."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.scene.planner import Observation
from drivegen.models.planners.learned import LearnedPlanner, ego_status, imitation_loss, status_width


class EgoMLP(LearnedPlanner):
    def __init__(
        self, width: int = 512, ego_status: Sequence[str] = ("velocity", "acceleration", "command"), **training: Any
    ) -> None:
        super().__init__(**training)
        self.ego_status = ego_status
        self.layers = nn.Sequential(
            nn.Linear(status_width(ego_status), width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, self.poses * 3),
        )

    def plan(self, observation: Observation | Batch) -> Tensor:
        return self.layers(ego_status(observation.ego, self.ego_status)).unflatten(-1, (self.poses, 3))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"plan": imitation_loss(self.plan(batch), batch.future)}
