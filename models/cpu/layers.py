"""Swaps a trained network's layers for quicker ones, and shares a batch among the cores."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from drivegen.datamodules.threads import on_all_cores
from drivegen.models.cpu.pooling import StemPool
from drivegen.models.cpu.product import PackedLinear
from drivegen.models.cpu.winograd import WinogradConv


def fold_batch_norms(network: nn.Module) -> None:
    """For networks, like timm's ResNets, in which a batch norm declared after a convolution also runs after it."""
    for parent in list(network.modules()):
        for (name, layer), (next_name, following) in itertools.pairwise(list(parent.named_children())):
            if type(layer) is nn.Conv2d and type(following) is nn.BatchNorm2d:
                setattr(parent, name, fuse_conv_bn_eval(layer, following))
                setattr(parent, next_name, nn.Identity())


def use_quick_layers(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            for kind in WinogradConv, PackedLinear, StemPool:
                if kind.can_replace(layer):
                    setattr(parent, name, kind(layer))  # type: ignore[arg-type]


def on_each_core(work: Callable[..., Tensor], *batch: Tensor | None) -> Tensor:
    """`work(*batch)`, with a share of the scenes for each of torch's threads. The quick layers use one core each."""
    threads, scenes = torch.get_num_threads(), next(len(each) for each in batch if each is not None)
    size = -(-scenes // threads)

    def run(first: int) -> Tensor:
        with torch.inference_mode():
            return work(*(None if each is None else each[first : first + size] for each in batch))

    return torch.cat(list(on_all_cores(run, range(0, scenes, size))))
