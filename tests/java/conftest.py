import pytest

from tools.java_hudi import QUICK_START, JavaHudi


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
