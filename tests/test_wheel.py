"""The wheel is all that a user needs: no checkout, and no clash with their own `models` package."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = "conf", "datamodules", "evaluators", "models", "scripts"
BUILD = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
LOAD = """
import models
from drivegen.models.checkpoints import read_checkpoint
print(models.MINE, read_checkpoint("town_probe").path)
"""


def test_the_wheel_holds_every_file_and_loads_beside_a_users_models(tmp_path):
    for name in PACKAGES:
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tmp_path / "source")
    wanted = {path.relative_to(tmp_path / "source") for path in tmp_path.glob("source/*/**/*.*")}
    subprocess.run([sys.executable, "-c", BUILD], cwd=tmp_path / "source", check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("source/dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert {path.relative_to(tmp_path / "site/drivegen") for path in tmp_path.glob("site/drivegen/**/*.*")} == wanted

    (tmp_path / "mine/models").mkdir(parents=True)
    (tmp_path / "mine/models/__init__.py").write_text("MINE = 'mine'")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    said = subprocess.check_output([sys.executable, "-c", LOAD], cwd=tmp_path / "mine", env=environment, text=True)
    assert said.split() == ["mine", str(tmp_path / "site/drivegen/models/weights/town_probe.safetensors")]
