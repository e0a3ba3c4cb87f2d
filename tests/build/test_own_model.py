"""A user's file is replaced only if it is the one that was read, and all its bytes are accounted for."""

import hashlib
import json

import numpy as np
import onnx
import pytest

import onnx_fixtures as fx
from samples import dense, noise, only, use_plugin

# The user saves ../later.onnx over the model, after its weights were moved and before they are published.
SAVER = """
import os
import onnx_fixtures as fx

def run(ctx, options):
    if (later := ctx.folder / "../../later.onnx").exists():
        os.replace(later, ctx.folder / "model.onnx")

@fx.hookimpl
def onnx_fixtures_stages():
    yield fx.Stage("save", run, needs=("outputs",), always=True)
"""
WEIGHTS = noise(32, 32).tobytes()


def weights_of(folder):
    return onnx.numpy_helper.to_array(onnx.load(folder / "model.onnx").graph.initializer[0])


def with_weights_at(location, offset):
    net = dense()
    onnx.external_data_helper.set_external_data(net.graph.initializer[0], location, offset, len(WEIGHTS))
    net.graph.initializer[0].ClearField("raw_data")
    return net


def test_a_model_saved_during_the_run_is_the_one_that_is_built(tree):
    use_plugin(tree, SAVER)
    folder = tree.add("test_a", dense(), "[externalize]")
    tree.write("../later.onnx", dense(seed=1).SerializeToString())
    assert tree.run().ok
    np.testing.assert_array_equal(weights_of(folder), noise(32, 32, seed=1))
    assert tree.check().ok


@pytest.mark.parametrize("location", ["weights.bin", "model.onnx.data"])
@pytest.mark.parametrize(
    ("before", "after"), [(b"header", b""), (b"", b"a sibling's weights"), (b"", bytes(2**21))], ids=len
)
def test_a_data_file_that_holds_more_than_this_models_weights_stays(tree, location, before, after):
    content = before + WEIGHTS + after
    folder = tree.add("test_a", with_weights_at(location, len(before)), "[externalize]", {location: content})
    assert f"{location} holds bytes that this model does not use" in only(tree.run()).notes[0]
    assert (folder / location).read_bytes() == content
    np.testing.assert_array_equal(weights_of(folder), noise(32, 32))
    stored = tree.snapshot()
    assert tree.run(force=True).ok
    assert tree.snapshot() == stored


def test_a_data_file_with_mere_padding_goes(tree):
    files = {"weights.bin": bytes(64) + WEIGHTS + bytes(100)}
    folder = tree.add("test_a", with_weights_at("weights.bin", 64), "[externalize]", files)
    assert tree.run().ok
    assert not (folder / "weights.bin").exists()


def interrupted(tree, has_hashes):
    """A case as a run leaves it that was killed just after it wrote its journal."""
    done = tree.add("../done", dense(), "[externalize]")
    assert fx.run(done).ok
    folder = tree.add("test_a", dense(), "[externalize]")
    journal = []
    for number, name in enumerate(["model.onnx.data", "model.onnx", "case.lock"]):
        content, temporary = (done / name).read_bytes(), f".onnx-fixtures-{number}"
        (folder / temporary).write_bytes(content)
        was = hashlib.sha256((folder / name).read_bytes()).hexdigest() if name == "model.onnx" else None
        journal.append([name, temporary, was, *[hashlib.sha256(content).hexdigest()] * has_hashes])
    (folder / ".onnx-fixtures-journal").write_text(json.dumps(journal))
    return folder


@pytest.mark.parametrize("has_hashes", [True, False], ids=["today's journal", "the first release's"])
@pytest.mark.parametrize("removed", [0, 1, 2])
def test_recovery_with_a_temporary_gone_keeps_the_model(tree, has_hashes, removed):
    folder = interrupted(tree, has_hashes)
    (folder / f".onnx-fixtures-{removed}").unlink()
    assert tree.run().ok
    np.testing.assert_array_equal(weights_of(folder), noise(32, 32))
    assert tree.check().ok


def test_recovery_does_not_place_a_truncated_temporary(tree):
    folder = interrupted(tree, has_hashes=True)
    (folder / ".onnx-fixtures-0").write_bytes(WEIGHTS[:100])
    assert tree.run().ok
    np.testing.assert_array_equal(weights_of(folder), noise(32, 32))
