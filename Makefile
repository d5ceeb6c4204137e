PYTHON ?= python3
BIN := .venv/bin
SEEDS ?= 10000
# The tests mostly wait for schedulers, so more of them run at once than there are cores.
WORKERS ?= 6
# All the shell code that we ship. tests/test_shell_code.py fails if a file is missing here.
SHELL_FILES = $(shell find executors _runjobs -name '*.sh') executors/transport/ssh/askpass

# The tests start runjobs some thousand times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-stand-ins test-hosts test-new-slurm lint shell-files simulate replay bench
.PRECIOUS: .venv/has-%

demo: .venv/has-runjobs
	$(BIN)/runjobs examples/build.yaml

test: .venv/has-test
	tests/testbed/install
	$(BIN)/pytest -n $(WORKERS) --dist loadscope --no-loadscope-reorder -m 'not hosts and not stand_in'

test-stand-ins: .venv/has-test
	$(BIN)/pytest -n $(WORKERS) --dist loadscope --no-loadscope-reorder -m stand_in

test-hosts: .venv/has-test
	tests/testbed/install
	$(BIN)/pytest -n 3 --dist loadscope --no-loadscope-reorder tests/hosts

test-new-slurm: .venv/has-test
	TESTBED_ENFORCE=1 tests/testbed/with-new-slurm $(BIN)/pytest -n $(WORKERS) --dist loadscope --no-loadscope-reorder -m slurm

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/shellcheck $(SHELL_FILES)

shell-files:
	@echo $(SHELL_FILES)

simulate: .venv/has-runjobs
	$(BIN)/python -m tests.simulation --seeds $(SEEDS) $(if $(WITHOUT),--without $(WITHOUT))

replay: .venv/has-runjobs
	$(BIN)/python -m tests.simulation --replay $(SEED) $(if $(WITHOUT),--without $(WITHOUT))

bench: .venv/has-bench .venv/has-test
	tests/testbed/install
	$(BIN)/python -m benchmarks $(CASES)

.venv/has-runjobs: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-runjobs
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
