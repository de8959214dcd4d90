"""Which weights learn: the whole decoder, or low-rank adapters in it."""

from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers import PreTrainedModel

# peft keeps a layer that it adapts under this name.
ADAPTED = "base_layer"


def tune_fully(network: PreTrainedModel) -> None:
    network.requires_grad_(False)
    network.get_decoder().requires_grad_(True)
    network.get_output_embeddings().requires_grad_(True)


def tune_adapters(network: PreTrainedModel, rank: int) -> None:
    from peft import LoraConfig, inject_adapter_in_model

    network.requires_grad_(False)
    decoder = network.get_decoder()
    layers = [name for name, layer in decoder.named_modules() if isinstance(layer, nn.Linear)]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers), decoder)


def load_beneath_adapters(network: PreTrainedModel, weights: dict[str, Tensor]) -> None:
    ours = network.state_dict()
    names = {name.replace(f".{ADAPTED}.", "."): name for name in ours}
    network.load_state_dict(ours | {names[name]: tensor for name, tensor in weights.items()})


def make_plain(network: nn.Module) -> None:
    """Work adapters and parametrizations into the weights, once, in place of at every token."""
    for parent in list(network.modules()):
        if parametrize.is_parametrized(parent, "weight"):
            parametrize.remove_parametrizations(parent, "weight")
        for name, layer in list(parent.named_children()):
            if hasattr(layer, ADAPTED):
                layer.merge()  # type: ignore[operator]
                setattr(parent, name, getattr(layer, ADAPTED))
