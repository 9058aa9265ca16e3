PYTHON ?= python3
LOGDIR ?= logs
ARGS ?=

VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
PY := "$(BIN)/python"
# The demo ends before the JVM's optimising compiler would repay its work.
DEMO_JVM := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dlog4j2.configurationFile=conf/log4j2.properties

# spark-submit finds pyspark, and starts its workers, with the first python on PATH.
export PATH := $(BIN):$(PATH)
export PYSPARK_PYTHON := $(BIN)/python
export SPARK_LOCAL_IP ?= 127.0.0.1
# Another Spark on this machine would not match the pyspark in the virtual environment.
unexport SPARK_HOME PYSPARK_DRIVER_PYTHON

.PHONY: help demo test chaos lint bench hdfs-start hdfs-stop need-java need-maven

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-12s%s\n", $$1, $$2}' Makefile

demo: need-java $(VENV)/.installed-demo ## Train on local Spark, logging to LOGDIR (a folder or URI)
	"$(BIN)/spark-submit" --master 'local[2]' --properties-file conf/spark-defaults.conf \
		--driver-java-options '$(DEMO_JVM)' \
		--conf spark.ui.enabled=false \
		jobs/train_classifier.py --log-dir "$(LOGDIR)" $(ARGS)

test: need-java need-maven $(VENV)/.installed-test ## Run every test; ARGS go to pytest
	@$(PY) -m tests.cluster.jars
	$(PY) -m pytest $(ARGS)

chaos: need-java need-maven $(VENV)/.installed-test ## Train while Spark and HDFS are killed; ARGS='--seeds 20'
	@$(PY) -m tests.cluster.jars
	$(PY) -m tests.chaos $(ARGS)

lint: $(VENV)/.installed-test ## Check style and types
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy

bench: need-java need-maven $(VENV)/.installed-test ## Run the benchmarks; ARGS go to them
	$(PY) -m benchmarks $(ARGS)

hdfs-start: need-java need-maven $(VENV)/.installed-test ## Start HDFS on loopback, and print its URI
	@$(PY) -m tests.cluster.hdfs start

hdfs-stop: $(VENV)/.installed-test ## Stop that HDFS; its files stay in build/hdfs
	@$(PY) -m tests.cluster.hdfs stop

need-java need-maven: need-%:
	@$(PYTHON) tests/cluster/tools.py $*

$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one with: make PYTHON=python3.11")'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet uv

# uv is much faster, but only pip reads pip.conf, which may name the only index within reach.
$(VENV)/.installed-%: setup.cfg | $(VENV)/bin/uv
	"$(BIN)/uv" pip install --quiet --python $(PY) --editable '.[$*]' \
		|| $(PY) -m pip install --quiet --editable '.[$*]'
	@touch $@
