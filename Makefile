PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint perf perf-gpu gpu-check reference

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: $(INSTALLED)
	$(BIN)/tabbench sweep model=dummy,linear,knn,random_forest,lightgbm,mlp suite=uci \
		jobs=$(JOBS) results_dir=results/demo
	$(BIN)/tabbench report results/demo --out results/demo/report.html

test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.peers: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[perf]"
	touch $@

perf: $(VENV)/.peers
	$(BIN)/python bench/perf/versus.py
	$(BIN)/python bench/perf/networks.py

# The lock file's xgboost-cpu has no GPU mode. Without --no-deps, xgboost would bring an NCCL that
# overwrites torch's.
$(VENV)/.gpu: $(VENV)/.peers
	$(BIN)/python -m pip uninstall --quiet --yes xgboost-cpu xgboost
	$(BIN)/python -m pip install --quiet --no-deps $$(grep -o '^xgboost==[0-9.]*' requirements.lock)
	touch $@

gpu-check: $(INSTALLED)
	$(BIN)/python bench/perf/gpu_check.py

# The last part of gpu-check, once the packages that it compares with are installed.
perf-gpu: $(VENV)/.gpu
	$(BIN)/python bench/perf/gpu_check.py timings --seconds 3600

# TabPFN, TabICL and Kumo need their weights from a model hub: MODELS=all includes them. TALENT may
# name the folder that holds TALENT's cpu_act and mfeat-factors, to add them to scores.csv.
TALENT ?=
MODELS ?= dummy,linear,knn,random_forest,extra_trees,lightgbm,xgboost,catboost,ebm,mlp,resnet,snn,\
	dcn2,tangos,mlp_plr,tabm,tabpack,realmlp,ftt,excelformer,t2gformer,autoint,saint,\
	tabtransformer,tabnet,node,grande,grownet,modernnca,tabr,protogate,xrfm
JOBS ?= 2
RUNS := results/reference-runs
OUT := results/reference
ALIKE := threads=1 save_model=false
SWEEP := $(BIN)/tabbench sweep model=$(subst $() ,,$(MODELS)) jobs=$(JOBS) $(ALIKE) results_dir=$(RUNS)
RANKED := $(RUNS) --datasets-of 'race*'

reference: $(INSTALLED)
	$(SWEEP) suite=reference
	$(BIN)/tabbench race suite=reference time_limit=20 jobs=1 $(ALIKE) results_dir=$(RUNS)
	$(SWEEP) suite=quick seeds=3
ifneq ($(TALENT),)
	$(SWEEP) dataset=talent "dataset.path=$(TALENT)/cpu_act,$(TALENT)/mfeat-factors"
endif
	$(BIN)/tabbench sweep model=lightgbm,xgboost,catboost,mlp_plr suite=reference_tuned \
		tune.trials=20 tune.regimes=true jobs=$(JOBS) $(ALIKE) results_dir=$(RUNS)-tuned
	$(BIN)/tabbench leaderboard $(RUNS) --scores $(OUT)/scores.csv > /dev/null
	$(BIN)/tabbench leaderboard $(RANKED) --csv $(OUT)/leaderboard.csv
	$(BIN)/tabbench leaderboard $(RUNS)-tuned --csv $(OUT)/tuned.csv --scores $(OUT)/tuned-scores.csv
	$(BIN)/python bench/quality/fit_times.py $(OUT)/scores.csv > configs/fit_times.yaml
	$(BIN)/tabbench report $(RANKED) --out $(RUNS)/report.html --figures $(RUNS)/figures \
		--figure-format svg
	cp $(RUNS)/figures/elo.svg $(RUNS)/figures/pareto.svg $(OUT)/
