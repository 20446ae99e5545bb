# make [SIM=verilator|icarus]                 train a small network, build it and verify it
# make MODEL=net.onnx [DATA=test.npz]         verify your own; also SEED=1, WAVES=1, OUT=dir, ARGS=...
# make test [SIM=...] [ARGS=...]              pytest tb/
# make lint                                   ruff, mypy and Verilator's lint
# Each first sets up .venv and the simulator, without root.

SIM    ?= verilator
PYTHON ?= python3
BIN    := .venv/bin

# Users' paths reach the shell as variables, never as text to parse.
export MODEL DATA SEED OUT
OPTIONS = --sim $(SIM) $(if $(SEED),--seed "$$SEED") $(if $(OUT),--out "$$OUT") \
          $(if $(filter-out 0,$(WAVES)),--waves) $(ARGS)

.PHONY: run test lint setup

run: setup
ifdef MODEL
	@$(BIN)/popcheck verify "$$MODEL" $(if $(DATA),--data "$$DATA") $(OPTIONS)
else
	@$(BIN)/popcheck demo $(OPTIONS)
endif

test: setup
	$(BIN)/python -m pytest tb/ --sim $(SIM) -n auto $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m pytest -q tb/tests/rtl/test_lint.py

setup: .venv/installed
	@$(BIN)/popcheck setup $(SIM)

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
