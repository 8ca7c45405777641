# A trial with no GPU. The engine's image is built with --build-arg EXTRAS=cpu.
models:
  - {model: ibm-granite/granite-4.0-350m, name: granite, engine: transformers, cpus: 4}
engineGroups:
  - {name: cpu, gpusPerPod: 0, cpus: 4, memoryGi: 8, maxPods: 1, image: {repository: callgate-engine-cpu}}
router:
  replicas: {min: 1, max: 1}
