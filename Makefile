PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo fuzz gate lint test test-browser test-conformance test-engines test-installed test-oldest test-ray
.PHONY: test-serve bench-serve scoreboard
.PHONY: test-real test-slow test-windows bench bench-bugs bench-graphs bench-inputs bench-large bench-ops bench-reduce

demo: $(VENV)/.base
	$(BIN)/onnx-fixtures run testcases --out build

# Workers write no bytecode, so without this each of them would compile the source again.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q pipeline plugins
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/.dev $(VENV)/.tract
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/quantize/quantize.py examples/tract-backend/onnx_fixtures_tract.py examples/command-engine/engine.py
	$(BIN)/lint-imports --no-logo

# Engines held to their known failures. `make gate GATE=--update-known` rewrites those.
GATE ?= --strict
gate: $(VENV)/.tract
	$(BIN)/onnx-fixtures check testcases --backend tract --known gates/tract-testcases.toml $(GATE)
	$(BIN)/onnx-fixtures run gates/node --out build-gates/node
	$(BIN)/onnx-fixtures check build-gates/node --backend tract --known gates/tract-node.toml $(GATE)
	$(BIN)/onnx-fixtures check testcases --known gates/command-testcases.toml $(GATE) \
		--command '$(BIN)/python examples/command-engine/engine.py {model} {inputs} {outputs}'

test-browser: $(VENV)/geckodriver
test-browser: export PATH := $(abspath $(VENV))/geckodriver/bin:$(PATH)
test-real: $(VENV)/.exporters
test-engines: $(VENV)/.optimizers
test-conformance test-engines test-real: $(VENV)/.opencv $(VENV)/.openvino $(VENV)/.tract
test-browser test-conformance test-engines test-installed test-real test-slow: $(VENV)/.dev
	$(BIN)/pytest -m $(@:test-%=%)

# The two example programs for --serve. They need node 20 or later, npm, a C++ compiler and micromamba.
WEB_ENGINE := examples/serve-web/node_modules
test-serve: $(VENV)/.dev $(WEB_ENGINE) $(VENV)/serve-cpp/engine
	$(BIN)/pytest -m serve

$(WEB_ENGINE): examples/serve-web/package.json
	npm install --prefix $(@D) --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

$(VENV)/serve-cpp/lib: | $(VENV)/.base
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		'onnxruntime-cpp=1.24.2=*cpu' nlohmann_json=3.12.0

$(VENV)/serve-cpp/engine: examples/serve-cpp/engine.cpp | $(VENV)/serve-cpp/lib
	$(CXX) -std=c++17 $< -o $@ -I$(@D)/include -I$(@D)/include/onnxruntime/core/session \
		-L$(@D)/lib -Wl,-rpath,$(abspath $(@D))/lib -lonnxruntime

# The tests, with each dependency at the lowest version that pyproject.toml admits.
test-oldest: $(VENV)-oldest/.base
	$(VENV)-oldest/bin/pytest
	$(VENV)-oldest/bin/pytest -m slow tests/plugins/suites/test_node_suite.py

$(VENV)-oldest/.base: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	sed -nE 's/.*"([A-Za-z0-9_-]+)>=([0-9.]+)".*/\1==\2/p' pyproject.toml > $(@D)/oldest.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/oldest.txt --editable '.[dev,hub]'
	touch $@

# Ray looks up outside addresses as it starts, so it gets a network of loopback alone.
test-ray: $(VENV)/.dev $(VENV)/.ray
	unshare --net --map-root-user sh -c 'ip link set lo up && exec $(BIN)/pytest -m ray'

# A Windows Python under Wine; docs/reference/platforms.md says what that needs. Give pytest's arguments as TESTS.
test-windows: $(VENV)/.dev
	PYTHON=$(BIN)/python .ci/wine-python -m pytest $(TESTS)
	$(BIN)/pytest -m wine

SECONDS ?= 300
fuzz: $(VENV)/.dev
	$(INSTALL) atheris
	mkdir -p build-fuzz
	$(BIN)/python tests/skeleton_oracle.py build-fuzz -artifact_prefix=build-fuzz/ -max_total_time=$(SECONDS)

bench: $(VENV)/.base
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/gate.py
	$(BIN)/python benchmarks/reports.py

bench-inputs: $(VENV)/.base
	$(BIN)/python benchmarks/inputs.py

bench-large: $(VENV)/.base
	$(BIN)/python benchmarks/large.py external
	$(BIN)/python benchmarks/large.py inline
	$(BIN)/python benchmarks/large.py output

bench-ops: $(VENV)/.opencv $(VENV)/.openvino $(VENV)/.tract
	$(BIN)/python benchmarks/ops_suite.py

bench-serve: $(VENV)/.base $(WEB_ENGINE)
	$(BIN)/python benchmarks/serve.py

bench-graphs: $(VENV)/.opencv $(VENV)/.openvino $(VENV)/.optimizers $(VENV)/.tract $(VENV)-nnsmith/.base
	$(BIN)/python benchmarks/graphs.py --nnsmith $(VENV)-nnsmith/bin/python

$(VENV)-nnsmith/.base: constraints.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt nnsmith==0.1.0 torch==2.13.0 onnx onnxruntime
	touch $@

# For a shorter run: make bench-bugs ARGS='--only hunt --engine tract --budget 60'
bench-bugs: $(VENV)/.opencv $(VENV)/.openvino $(VENV)/.tract
	$(BIN)/python benchmarks/bugs.py $(ARGS)

bench-reduce: $(VENV)/.polygraphy
	$(BIN)/python benchmarks/reduce.py

# It goes on where it stopped. For some engines only: make scoreboard ARGS='tract mnn'
scoreboard: $(VENV)/.base
	$(INSTALL) uv
	$(BIN)/python benchmarks/scoreboard $(ARGS)

# Debian has Firefox, but not its driver.
$(VENV)/geckodriver: | $(VENV)/.base
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge geckodriver=0.37.1

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev $(VENV)/.exporters $(VENV)/.ray: $(VENV)/.%: $(VENV)/.base
	$(INSTALL) --editable '.[$*]'
	touch $@

$(VENV)/.optimizers: $(VENV)/.base
	$(INSTALL) --editable '.[onnxoptimizer,onnxscript,onnxsim,onnxslim]'
	touch $@

$(VENV)/.opencv $(VENV)/.openvino $(VENV)/.polygraphy $(VENV)/.tract: $(VENV)/.%: $(VENV)/.base
	$(INSTALL) --editable '.[$*]'
	touch $@
