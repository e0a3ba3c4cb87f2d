"""The reference evaluator's known faults. onnxruntime, which has none of them, gives the right values."""

import numpy as np
import onnxruntime
import pytest

from samples import model, noise, only

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(op, attributes, operands=""):
    sides = 2 if "bidirectional" in attributes else 1
    rows, outputs = 3 * GATES[op], "y, h, c" if op == "LSTM" else "y, h"
    declared = ", ".join(f"float[] {name}" for name in outputs.split(", "))
    weights = {
        "w": noise(sides, rows, 2),
        "r": noise(sides, rows, 3, seed=1),
        "b": noise(sides, 2 * rows, seed=2),
        "lengths": np.int32([4, 1, 3]),
        "start": noise(sides, 3, 3, seed=3),
        "peepholes": noise(sides, 9, seed=4),
    }
    node = f"{outputs} = {op}<hidden_size=3, {attributes}>(x, w, r, b{operands})"
    return model(f"g (float[4,3,2] x) => ({declared}) {{ {node} }}", **weights)


def one_node(node, opset, **weights):
    return model(f"g (float[2,3,4] x) => (float[] y) {{ y = {node} }}", opset, **weights)


LOOP = """Loop(n, "") <body = b (int64 i, bool go) => (bool again, float[2,3,4] each) {
    again = Identity(go)  f = Cast<to=1>(i)  each = Add(x, f) }>"""
MODELS = {
    "rnn_clip": recurrent("RNN", "clip=0.5"),
    "rnn_sides": recurrent("RNN", 'direction="bidirectional", activations=["Relu", "Softsign"]', ", lengths"),
    "gru_clip": recurrent("GRU", "clip=0.25, linear_before_reset=1"),
    "gru_lengths": recurrent("GRU", 'direction="reverse"', ", lengths, start"),
    "gru_activations": recurrent(
        "GRU", 'activations=["HardSigmoid", "LeakyRelu"], activation_alpha=[0.3, 0.1], activation_beta=[0.4]'
    ),
    "lstm_clip": recurrent("LSTM", "clip=0.5"),
    "lstm_coupled": recurrent("LSTM", "input_forget=1"),
    "lstm_whole": recurrent("LSTM", 'direction="bidirectional"', ", lengths, start, start, peepholes"),
    "lstm_activations": recurrent("LSTM", 'activations=["Sigmoid", "Softsign", "Relu"]'),
    "softmax": one_node("Softmax(x)", 11),
    "log_softmax": one_node("LogSoftmax<axis=0>(x)", 9),
    "hardmax": one_node("Hardmax<axis=-2>(x)", 12),
    "new_softmax": one_node("Softmax<axis=1>(x)", 13),
    "batch_norm_7": one_node("BatchNormalization(x, s, s, s, s)", 7, s=np.float32([1, 2, 3])),
    "batch_norm_9": one_node("BatchNormalization(x, s, s, s, s)", 12, s=np.float32([1, 2, 3])),
    "loop": one_node(LOOP, 18, n=np.array(3)),
}


def test_it_gives_what_onnxruntime_gives(tree):
    for name, proto in MODELS.items():
        tree.add(name, proto, "record.backend = 'reference'")
    assert [case.message for case in tree.run().cases if not case.ok] == []
    for name in MODELS:
        case = tree.case(name)
        (data_set,) = case.data_sets
        data_set.assert_matches(onnxruntime.InferenceSession(case.model_path).run(None, data_set.inputs))


@pytest.mark.parametrize(
    ("proto", "words"),
    [
        (one_node("Add<broadcast=1, axis=0>(x, s)", 6, s=noise(2)), "ignores `axis` of Add"),
        (
            one_node("BatchNormalization<spatial=0, is_test=1>(x, s, s, s, s)", 6, s=1 + noise(3, 4) ** 2),
            "ignores `spatial`",
        ),
    ],
    ids=["axis", "spatial"],
)
def test_nothing_is_recorded_where_it_is_known_to_be_wrong(tree, proto, words):
    tree.add("test_a", proto, "record.backend = 'reference'")
    result = only(tree.run())
    assert result.status == "failed"
    assert words in result.message
