# From the project's root:
#   docker build -f k8s/Dockerfile --target router -t callgate-router:0.1.0 .
#   docker build -f k8s/Dockerfile --target engine -t callgate-engine:0.1.0 .
# Ray needs the same Python and the same Ray on every node, so both come from one base.
ARG BASE=python:3.12-slim
FROM $BASE AS router
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# Without this file in its home, Ray asks cloud metadata addresses where it runs.
RUN useradd --uid 1000 --create-home callgate && echo '{}' > /home/callgate/ray_bootstrap_config.yaml
RUN --mount=target=/source pip install --constraint /source/constraints.txt '/source[otel]'
USER 1000
WORKDIR /home/callgate

FROM router AS engine
# Or cpu, for the transformers engine.
ARG EXTRAS=vllm
USER root
# vLLM compiles kernels when it starts, and NCCL reaches InfiniBand and RoCE through libibverbs.
RUN apt-get update \
  && apt-get install -y --no-install-recommends g++ ibverbs-providers libibverbs1 libnuma1 librdmacm1 \
  && rm -rf /var/lib/apt/lists/*
RUN --mount=target=/source pip install --constraint /source/constraints.txt "/source[$EXTRAS]"
# CUDA's compiler and libraries come as Python packages, and the driver from the node.
ENV CUDA_HOME=/usr/local/cuda PATH=/usr/local/cuda/bin:$PATH
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
RUN --mount=target=/source [ "$EXTRAS" != vllm ] || sh /source/k8s/make-cuda-home
RUN --mount=target=/source [ "$EXTRAS" != vllm ] || pip install --constraint /source/constraints.txt '/source[nixl]'
# What `vllm download-kernels` runs. That command itself wants to see a GPU.
RUN [ "$EXTRAS" != vllm ] || python -m flashinfer download-kernels
USER 1000
