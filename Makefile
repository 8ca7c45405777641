PYTHON ?= python3
VENV ?= .venv
MODEL ?= ibm-granite/granite-4.0-350m
BASE ?= python:3.12-slim
# Status 5 says that ARGS chose no test of this tier.
PYTEST = sh -c 'scripts/loopback pytest "$$@"; status=$$?; [ $$status = 5 ] || exit $$status' pytest
# Two workers take whole files. Each has a network namespace of its own, so their ports cannot clash.
ON_TWO_CORES = --tx '2*popen//python=scripts/loopback python' --dist loadfile
# Each worker has one core. Without the second variable, vLLM compiles C++ for its first requests.
ONE_CORE_EACH = OMP_NUM_THREADS=1 TORCHDYNAMO_DISABLE=1
PIP_INSTALL = $(VENV)/bin/python -m pip install --constraint $(VENV)/constraints.txt
export PATH := $(abspath $(VENV))/bin:$(PATH):$(abspath .programs)/bin
# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick thorough lint vllm-cpu programs generated constraints image gpu-check bench models more-models

run: $(VENV)/.installed ## Serve MODEL. ARGS are flags of `callgate serve`.
	@exec $(VENV)/bin/callgate serve $(MODEL) $(ARGS)

test: models ## What CI runs. Some tests skip until `make vllm-cpu programs` has run.
	$(ONE_CORE_EACH) $(PYTEST) -m "not thorough and not image" $(ON_TWO_CORES) --no-loadscope-reorder $(ARGS)

quick: models ## The tests that neither fuzz nor are slow.
	$(PYTEST) -m "not slow and not fuzz" $(ON_TWO_CORES) $(ARGS)

thorough: programs vllm-cpu more-models ## Further slow tests, which CI leaves out.
	$(PYTEST) -m thorough $(ARGS)

lint: $(VENV)/.developing
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

vllm-cpu: $(VENV)/.vllm-cpu ## Compile vLLM for this x86 CPU: about 10 minutes, once.

programs: .programs/.installed ## Valkey, PostgreSQL, Helm, kube-apiserver, Prometheus and the npm clients, for tests.

generated: $(VENV)/.developing ## The chart's schema and dashboards, and the manifests in k8s/.
	$(VENV)/bin/python -m helm.generate

# It cannot wait for .installed, which needs its result. vLLM bounds setuptools from Python 3.12 on.
constraints: ## Pin what pyproject.toml allows. ARGS=--upgrade raises the pins too.
	echo 'setuptools<81' | $(VENV)/bin/uv pip compile pyproject.toml --all-extras --group dev --constraints - \
		--python-version 3.11 --python-platform x86_64-manylinux_2_36 \
		--no-annotate --custom-compile-command 'make constraints' --quiet --output-file constraints.txt $(ARGS)

image: models ## Build the router's image from BASE with buildah, and make a tool call through it.
	buildah build --isolation chroot --build-arg BASE=$(BASE) --file k8s/Dockerfile --target router \
		--tag callgate-router $(ARGS) .
	CALLGATE_NO_SKIPS=1 scripts/loopback pytest -m image tests/helm/test_image.py

# With a GPU it has an environment of its own, since .venv has the CPU build of torch.
HAS_GPU := $(shell nvidia-smi -L 2> /dev/null | grep -m1 GPU)
GPU_PYTHON = $(if $(HAS_GPU),.venv-gpu/bin/python,VLLM_TARGET_DEVICE=cpu $(VENV)/bin/python)
gpu-check: $(if $(HAS_GPU),.venv-gpu/.installed,vllm-cpu) ## Prove the vLLM path, and compare its speed with vLLM's own.
	$(GPU_PYTHON) -m benchmarks.gpu_check --download-only $(ARGS)
	scripts/loopback env $(GPU_PYTHON) -m benchmarks.gpu_check $(ARGS)

bench: programs vllm-cpu more-models ## The tables of docs/performance.md.
	VLLM_TARGET_DEVICE=cpu scripts/loopback python -m benchmarks.parser
	VLLM_TARGET_DEVICE=cpu scripts/loopback python -m benchmarks.slips
	scripts/loopback python -m benchmarks.prompts
	scripts/loopback python -m benchmarks.fairness
	scripts/loopback python -m benchmarks.isolation --generated 300
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 scripts/loopback python -m benchmarks.isolation --engine vllm --generated 10
	python -m benchmarks.bfcl --download-only
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 scripts/loopback python -m benchmarks.bfcl \
		--categories live_simple live_parallel --enforce-eager --max-model-len 4096
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 scripts/loopback python -m benchmarks.images
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 scripts/loopback python -m benchmarks.embeddings
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 TORCHDYNAMO_DISABLE=1 scripts/loopback \
		python -m benchmarks.real_engine --enforce-eager --max-model-len 2048
	scripts/loopback python -m benchmarks.database_cost
	scripts/loopback python -m benchmarks.usage_query
	scripts/loopback python -m benchmarks.batches
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 scripts/loopback python -m benchmarks.batches --engine vllm
	python -m benchmarks.routing install-peers
	scripts/loopback python -m benchmarks.routing --plot docs/routing.png
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 scripts/loopback python -m benchmarks.routing vllm
	python -m benchmarks.evaluation --install-only
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 scripts/loopback python -m benchmarks.evaluation
	VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=2 scripts/loopback python -m benchmarks.rollouts
	scripts/loopback python -m benchmarks.catalog
	scripts/loopback python -m benchmarks.chaos
	scripts/loopback python -m benchmarks.endurance
	scripts/loopback python -m benchmarks.floor
	scripts/loopback python -m benchmarks.scale
	scripts/loopback python -m benchmarks.fleet
	scripts/loopback python -m benchmarks.frontend.compare --plot docs/cpu.png $(ARGS)

models: $(VENV)/.developing
	$(VENV)/bin/python -m tests.support.models

more-models: $(VENV)/.developing
	$(VENV)/bin/python -m tests.support.models --thorough

# The versions are those of the images, but for torch: scripts/build-vllm-cpu compiles against an older one.
$(VENV)/.installed: pyproject.toml constraints.txt
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	grep -v '^torch==' constraints.txt > $(VENV)/constraints.txt
	$(VENV)/bin/python -m pip install --quiet 'pip>=25.1'
	$(PIP_INSTALL) torch==2.13.0 --editable '.[cpu]'
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(PIP_INSTALL) --quiet --group dev
	touch $@

.programs/.installed: scripts/install-programs tests/clients/package.json
	scripts/install-programs .programs
	touch $@

$(VENV)/.vllm-cpu: scripts/build-vllm-cpu $(VENV)/.developing
	CONSTRAINTS=$(abspath $(VENV))/constraints.txt JOBS=$${JOBS:-2} scripts/build-vllm-cpu $(VENV)
	$(PIP_INSTALL) --quiet --no-deps nixl nixl-cu12
	touch $@

.venv-gpu/.installed: pyproject.toml constraints.txt
	test -d .venv-gpu || $(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python -m pip install --constraint constraints.txt --editable '.[vllm]'
	touch $@
