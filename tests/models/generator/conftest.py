import pytest
import torch

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset


@pytest.fixture(scope="session")
def batch(town):
    fields = "clip", "rig", "layout", "conditions", "sketches"
    return next(iter(scene_loader(town, fields, 2, tokens=Dataset(town).tokens[::18])))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
