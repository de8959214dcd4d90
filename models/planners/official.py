"""NAVSIM's published checkpoints: which planner one holds, and its tensors under our names."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

MLP = "drivegen.models.planners.ego_mlp.EgoMLP"
TRANSFUSER = "drivegen.models.planners.transfuser.planner.TransFuser"

# Applied in turn.
RENAMES = {
    r"^_mlp\.": "layers.",
    r"^_transfuser_model\._": "network.",
    r"\.image_encoder\.": ".view_encoder.",
    r"\.lidar_latent$": ".latent",
    r"\.transformers\.": ".fusions.",
    r"\.lidar_channel_to_img\.(\d)": r".fusions.\1.lidar_in",
    r"\.img_channel_to_lidar\.(\d)": r".fusions.\1.lidar_out",
    r"\.pos_emb$": ".positions",
    r"\.ln1\.": ".attention_norm.",
    r"\.ln2\.": ".mlp_norm.",
    r"\.ln_f\.": ".norm.",
    r"\.attn\.proj\.": ".attention_out.",
    r"\.backbone\.c5_conv\.": ".segmenter.narrow.",
    r"\.backbone\.up_conv5\.": ".segmenter.coarse.",
    r"\.backbone\.up_conv4\.": ".segmenter.fine.",
    r"\.bev_semantic_head\.0\.": ".segmenter.last.",
    r"\.bev_semantic_head\.2\.": ".segmenter.classes.",
    r"\.bev_downscale\.": ".lidar_memory.",
    r"\.status_encoding\.": ".status_memory.",
    r"\.keyval_embedding\.weight$": ".positions",
    r"\.query_embedding\.weight$": ".queries",
    r"\.tf_decoder\.": ".decoder.",
    r"\.trajectory_head\._mlp\.": ".plan_head.",
    r"\.agent_head\._mlp_states\.": ".detector.box.",
    r"\.agent_head\._mlp_label\.0\.": ".detector.presence.",
}


def from_official(state: Mapping[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The planner's config, empty if it is none of theirs, and its weights."""
    weights = {_renamed(name): tensor for name, tensor in state.items()}
    for name in [name for name in weights if ".attn.query." in name]:
        parts = [weights.pop(name.replace(".query.", f".{part}.")) for part in ("query", "key", "value")]
        weights[name.replace(".attn.query.", ".query_key_value.")] = torch.cat(parts)
    if "network.queries" in weights:
        return {"_target_": TRANSFUSER, "latent": "network.backbone.latent" in weights}, weights
    if any(name.removeprefix("agent.") == "_mlp.0.weight" for name in state):
        return {"_target_": MLP, "width": len(weights["layers.0.weight"])}, weights
    return {}, dict(state)


def _renamed(name: str) -> str:
    name = name.removeprefix("agent.")
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name
