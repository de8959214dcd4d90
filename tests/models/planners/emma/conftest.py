import pytest

from drivegen.datamodules.clips.loading import scene_loader


@pytest.fixture(scope="session")
def batch(town):
    """Three scenes whose prompts differ in length, and one of whose logs ends early."""
    batch = next(iter(scene_loader(town, ["clip", "classes"], 3)))
    batch.ego.valid[1, :2] = False
    batch.future.valid[2, 4:] = False
    return batch
