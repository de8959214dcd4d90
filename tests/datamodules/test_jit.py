import os
import subprocess
import sys

KERNEL = """
from callee import scaled
from drivegen.datamodules.jit import kernel

@kernel
def run(x):
    return scaled(x)

print(run(1))
"""
CALLEE = """
from numba.extending import register_jitable

FACTOR = {}

@register_jitable
def scaled(x):
    return x {} FACTOR
"""


def test_the_disk_cache_notices_code_and_constants_in_other_files(tmp_path):
    (tmp_path / "main.py").write_text(KERNEL)
    for factor, operator, answer, cached in [(2, "*", 2, 1), (3, "*", 3, 2), (3, "+", 4, 3), (2, "*", 2, 3)]:
        (tmp_path / "callee.py").write_text(CALLEE.format(factor, operator))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        assert int(subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], env=environment)) == answer
        assert len(list(tmp_path.rglob("*.nbc"))) == cached
