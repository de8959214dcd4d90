import os
import pickle

import numpy as np
import pytest

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.pickles import load_pickle


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_plain_data_load(tmp_path, protocol):
    content = [np.eye(3), np.array(["a", "bc"]), np.zeros((0, 7)), np.float32(1.5), {"a": (1, None)}, np.array([None])]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content, protocol))
    np.testing.assert_equal(load_pickle(tmp_path / "a.pkl"), content)


@pytest.mark.parametrize("hide", [lambda trap: trap, lambda trap: np.array([trap], object)])
def test_code_never_runs(tmp_path, hide):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(hide(Trap())))
    with pytest.raises(InputError, match=r"a\.pkl.*mkdir"):
        load_pickle(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()
