"""A query for each plan of the vocabulary reads the scene, and a head answers for each thing to predict.

Shape letters: B scenes, K plans, P poses, T tokens of the scene, C channels, H heads.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

# A pose is also given as waves of these lengths, so that plans half a lane apart look different from the first step.
WAVELENGTHS_M = (4.0, 16.0, 64.0)
POSE_SCALES = (20.0, 10.0, 1.0)
MLP_RATIO = 2


class VocabularyDecoder(nn.Module):
    """Plans do not attend to each other, so the cost grows only in step with their number."""

    def __init__(self, poses: int, status: int, width: int, layers: int, attention_heads: int, heads: int) -> None:
        super().__init__()
        self.plan_in = _mlp(poses * (3 + 4 * len(WAVELENGTHS_M)), 4 * width, width)
        self.status_in = _mlp(status, width, width)
        self.memory_norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(Layer(width, attention_heads) for _ in range(layers))
        self.norm, self.heads = nn.LayerNorm(width), nn.Linear(width, heads)

    def forward(
        self, vocabulary: Float[Tensor, "K P 3"], memory: Float[Tensor, "B T C"], status: Float[Tensor, "B status"]
    ) -> Float[Tensor, "B K H"]:
        queries, memory = (
            self.plan_in(_features(vocabulary)) + self.status_in(status)[:, None],
            self.memory_norm(memory),
        )
        for layer in self.layers:
            queries = layer(queries, memory)
        # In bfloat16, many plans would tie.
        with torch.autocast(queries.device.type, enabled=False):
            return self.heads(self.norm(queries.to(self.heads.weight.dtype))).float()


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key_value, self.out = (nn.Linear(width, times * width) for times in (1, 2, 1))
        self.mlp = _mlp(width, MLP_RATIO * width, width)

    def forward(self, queries: Float[Tensor, "B K C"], memory: Float[Tensor, "B T C"]) -> Float[Tensor, "B K C"]:
        query = self.query(self.attention_norm(queries)).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        key, value = self.key_value(memory).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # With many plans and few tokens, this order trains several times as fast on a CPU as torch's fused attention.
        shares = (key / math.sqrt(key.shape[-1]) @ query.mT).softmax(dim=-2)
        queries = queries + self.out((shares.mT @ value).transpose(1, 2).flatten(2))
        return queries + self.mlp(self.mlp_norm(queries))


def _features(plans: Float[Tensor, "K P 3"]) -> Tensor:
    phases = (plans[..., :2, None] * (math.tau / plans.new_tensor(WAVELENGTHS_M))).flatten(2)
    return torch.cat([plans / plans.new_tensor(POSE_SCALES), phases.cos(), phases.sin()], dim=-1).flatten(1)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs))
