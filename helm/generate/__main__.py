"""Writes the files of the chart and of k8s/ that follow from the source: `python -m helm.generate`."""

from helm.generate.files import generated

for path, text in generated():
    path.write_text(text)
