import pytest
from stream_support import Job
from support import Cowl

from tools.kafka import Broker


@pytest.fixture
def cowl(tmp_path):
    return Cowl(tmp_path)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.stop()


@pytest.fixture
def job(cowl):
    """Starts `cowl` in the background; whatever still runs at the end is killed."""
    started = []

    def start(*arguments, **options):
        started.append(Job(cowl, arguments, **options))
        return started[-1]

    yield start
    for one in started:
        one.kill()
