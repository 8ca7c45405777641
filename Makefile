PYTHON ?= python3
VENV ?= .venv
MODEL ?= ibm-granite/granite-4.0-350m
export PATH := $(abspath $(VENV))/bin:$(PATH):$(abspath .programs)/bin

.PHONY: run test quick lint vllm-cpu programs generated bench models

run: $(VENV)/.installed ## Serve MODEL. ARGS are flags of `callgate serve`.
	@exec $(VENV)/bin/callgate serve $(MODEL) $(ARGS)

test: models ## Every test. Some skip until `make vllm-cpu programs` has run.
	scripts/loopback pytest $(ARGS)

quick: models ## The tests that start no cluster and load no weights.
	scripts/loopback pytest -m "not slow" $(ARGS)

lint: $(VENV)/.developing
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

vllm-cpu: $(VENV)/.vllm-cpu ## Compile vLLM for this x86 CPU: about 10 minutes, once.

programs: .programs/.installed ## Valkey, Helm, kube-apiserver, Prometheus and the npm clients, for tests.

generated: $(VENV)/.developing ## The chart's schema and dashboards, and the manifests in k8s/.
	$(VENV)/bin/python -m helm.generate

bench: programs vllm-cpu models ## The tables of docs/performance.md.
	VLLM_TARGET_DEVICE=cpu scripts/loopback python -m benchmarks.parser
	scripts/loopback python -m benchmarks.prompts
	scripts/loopback python -m benchmarks.fairness
	scripts/loopback python -m benchmarks.chaos
	scripts/loopback python -m benchmarks.endurance
	scripts/loopback python -m benchmarks.floor
	scripts/loopback python -m benchmarks.scale
	scripts/loopback python -m benchmarks.frontend.compare --plot docs/cpu.png $(ARGS)

models: $(VENV)/.developing
	$(VENV)/bin/python -m tests.models

# torch is pinned to the release that scripts/build-vllm-cpu compiles against.
$(VENV)/.installed: pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet 'pip>=25.1'
	$(VENV)/bin/python -m pip install torch==2.13.0 --editable '.[cpu]'
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --group dev
	touch $@

.programs/.installed: scripts/install-programs tests/clients/package.json
	scripts/install-programs .programs
	touch $@

$(VENV)/.vllm-cpu: scripts/build-vllm-cpu $(VENV)/.developing
	JOBS=$${JOBS:-2} scripts/build-vllm-cpu $(VENV)
	touch $@
