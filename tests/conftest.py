from contextlib import ExitStack, closing
from functools import cache

import pytest
from database_support import MysqlShop, PostgresShop
from stream_support import Job
from support import Cowl

from tools.databases import Mysql, Postgres
from tools.kafka import Broker


@pytest.fixture
def cowl(tmp_path):
    return Cowl(tmp_path)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def servers():
    """Database servers by name, each started when it is first asked for."""
    makers = {
        "mysql-5.7": lambda: Mysql("5.7.20"),
        "mysql-8.0": lambda: Mysql("8.0.33"),
        "mysql-8.4": lambda: Mysql("8.4.2", gtids=True),
        "mysql-9": lambda: Mysql("9.6.0", gtids=True),
        "postgres-13": lambda: Postgres("13"),
        "postgres": Postgres,
    }
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(closing(makers[name]())))


@pytest.fixture
def db(request, servers, cowl):
    """A new database on the server that the test is parametrized with."""
    kind = MysqlShop if request.param.startswith("mysql") else PostgresShop
    with closing(kind(servers(request.param), cowl)) as shop:
        yield shop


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
