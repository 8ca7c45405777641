"""The router's image, as `make image` has just built it."""

import shutil
import subprocess

import pytest

from callgate_deployments.local.ports import free_ports
from callgate_router.models.files import locate
from helm.generate.files import CHART
from tests.helm.chart import needs, run
from tests.support.models import GRANITE
from tests.support.samples import hermes, write_script

pytestmark = [pytest.mark.slow, pytest.mark.image, needs("buildah")]

# The chart's own test, against a server that runs as the image's user.
SCRIPT = """
set -eu
echo "user $(id -u), torch: $(python -c 'import importlib.util as u; print(u.find_spec("torch"))')"
callgate serve /model --served-model-name m --engine replay --replay /model/script \\
  --port "$PORT" > /tmp/log 2>&1 &
trap 'kill -TERM $!; wait; cat /tmp/log' EXIT
until grep -q curl /tmp/log; do kill -0 $!; sleep 1; done
URL=http://127.0.0.1:$PORT MODEL=m python /model/tool_call.py
"""


def test_the_image_serves_a_tool_call_as_user_1000_and_has_no_torch(tmp_path):
    folder = tmp_path / "model"
    shutil.copytree(locate(GRANITE, None), folder, ignore=shutil.ignore_patterns("*.safetensors"))
    shutil.copy(CHART / "files" / "tool_call.py", folder)
    write_script(folder / "script", {"": hermes("get_weather", city="Paris")})
    container = run("buildah", "from", "--pull-never", "callgate-router").strip()
    options = [
        "--isolation",
        "chroot",
        "--volume",
        f"{folder}:/model:ro",
        "--env",
        f"PORT={free_ports(1)[0]}",
    ]
    try:
        command = ["buildah", "run", *options, container, "--", "sh", "-c", SCRIPT]
        result = subprocess.run(command, capture_output=True, text=True)
    finally:
        run("buildah", "rm", container)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "user 1000, torch: None" in result.stdout
    assert '"name": "get_weather"' in result.stdout
