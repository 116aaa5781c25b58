# make demo MODEL=MiniMaxAI/MiniMax-H3 renders with the real weights; LORA names a LoRA file.
PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
# Each worker takes whole groups of tests, in the order that tests/conftest.py gives them.
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup --no-loadscope-reorder

# pip is spared compiling all of torch, so Python must keep what it compiles: the tests start it many times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all quick lint

demo: .venv/installed
	$(BIN)/agr demo $(if $(MODEL),--model "$(MODEL)") $(if $(LORA),--lora "$(LORA)")

test: .venv/installed
	$(PYTEST) -m "not extended" $(ARGS)

test-all: .venv/installed
	$(PYTEST) $(ARGS)

quick: .venv/installed
	$(PYTEST) -m "not slow" $(ARGS)

# The checkout is itself a package, under a folder name that need not be a valid one, so mypy reads a copy.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/mypy && mkdir -p build/mypy/pack && cp -R __init__.py nodes anygamerenderer build/mypy/pack
	cd build/mypy && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache pack
	if command -v npm >/dev/null; then npm ci --silent --no-audit --no-fund --no-update-notifier && node_modules/.bin/tsc; \
	else echo "js/ is not type-checked: npm is not installed"; fi

# The pip that Python 3.11 bundles takes about 20 s longer over these packages.
.venv/installed: pyproject.toml
	test -x $(BIN)/python || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet --upgrade pip; }
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@
