import os
import urllib.parse
from contextlib import ExitStack, closing
from functools import cache

import pytest
from database_support import MysqlShop, PostgresShop
from lake_support import BUCKET, unique
from mirror_support import Mirror
from sampling import leave_the_rest_for_long_runs
from stream_support import Job
from support import Cowl

from tools.databases import Mariadb, Mysql, Postgres
from tools.faulty_proxy import FaultyProxy
from tools.hdfs import Hdfs
from tools.java_hudi import QUICK_START, JavaHudi
from tools.kafka import Broker
from tools.kerberos import Kdc
from tools.metastore import Metastore
from tools.minio import Minio

# The tests of one of these run in one worker, which starts the server once. The longest come first.
GROUPS = ["java-1.2.0", "mysql-8.4", "java-0.15.0", "cluster", "kafka", "packages", "mysql-8.0"]


def group_of(test):
    """None for a test whose servers, if it has any, start quickly."""
    given = test.callspec.params if hasattr(test, "callspec") else {}
    uses = set(test.fixturenames)
    if "dist" in uses:
        return "packages"
    if uses & {"hdfs", "metastores"} or given.get("lake", "disk") != "disk":
        return "cluster"
    if "releases" in uses:
        return f"java-{given.get('release', '1.2.0')}"
    if given.get("db") in GROUPS:
        return given["db"]
    return "kafka" if "kafka" in uses else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    leave_the_rest_for_long_runs(items)
    for test in items:
        if group := group_of(test):
            test.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda test: [*GROUPS, None].index(group_of(test)))


@pytest.fixture(autouse=True)
def no_cluster_of_the_developers(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "HADOOP_", "HIVE_", "KRB5")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))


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
        "mariadb": Mariadb,
        "postgres-13": lambda: Postgres("13"),
        "postgres": Postgres,
    }
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(closing(makers[name]())))


@pytest.fixture
def db(request, servers, cowl):
    """A new database on the server that the test is parametrized with."""
    kind = PostgresShop if request.param.startswith("postgres") else MysqlShop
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


@pytest.fixture
def mirror(db, cowl, job):
    return Mirror(db, cowl, job)


@pytest.fixture(scope="session")
def minio():
    with Minio() as server:
        server.make_bucket(BUCKET)
        yield server


@pytest.fixture(scope="session")
def hdfs():
    with Hdfs() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kdc():
    with Kdc() as server:
        yield server


@pytest.fixture(scope="session")
def metastores(hdfs, minio):
    """By version, each started when it is first asked for."""
    with ExitStack() as stack:
        stores = {"hadoop_conf": hdfs.conf_dir, "minio": minio}
        yield cache(lambda name: stack.enter_context(Metastore(name, **stores)))


@pytest.fixture
def metastore(request, metastores):
    return metastores(request.param)


@pytest.fixture
def lake(request, cowl, monkeypatch):
    """A new folder, on the storage that the test is parametrized with, which holds the table."""
    if request.param == "disk":
        return str(cowl.folder)
    if request.param == "s3":
        root, variables = f"s3://{BUCKET}", request.getfixturevalue("minio").variables
    else:
        root = "hdfs://olap"
        variables = {"HADOOP_CONF_DIR": str(request.getfixturevalue("hdfs").conf_dir)}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    folder = f"{root}/{unique('lake')}"
    cowl.table = f"{folder}/t"
    return folder


@pytest.fixture
def upload(request):
    """Saves text under a URI, as another program would."""

    def save(uri, text):
        parts = urllib.parse.urlsplit(uri)
        if parts.scheme == "s3":
            target = urllib.parse.quote(f"/{parts.netloc}{parts.path}")
            request.getfixturevalue("minio").request("PUT", target, text.encode())
        else:
            request.getfixturevalue("hdfs").save(parts.path, text.encode())

    return save


@pytest.fixture
def proxy(request, lake, monkeypatch, tmp_path):
    """Between `cowl` and the lake."""
    if lake.startswith("s3"):
        with FaultyProxy(request.getfixturevalue("minio").port) as proxy:
            monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
            yield proxy
        return
    hdfs = request.getfixturevalue("hdfs")
    port = hdfs.http_ports[hdfs.active]
    with FaultyProxy(port) as proxy:
        site = (hdfs.conf_dir / "hdfs-site.xml").read_text()
        (tmp_path / "hdfs-site.xml").write_text(site.replace(f":{port}<", f":{proxy.port}<"))
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
        yield proxy


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """Starts one JVM a release, on first use."""
    started = {}

    def get(release):
        if release not in started:
            started[release] = JavaHudi(
                release, tmp_path_factory.mktemp("spark"), settings=QUICK_START
            )
        return started[release]

    yield get
    for java in started.values():
        java.close()
