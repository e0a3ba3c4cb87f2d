import ml_dtypes
import numpy as np
import pytest

import onnx_fixtures as fx

LOOSE = fx.Tolerance(rtol=0.1, atol=0.5)
NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("actual", "expected", "matches"),
    [
        (np.float32([11.4]), np.float32([10]), True),
        (np.float32([11.6]), np.float32([10]), False),
        (np.float32([NAN, INF, -INF]), np.float32([NAN, INF, -INF]), True),
        (np.float32([1]), np.float32([NAN]), False),
        (np.float32([NAN]), np.float32([1]), False),
        (np.float32([-INF]), np.float32([INF]), False),
        (np.float32([1]), np.float32([INF]), False),
        (np.int64([2**62 + 1]), np.int64([2**62]), False),
        (np.array([True]), np.array([False]), False),
        (np.array(["a"]), np.array([b"a"], object), True),
        (np.array(["a"]), np.array(["b"]), False),
        (np.float64([1]), np.float32([1]), False),
        (np.float32([[1]]), np.float32([1]), False),
        (np.complex64([1 + 0.1j]), np.complex64([1]), True),
        (np.complex64([1 + 1j]), np.complex64([1]), False),
        (np.array([1.5], ml_dtypes.float8_e5m2), np.array([1], ml_dtypes.float8_e5m2), True),
        (np.array([3], ml_dtypes.int4), np.array([2], ml_dtypes.int4), False),
        ([np.float32([1])], [np.float32([1.1])], True),
        ([np.float32([1])], [], False),
        ({1: 0.5}, {1: 0.6}, True),
        ({1: 5.0}, {1: 0.6}, False),
        ({2: 0.5}, {1: 0.5}, False),
        (None, None, True),
        (np.float32([1]), None, False),
    ],
)
def test_values_match_as_in_the_runner(actual, expected, matches):
    assert (fx.compare(actual, expected, LOOSE) is None) == matches


def test_a_drift_says_how_many_how_large_and_where():
    expected = np.float32([[100, 1, 5], [0, 2, 5]])
    drift = fx.compare(expected + np.float32([[20, 0, 0], [0, 3, 0]]), expected, LOOSE)
    assert (drift.count, drift.total) == (2, 6)
    assert (drift.max_abs, drift.max_abs_at, drift.max_rel, drift.max_rel_at) == (20, (0, 0), 1.5, (1, 1))
    assert drift.picture == ((1.9, 0, 0), (0, 4.29, 0))


def test_the_picture_of_a_large_value_is_small_and_keeps_a_lone_error():
    actual = np.zeros((1000, 1000), "f")
    actual[-1, 0] = 5
    picture = np.array(fx.compare(actual, np.zeros_like(actual), LOOSE).picture)
    assert picture.size < 2000
    assert picture[-1, 0] == picture.sum() == 10


def test_a_change_of_shape_or_type_shows_both():
    assert fx.compare(np.ones((3, 2), "i8"), np.ones(6, "f"), LOOSE).change == "float32[6] became int64[3,2]"
