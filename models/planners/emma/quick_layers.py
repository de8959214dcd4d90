"""Layers that give the same numbers sooner on a CPU, for a network that is done with training."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

# For a smaller layer, the call costs more than is saved.
LEAST_WEIGHTS = 100_000


class _PrepackedLinear(nn.Module):
    """torch's own product lays the weights out anew at each call, which for ten rows is most of the work.

    Unlike cpu/product.py's, this one spreads over the cores by itself, so even a single scene uses them all.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), None), layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self.packed, self.bias, "none", [], "")


def prepack_linear_layers(network: PreTrainedModel) -> None:
    """All but the output layer, of which decoding reads only a few rows."""
    if not torch.backends.mkldnn.is_available():
        return
    for parent in list(network.model.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Linear and layer.weight.numel() >= LEAST_WEIGHTS:
                setattr(parent, name, _PrepackedLinear(layer))
