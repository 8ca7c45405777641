# From the project's root:
#   docker build -f k8s/Dockerfile --target router -t callgate-router:0.1.0 .
#   docker build -f k8s/Dockerfile --target engine -t callgate-engine:0.1.0 .
# Ray needs the same Python and the same Ray on every node, so both come from one base.
FROM python:3.12-slim AS router
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# Without this file in its home, Ray asks cloud metadata addresses where it runs.
RUN useradd --uid 1000 --create-home callgate && echo '{}' > /home/callgate/ray_bootstrap_config.yaml
RUN --mount=target=/source pip install '/source[otel]'
USER 1000
WORKDIR /home/callgate

FROM router AS engine
# Or cpu, for the transformers engine.
ARG EXTRAS=vllm
USER root
# vLLM compiles kernels when it starts. CUDA's libraries come with torch, and the driver from the node.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN --mount=target=/source pip install "/source[$EXTRAS]"
# What `vllm download-kernels` runs. That command itself wants to see a GPU.
RUN [ "$EXTRAS" != vllm ] || python -m flashinfer download-kernels
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000
