"""The quick layers against torch's own."""

import copy

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from drivegen.models.cpu.lanes import WIDTH
from drivegen.models.cpu.layers import fold_batch_norms, on_each_core, use_quick_layers
from drivegen.models.cpu.pooling import StemPool
from drivegen.models.cpu.product import PackedLinear
from drivegen.models.cpu.winograd import WinogradConv

WIDTHS = st.sampled_from([WIDTH, 2 * WIDTH, 3 * WIDTH])
SIDES = st.integers(1, 19)


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@given(st.integers(1, 3), WIDTHS, WIDTHS, SIDES, SIDES)
def test_winograd_convolves_pictures_of_any_size(count, channels, outputs, height, width):
    layer, pictures = nn.Conv2d(channels, outputs, 3, padding=1), torch.randn(count, channels, height, width)
    torch.testing.assert_close(WinogradConv(layer)(pictures), layer(pictures), rtol=0, atol=1e-4)


def test_winograd_refuses_other_channels_as_its_reads_are_unchecked():
    with pytest.raises(ValueError, match="channels"):
        WinogradConv(nn.Conv2d(WIDTH, WIDTH, 3, padding=1))(torch.zeros(1, 3, 4, 4))


@given(st.integers(1, 110), st.integers(1, 70), WIDTHS)
def test_a_packed_product_takes_any_number_of_rows(rows, inputs, outputs):
    layer, tokens = nn.Linear(inputs, outputs), torch.randn(2, rows, inputs)
    torch.testing.assert_close(PackedLinear(layer)(tokens), layer(tokens), rtol=0, atol=1e-5)


@given(st.integers(1, 20), SIDES, SIDES)
def test_pooling_is_exact_and_keeps_nan(channels, height, width):
    layer, pictures = nn.MaxPool2d(3, 2, 1), torch.randn(2, channels, height, width) - 3
    pictures[0, 0, 0, 0] = torch.nan
    torch.testing.assert_close(StemPool(layer)(pictures), layer(pictures), rtol=0, atol=0, equal_nan=True)


def test_layers_of_other_kinds_are_left_to_torch():
    changes = {"stride": 2}, {"dilation": 2}, {"groups": 2}, {"bias": False}, {"padding_mode": "reflect"}
    network = nn.Sequential(
        *(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, **change) for change in changes),
        *(nn.Conv2d(WIDTH, WIDTH + 1, 3, padding=1), nn.Conv2d(WIDTH, WIDTH, 3), nn.Conv2d(WIDTH, WIDTH, 1)),
        *(nn.Linear(4, WIDTH + 1), nn.Linear(4, WIDTH, bias=False), nn.MaxPool2d(3, 2, 1, ceil_mode=True)),
    )
    before = list(network)
    use_quick_layers(network)
    assert list(network) == before


def test_a_resnet_gives_the_same_features_with_quick_layers():
    network, pictures = timm.create_model("resnet18", num_classes=0, zero_init_last=False), torch.randn(3, 3, 40, 72)
    # In training mode, so that the batch norms have statistics to fold.
    network(3 * pictures + 1)
    quick = copy.deepcopy(network.eval())
    fold_batch_norms(quick)
    use_quick_layers(quick)
    kinds = {type(layer) for layer in quick.modules()}
    assert kinds >= {WinogradConv, StemPool}
    assert nn.BatchNorm2d not in kinds
    torch.testing.assert_close(quick(pictures), network(pictures), rtol=0, atol=1e-4)


@pytest.mark.parametrize("scenes", [1, 3, 7])
def test_cores_share_a_batch_in_order_and_are_given_back(scenes):
    threads, numbers = torch.get_num_threads(), torch.arange(scenes)
    torch.set_num_threads(3)
    try:
        assert on_each_core(lambda _, share: 2 * share, None, numbers).tolist() == (2 * numbers).tolist()
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
