"""TransFuser as a planner: from a batch to the network's inputs, and from its outputs to a loss."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import timm
import torch
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.planner import Observation
from drivegen.models.cpu.layers import fold_batch_norms, on_each_core, use_quick_layers
from drivegen.models.learning import require
from drivegen.models.planners.learned import LearnedPlanner, ego_status, imitation_loss, status_width
from drivegen.models.planners.transfuser.backbone import make_encoder, pooled
from drivegen.models.planners.transfuser.detection_loss import detection_losses
from drivegen.models.planners.transfuser.network import Network, Outputs
from drivegen.models.planners.transfuser.shape import Shape

# Without LiDAR, only vehicles within this angle of straight ahead are to be detected.
VISIBLE_BEARING = math.radians(80)


class TransFuser(LearnedPlanner):
    """conf/model/transfuser.yaml explains the settings. The defaults are the official model's."""

    def __init__(
        self,
        latent: bool = False,
        camera: str = "view",
        field_of_view_deg: int | None = 140,
        ego_status: Sequence[str] = ("command", "velocity", "acceleration"),
        pretrained: bool = True,
        plan_weight: float = 10,
        presence_weight: float = 10,
        box_weight: float = 1,
        bev_weight: float = 10,
        shape: Mapping[str, Any] | None = None,
        **training: Any,
    ) -> None:
        super().__init__(**training)
        require("camera", camera, ("view", "clip"))
        self.latent, self.camera, self.field_of_view_deg = latent, camera, field_of_view_deg
        self.ego_status, self.pretrained, self.shape = ego_status, pretrained, Shape(**shape or {})
        self.plan_weight, self.bev_weight = plan_weight, bev_weight
        self.detection_weights = presence_weight, box_weight
        detects, segments = any(self.detection_weights), bool(bev_weight)
        self.sensors = (camera,) if latent else (camera, "lidar")
        self.target_fields = ("targets",) if detects or segments else ()
        self.network = Network(self.shape, latent, status_width(ego_status), self.poses, detects, segments)
        self.network.to(memory_format=torch.channels_last)
        self._uses_quick_layers = False

    def forward(self, seen: Observation | Batch) -> Outputs:
        return self.network(*self._inputs(seen))

    def plan(self, observation: Observation) -> Tensor:
        def plans(*inputs: Tensor | None) -> Tensor:
            return self.network(*inputs, plans_only=True).plans

        inputs = self._inputs(observation)
        return on_each_core(plans, *inputs) if self._uses_quick_layers else plans(*inputs)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self._losses_of(self(batch), batch)

    def _losses_of(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        targets = batch.targets
        terms = {"plan": self.plan_weight * imitation_loss(outputs.plans, batch.future)}
        if outputs.detections is not None:
            assert targets is not None
            valid = targets.agents_valid
            if self.latent:
                valid = valid & (targets.agents[..., 1].atan2(targets.agents[..., 0]).abs() <= VISIBLE_BEARING)
            terms |= detection_losses(outputs.detections, targets.agents, valid, *self.detection_weights)
        if outputs.bev is not None:
            assert targets is not None
            classes = functional.interpolate(targets.bev[:, None], self.shape.bev_size, mode="nearest-exact")
            terms["bev"] = self.bev_weight * functional.cross_entropy(outputs.bev, classes[:, 0].long())
        return terms

    def check_dataset(self, dataset: Dataset) -> None:
        # Another resolution is only resized, but another extent would put everything in the wrong place.
        extents = [
            ("view", "field_of_view_deg", "field_of_view_deg", self.field_of_view_deg),
            ("lidar", "range_m", "shape.lidar_range_m", self.shape.lidar_range_m),
        ]
        for sensor, key, setting, ours in extents:
            theirs = (dataset.manifest.config.get(sensor) or {}).get(key)
            is_read = sensor in self.sensors or (sensor == "lidar" and self.training and self.target_fields)
            if is_read and None not in (ours, theirs) and ours != theirs:
                raise InputError(
                    f"{dataset.folder}: has {sensor}.{key}={theirs}, but the model is built for {ours}. "
                    f"Prepare it with {sensor}.{key}={ours}, or train with model.{setting}={theirs}."
                )

    def fetch_pretrained(self) -> None:
        if not self.pretrained:
            return
        try:
            weights = make_encoder(self.shape, 3, pretrained=True).state_dict()
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"The ImageNet weights of {self.shape.backbone} could not be fetched ({cause}). "
                "Check the connection to Hugging Face, or give model.pretrained=false."
            ) from error
        self.network.backbone.view_encoder.load_state_dict(weights)

    def freeze_for_planning(self, device: torch.device, precision: str) -> None:
        super().freeze_for_planning(device, precision)
        if timm.models.is_model_in_modules(self.shape.backbone, ["resnet"]):
            fold_batch_norms(self.network.backbone)
        # A narrow network's time goes elsewhere.
        if device.type == "cpu" and precision == "32-true" and self.shape.backbone_channels is None:
            use_quick_layers(self.network.backbone)
            self._uses_quick_layers = True

    def _inputs(self, seen: Observation | Batch) -> tuple[Tensor, Tensor | None, Tensor]:
        lidar = None if self.latent or seen.lidar is None else pooled(seen.lidar, (self.shape.lidar_pixels,) * 2)
        return self._picture(seen), lidar, ego_status(seen.ego, self.ego_status)

    def _picture(self, seen: Observation | Batch) -> Tensor:
        picture = seen.clip.video[:, -1] if self.camera == "clip" and seen.clip is not None else seen.view
        assert picture is not None
        picture = picture.contiguous(memory_format=torch.channels_last)
        if picture.shape[2:] != (size := (self.shape.view_height, self.shape.view_width)):
            # Only the CPU can resize bytes, which is several times quicker.
            picture = picture if picture.is_cpu else picture.float()
            picture = functional.interpolate(picture, size, mode="bilinear", antialias=True)
        return picture.to(self.network.queries.dtype) / 255
