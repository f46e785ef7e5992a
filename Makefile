PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: setup demo test lint docs test-slow test-cluster regression regression-quick fingerprints bench lock

# `doctor` builds the ops, and says what is missing.
setup: .venv/installed
	@$(BIN)/rlrepro doctor

.venv/installed: setup.cfg requirements.lock
	$(PYTHON) -m venv .venv
	@echo "Installing TensorFlow and the rest into .venv (a few minutes the first time)"
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[box2d,dev,mujoco,ray,sweep,tsne]'
	@touch $@

# `reproduce` exits with 3 on a machine where the same bits are not promised.
demo: setup
	$(BIN)/rlrepro train ga/frostbite-quick --out $(DEMO)/frostbite
	$(BIN)/rlrepro evaluate $(DEMO)/frostbite --all-starts
	$(BIN)/rlrepro viz $(DEMO)/frostbite --out $(DEMO)/frostbite.mp4
	$(BIN)/rlrepro verify ppo/cartpole --out $(DEMO)/verify
	$(BIN)/rlrepro reproduce ppo/cartpole-quick || [ $$? = 3 ]
	@echo "Watch the Frostbite elite: $(DEMO)/frostbite.mp4"

test: setup
	$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/tables.py

test-slow: setup
	$(PYTEST) -m "slow and not regression"

test-cluster: setup
	tests/cluster/isolated $(BIN)/pytest -m cluster

regression: setup
	$(BIN)/pytest -m regression --verbose

regression-quick: setup
	$(BIN)/pytest -m quick --verbose -rxP --numprocesses auto --maxprocesses 8 --dist worksteal

# For a change that is meant to move the numbers. It goes with a line in CHANGELOG.md.
fingerprints: setup
	$(BIN)/rlrepro reproduce all --record configs/fingerprints.json

bench: setup .venv-bench/installed
	$(BIN)/python -m benchmarks.run

.venv-bench/installed: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --requirement $<
	@touch $@

lock:
	{ head -n 1 requirements.lock; $(BIN)/pip freeze --exclude-editable; } > requirements.lock.new
	mv requirements.lock.new requirements.lock
