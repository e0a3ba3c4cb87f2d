"""Seeded random walks through what users do. After each step nothing of theirs is lost, and all is clean."""

import itertools
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from onnx_fixtures.testing import Tree
from samples import dense, load, noise, pb, use_plugin

# $MISHAP names what happens to a worker at its N-th call that touches the disk: it is killed, or the user
# saves a model. The save comes once, and never between the last look at a file and its rename.
MISHAPS = """
import itertools, os, psutil

def wrap(function):
    def wrapper(*arguments, **options):
        if next(calls) == int(count):
            if kind == "kill":
                psutil.Process().kill()
            elif os.path.exists(saved):
                os.rename(saved, target)
        return function(*arguments, **options)
    return wrapper

parent, kind, count, saved, target = os.environ.get("MISHAP", f"{os.getpid()}||||").split("|")
if os.getpid() != int(parent):
    calls = itertools.count(1)
    for name in ("fsync", "write", "replace", "unlink", "mkdir") if kind == "kill" else ("fsync", "write"):
        setattr(os, name, wrap(getattr(os, name)))
"""
LAYOUTS = st.sampled_from(
    ["[externalize]", "externalize.files = 'per-tensor'", "externalize.files = 'none'", ""]
)
RECIPES = st.builds(
    "inputs.sets = {}\ninputs.seed = {}\n{}".format, st.integers(1, 3), st.integers(0, 1), LAYOUTS
)
WHICH = st.integers(0, 5)


@dataclass
class Owned:
    """What a user has put in a case: the seed of the model's weights, and other files."""

    weights: int
    files: dict = field(default_factory=dict)


class UserLoop(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.tree = Tree(f"{self.scratch.name}/tree")
        use_plugin(self.tree, MISHAPS)
        self.cases, self.numbers = {}, itertools.count(1)

    def teardown(self):
        self.scratch.cleanup()

    def pick(self, which):
        return sorted(self.cases)[which % len(self.cases)]

    def put(self, name, file, content):
        self.tree.write(f"{name}/{file}", content)
        self.cases[name].files[file] = content

    def run_with_mishap(self, name, kind, count, saved=""):
        mishap = f"{os.getpid()}|{kind}|{count}|{saved}|{self.tree.path / name / 'model.onnx'}"
        with mock.patch.dict(os.environ, MISHAP=mishap), mock.patch("onnx_fixtures._run.pool._tidy"):
            self.tree.run(select=[name])

    @initialize(recipe=RECIPES)
    def add_a_case(self, recipe):
        self.cases["test_0"] = Owned(0)
        self.tree.add("test_0", dense(0), recipe)

    @rule(which=WHICH, recipe=RECIPES)
    def change_the_recipe(self, which, recipe):
        self.tree.write(f"{self.pick(which)}/case.toml", recipe)

    @rule(which=WHICH)
    def save_a_model(self, which):
        name = self.pick(which)
        self.cases[name].weights = next(self.numbers)
        self.tree.add(name, dense(self.cases[name].weights))

    @rule(which=WHICH)
    def save_a_model_that_shares_its_data_file(self, which):
        name, number = self.pick(which), next(self.numbers)
        net, self.cases[name].weights = dense(number), number
        tensor = net.graph.initializer[0]
        self.put(name, f"shared{number}.bin", tensor.raw_data + b"another model's weights")
        onnx.external_data_helper.set_external_data(tensor, f"shared{number}.bin", 0, len(tensor.raw_data))
        tensor.ClearField("raw_data")
        self.tree.add(name, net)

    @rule(which=WHICH)
    def supply_an_input(self, which):
        self.put(self.pick(which), "mine/input_0.pb", pb(noise(2, 32, seed=next(self.numbers)), "x"))

    @rule(which=WHICH, file=st.sampled_from(["notes.txt", "test_data_set_0/input_0.pb", "config.txt"]))
    def add_a_note_or_remove_a_built_file(self, which, file):
        if file == "notes.txt":
            self.put(self.pick(which), file, b"mine")
        else:
            (self.tree.path / self.pick(which) / file).unlink(missing_ok=True)

    @rule(which=WHICH, is_copy=st.booleans())
    def move_or_copy(self, which, is_copy):
        old, new = self.pick(which), f"more/test_{next(self.numbers)}"
        shutil.copytree(self.tree.path / old, self.tree.path / new)
        self.cases[new] = Owned(self.cases[old].weights, dict(self.cases[old].files))
        if not is_copy:
            shutil.rmtree(self.tree.path / old)
            del self.cases[old]

    @rule(which=WHICH, recipe=RECIPES, count=st.integers(1, 12))
    def save_during_a_run(self, which, recipe, count):
        name, number = self.pick(which), next(self.numbers)
        self.save_a_model(which)
        self.change_the_recipe(which, recipe)
        saved = self.tree.write("../saved.onnx", dense(number).SerializeToString())
        self.run_with_mishap(name, "save", count, saved)
        if not saved.exists():
            self.cases[name].weights = number

    @rule(which=WHICH, recipe=RECIPES, count=st.integers(1, 30), is_new_model=st.booleans())
    def kill_a_run(self, which, recipe, count, is_new_model):
        if is_new_model:
            self.save_a_model(which)
        self.change_the_recipe(which, recipe)
        self.run_with_mishap(self.pick(which), "kill", count)

    @invariant()
    def nothing_is_lost_and_run_then_check_is_clean(self):
        report = self.tree.run()
        assert report.ok, [case.message for case in report.cases]
        assert self.tree.check().counts == {"unchanged": len(self.cases)}
        for name, owned in self.cases.items():
            folder, weights = self.tree.path / name, noise(32, 32, seed=owned.weights)
            stored = onnx.load(folder / "model.onnx").graph.initializer[0]
            np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored), weights)
            assert {file: (folder / file).read_bytes() for file in owned.files} == owned.files
            assert not list(folder.glob(".onnx-fixtures-*"))
            for data_set in (path for path in folder.iterdir() if path.is_dir()):
                expected = load(data_set / "input_0.pb") @ weights
                np.testing.assert_allclose(load(data_set / "output_0.pb"), expected, atol=1e-4)


@pytest.mark.parametrize(("walks", "steps"), [(2, 8), pytest.param(25, 16, marks=pytest.mark.slow)])
def test_what_users_do_loses_nothing(walks, steps):
    limits = settings(
        max_examples=walks,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(UserLoop), settings=limits)
