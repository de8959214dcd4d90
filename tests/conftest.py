import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from tests.commands import run_command
from tests.support import prepare_from

settings.register_profile("quick", deadline=None, derandomize=True, database=None, max_examples=40)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The test data, which is licensed apart and lies beside the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the test data is not in {folder}")
    return folder


@pytest.fixture(scope="session")
def openscene(shared, tmp_path_factory):
    """The folder of all OpenScene test logs, prepared without clips."""
    from drivegen.datamodules.sources.openscene import OpenScene

    return prepare_from(OpenScene(shared / "openscene", "test"), tmp_path_factory.mktemp("openscene"))


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """The folder of 36 town scenes in 3 drives, with every field. The view is 256 x 64 and the LiDAR 64 x 64."""
    folder, sizes = tmp_path_factory.mktemp("town"), ("view.width=256", "view.height=64", "lidar.pixels_per_m=1")
    run_command("prepare", "source=town", "source.scenes=36", "source.seed=7", *sizes, "workers=1", f"out={folder}")
    return folder


@pytest.fixture(scope="session")
def recorded(shared):
    """What the official devkit answers on those logs."""
    return dict(np.load(shared / "expected" / "pdms_v1.npz"))


@pytest.fixture
def drivegen(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, from an empty folder, and returns what it printed."""
    from drivegen.scripts.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["drivegen", *map(str, arguments)])
        main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(drivegen, capsys):
    """Runs a command that must fail with one line, and returns the line."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            drivegen(*arguments)
        assert isinstance(stop.value.code, str)
        assert "\n" not in stop.value.code
        assert capsys.readouterr().err == ""
        return stop.value.code

    return run
