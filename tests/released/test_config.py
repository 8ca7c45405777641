"""A release's configuration file and tenants file, which use every key that it had."""

from tests.released import snapshots
from tests.released.releases import differences, read_json


def test_the_files_mean_the_same_and_so_do_the_defaults(release):
    folder = release / "config"
    assert differences(read_json(folder / "parsed.json"), snapshots.parsed_config(folder)) == []
