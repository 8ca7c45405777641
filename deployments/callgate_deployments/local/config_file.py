"""Following the configuration's file. The supervisor does it, as it has the user's home folder."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError, describe_error

_POLL_EVERY_S = 0.25
_REMOVAL_SETTLES_S = 2  # A half-written file lacks models too, and engines are slow to come back.

Edit = Config | ConfigError
"""What the file says now, or why that is refused."""


@dataclass(frozen=True)
class ConfigFile:
    """The file of `--config`. `read` gives its configuration, with the command's flags applied."""

    path: Path
    read: Callable[[], Config]

    def edits(self, config: Config) -> Iterator[Edit]:
        """Wait for each edit of the models, the routes or a file that they name.

        `config` is what the file said at first. A save that changes nothing counts too, since it
        asks for another try. One that changes only the tenants does not.
        """
        read_at, text = self._fingerprints(config), self._text()
        latest = self._read()  # It may have changed since `config` was read.
        if latest != config:
            yield latest
        while True:
            config = latest if isinstance(latest, Config) else config
            before = self._fingerprints(config)
            time.sleep(_POLL_EVERY_S)
            is_saved = any(read_at.get(path, now) != now for path, now in before.items())
            # A refused edit may only lack a file that it names, so it is read again and again.
            if not (is_saved or isinstance(latest, ConfigError)):
                read_at = before
                continue
            edit = self._read()
            if isinstance(edit, Config) and set(config.model_names) - set(edit.model_names):
                time.sleep(_REMOVAL_SETTLES_S)
            if before != self._fingerprints(config):
                continue  # It is still being written.
            earlier_text, text, read_at = text, self._text(), before
            if _differs(edit, latest) or (is_saved and text == earlier_text):
                yield edit
            latest = edit

    def _text(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError:
            return b""

    def _read(self) -> Edit:
        try:
            return self.read()
        except Exception as error:
            return ConfigError(describe_error(error))

    def _fingerprints(self, config: Config) -> dict[Path, object]:
        paths = [self.path]
        for model in config.models:
            files = (model.chat_template, model.tool_parser_plugin, model.replay)
            paths += [file.path for file in files if file and file.path]
        return {path: _fingerprint(path) for path in paths}


def _differs(edit: Edit, earlier: Edit) -> bool:
    if isinstance(edit, Config) or isinstance(earlier, Config):
        return edit != earlier
    return str(edit) != str(earlier)


def _fingerprint(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
