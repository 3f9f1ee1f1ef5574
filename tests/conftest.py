import pytest
from support import Cowl


@pytest.fixture
def cowl(tmp_path):
    return Cowl(tmp_path)
