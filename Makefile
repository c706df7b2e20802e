PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# The package turns its libraries' telemetry off, but plain `olive run` and the benchmarks load them first; see docs/ci.md.
export CI := true
export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1
# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
# Qualcomm's provider has no wheel for macOS.
EXTRAS ?= dev,ray$(if $(filter Darwin,$(shell uname -s)),,$(comma)qnn)
comma := ,

.PHONY: install demo check logic test test-slow lint bench bench-gpu workflows reference

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

demo: install
	cd workflows/demo && "$(BIN)/olive" run --config workflow.json

# A worker takes whole files, so that it builds each file's models once. tests/selection.py spreads the gate's pairs.
WORKERS ?= auto
PARALLEL := --numprocesses $(WORKERS) --maxprocesses 8 --dist loadfile --no-loadscope-reorder
# Threads of NumPy and torch would only spin against the other workers.
logic test: export OMP_NUM_THREADS := 1

check: install
	$(MAKE) --no-print-directory --jobs 2 lint logic

logic: install
	"$(BIN)/python" -m pytest --logic -q -rfE $(PARALLEL) $(PYTEST_FLAGS)

test: install
	"$(BIN)/python" -m pytest -m "not slow" $(PARALLEL) $(PYTEST_FLAGS)

test-slow: install
	"$(BIN)/python" -m pytest -m slow $(PYTEST_FLAGS)

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

DATA ?= ../shared/imagenet-sample
bench: install
	"$(BIN)/python" -m benchmarks.speed "$(DATA)" $(BENCH_FLAGS)

# In the active environment, which has onnxruntime-gpu: `install` would bring the CPU's wheel back. Needs no network.
PROVIDER ?= cuda
bench-gpu:
	$(PYTHON) -m benchmarks.gpu --provider $(PROVIDER) $(BENCH_FLAGS)

workflows: install
	"$(BIN)/python" -m tests.workflow.shipped

reference: install
	"$(BIN)/python" -m olive_image_eval.cli.reference docs
	"$(BIN)/python" -m olive_image_eval.report.schema docs/report.schema.json
