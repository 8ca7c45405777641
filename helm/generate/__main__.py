"""`python -m helm.generate` rewrites the generated files of the chart and of k8s/."""

from helm.generate.files import generated

for path, text in generated():
    path.write_text(text)
