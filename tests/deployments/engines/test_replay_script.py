import pytest

from callgate_deployments.engines.replay_engine import Entry, read_script
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError


def read(path, text):
    path.write_bytes(text.encode())
    return read_script(ModelConfig(model="m", engine="replay", replay=str(path)))


def test_a_file_from_windows_with_blank_lines_is_read(tmp_path):
    text = '\ufeff{"match": "a", "text": "x\u2028y"}\r\n\r\n{"match": "", "text": "z"}'
    assert read(tmp_path / "script", text) == [Entry("a", "x\u2028y"), Entry("", "z")]


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n", "has no entries"), ('{"match": "", "text": ""}\n\n{"match": ""}', "line 3: .*`text`")],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        read(tmp_path / "script", text)
