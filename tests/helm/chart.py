"""The chart, as Helm renders it."""

import base64
import json
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from helm.generate.files import CHART

EXAMPLES = sorted((CHART / "examples").glob("*.yaml"))


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(
        bool(missing), reason=f"{', '.join(missing)} is not on the PATH: run `make programs`"
    )


def run(*command, input="", **options):
    done = subprocess.run(
        list(map(str, command)), input=input, capture_output=True, text=True, timeout=120, **options
    )
    if done.returncode:
        raise RuntimeError(done.stderr + done.stdout)
    return done.stdout


def render(*flags, name="callgate", **values):
    return Release(
        run(
            "helm", "template", name, CHART, "-n", "ns", *flags, "-f", "-", input=json.dumps(values)
        )
    )


def notes(**values):
    """What `helm install` prints."""
    command = ["helm", "install", "callgate", CHART, "--dry-run=client", "-f", "-"]
    return run(*command, input=json.dumps(values)).rpartition("NOTES:")[2]


class Release:
    def __init__(self, text):
        self.objects = list(filter(None, YAML(typ="safe").load_all(text)))

    def of_kind(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def spec(self, kind):
        [found] = self.of_kind(kind).values()
        return found["spec"]

    @property
    def serve_config(self):
        return YAML(typ="safe").load(self.spec("RayService")["serveConfigV2"])

    @property
    def applications(self):
        return {each["name"]: each for each in self.serve_config["applications"]}

    @property
    def args(self):
        """The routers' arguments with their catalog, which together are a whole configuration."""
        routers = self.applications["callgate"]
        [catalog] = routers["deployments"]
        return routers["args"] | catalog["user_config"]

    @property
    def groups(self):
        cluster = self.spec("RayService")["rayClusterConfig"]
        return {"head": cluster["headGroupSpec"]} | {
            each["groupName"]: each for each in cluster["workerGroupSpecs"]
        }

    def container(self, group):
        return self.groups[group]["template"]["spec"]["containers"][0]

    def secret(self, name, key):
        return base64.b64decode(self.of_kind("Secret")[name]["data"][key]).decode()

    def environment(self, container):
        return {
            each["name"]: each["value"]
            if "value" in each
            else self.secret(**each["valueFrom"]["secretKeyRef"])
            for each in container["env"]
        }
