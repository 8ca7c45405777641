# A trial with no GPU. Build the engine image with --build-arg EXTRAS=cpu, and name it
# callgate-engine-cpu.
models:
  - {model: ibm-granite/granite-4.0-350m, name: granite, engine: transformers, cpus: 4}
engineGroups:
  - {name: cpu, gpusPerPod: 0, cpus: 4, memoryGi: 8, maxPods: 1, image: {repository: callgate-engine-cpu}}
router:
  replicas: {min: 1, max: 1}
