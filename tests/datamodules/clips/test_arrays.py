import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes

from drivegen.datamodules.clips.arrays import npz_arrays, npz_bytes


@given(arrays(scalar_dtypes(), array_shapes(min_dims=0, min_side=0)))
def test_what_numpy_saves_comes_back(array):
    saved = {"plain": array, "turned": array.T}
    for name, read in npz_arrays(npz_bytes(saved)).items():
        np.testing.assert_array_equal(read, saved[name], strict=True)
        assert read.flags.writeable
