from datetime import datetime

import numpy as np
import pytest

from drivegen.datamodules.scene.sun import Place, Sun, local_time, sun_positions


@pytest.mark.parametrize(
    ("place", "time", "azimuth", "elevation"),
    [
        # Golden, Colorado: the worked example of Reda and Andreas, "Solar Position Algorithm" (NREL, 2008).
        (Place(39.742476, -105.1786), "2003-10-17T12:30:30-07:00", 194.34024, 90 - 50.11162),
        # Greenwich before sunrise, as the README of the sunposition package gives it.
        (Place(51.48, 0.0), "2015-04-02T04:58:00Z", 74.07584, 90 - 96.40402),
    ],
)
def test_the_sun_stands_where_it_is_published_to(place, time, azimuth, elevation):
    (sun,) = sun_positions(place, np.array([datetime.fromisoformat(time).timestamp()]))
    assert np.degrees(sun) == pytest.approx([azimuth, elevation], abs=0.1)


def test_a_southern_sun_is_to_the_right_of_east():
    assert Sun(azimuth=np.pi, elevation=0.5).heading(east=0.0) == pytest.approx(-np.pi / 2)


def test_local_time_keeps_summer_time():
    boston = Place(42.34, -71.05, "America/New_York")
    noons = [datetime.fromisoformat(f"2021-{month}-01T16:00Z").timestamp() for month in ("01", "07")]
    assert [local_time(boston, noon).hour for noon in noons] == [11, 12]
