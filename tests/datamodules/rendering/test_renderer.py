import numpy as np
import pytest

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.rendering.casting import Label, Surface, cast_shadows, rays_at
from drivegen.datamodules.rendering.renderer import sweep
from drivegen.datamodules.rendering.sketch import BACKDROP, KIND_COLORS, SKY, sketch_boxes, sketch_road
from drivegen.datamodules.rendering.solids import solids
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.log import Kind

# A box from 9 to 11 m ahead, 2 m wide and 3 m high.
BOX = solids(np.array([[10.0, 0, 0]]), 2, 2, 0, 3, (1, 1, 1), Surface.PLAIN, Label.OBJECT)


def test_lidar_meets_a_box_and_the_ground():
    rays = rays_at(np.array([[0.0, 1], [1, 0]]), height=2, top_slope=0.2, slope_step=0.2)
    points = sweep(np.zeros(3), rays, 4, BOX, range_m=50)
    assert points == pytest.approx(np.array([[0, 10, 0], [0, 5, 0], [9, 0, 2], [9, 0, 0.2], [5, 0, 0]]), abs=1e-5)


def test_a_shadow_is_as_long_as_the_sun_is_low():
    rays, shaded = rays_at(np.array([[1.0, 0]]), height=2, top_slope=-0.01, slope_step=0.002), np.zeros((1, 500), bool)
    cast_shadows(rays, BOX, -2.0, 0.0, shaded)
    distances = 2 / (0.01 + 0.002 * np.arange(500))[shaded[0]]
    assert (distances.min(), distances.max()) == pytest.approx((9 - 2 * 3, 11), abs=0.15)


@pytest.fixture(scope="module")
def samples(town):
    samples = Samples(Dataset(town), ["clip", "layout", "classes"])
    return [samples[number] for number in range(0, 36, 3)]


def test_stored_boxes_and_calibration_cover_the_rendered_vehicles(samples):
    drawn, rendered = [], []
    for each in samples:
        boxes, kinds = each.layout.boxes, each.layout.box_kinds
        valid = each.layout.box_valid & (kinds == Kind.VEHICLE)
        drawn.append(
            (sketch_boxes(Camera.of(each.clip), (128, 128), boxes, KIND_COLORS[kinds], valid) != BACKDROP).any(axis=-1)
        )
        rendered.append(each.classes == Label.VEHICLE)
    drawn, rendered = np.array(drawn), np.array(rendered)
    assert rendered.sum() > 10_000
    assert drawn[rendered].mean() > 0.99
    # A car does not fill its box, and buildings hide some.
    assert rendered[drawn].mean() > 0.6


def test_stored_road_and_poses_lie_on_the_rendered_road(samples):
    for each in samples:
        road, kinds = each.layout.road[each.layout.road_valid], each.layout.road_kinds[each.layout.road_valid]
        sketch = sketch_road(Camera.of(each.clip), (128, 128), each.clip.poses, road, kinds, 0.0)
        assert (sketch[:, :60] == SKY).all()
        is_asphalt, is_ground = (
            (sketch == (85, 85, 88)).all(axis=-1),
            (each.classes > Label.SKY) & (each.classes <= Label.PAINT),
        )
        assert (each.classes[is_asphalt & is_ground] >= Label.ROAD).mean() > 0.98


def test_another_sources_layout_is_rendered_and_marked(shared, drivegen):
    log = min((shared / "av2/sensor").glob("*/"))
    small = "clip.frames=2", "view=null", "lidar=null", "workers=1"
    drivegen("prepare", "source=av2", f"source.root={log}", "render=true", *small, "out=data")
    dataset = Dataset("data")
    assert dataset.manifest.origins == ["rendered"]
    classes = Samples(dataset, ["classes"])[5].classes
    assert np.isin(classes[:, 110:, 50:78], (Label.ROAD, Label.PAINT)).all()
    assert (classes == Label.VEHICLE).any()
