import pytest
from mirror_support import Mirror


@pytest.fixture
def mirror(db, cowl, job):
    return Mirror(db, cowl, job)
