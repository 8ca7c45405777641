import pytest

from tests.released.releases import RELEASES


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder of one release's fixtures. A test that takes it runs for every release."""
    return request.param
