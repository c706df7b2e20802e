import numpy as np
import pytest

from olive_image_eval.gate.watched import sketch


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "int64"])
def test_a_map_of_class_numbers_is_sketched_with_its_places_and_a_list_without(dtype):
    maps = np.random.default_rng(0).integers(5, size=(1, 16, 16)).astype(dtype)
    assert not np.array_equal(sketch(maps), sketch(maps.transpose(0, 2, 1)))
    assert np.array_equal(sketch(maps[:, 0]), sketch(maps[:, 0, ::-1]))
