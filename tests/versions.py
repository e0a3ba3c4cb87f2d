"""Marks for the tests that an old onnx or onnxruntime cannot pass, for `make test-oldest`."""

from importlib import metadata

import pytest
from packaging.version import Version


def has(package, version):
    return Version(metadata.version(package)) >= Version(version)


def needs(package, version, because):
    """`version` is one with which the test is known to pass."""
    return pytest.mark.skipif(not has(package, version), reason=f"an older {package} {because}")
