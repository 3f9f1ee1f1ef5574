"""Each package, outside the checkout and with no conda environment."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from database_support import on
from mirror_support import make_table
from support import ROOT

from tools.environments import CACHE, build_environment, python_prefix

PATH = os.pathsep.join(
    p for p in os.environ["PATH"].split(os.pathsep) if not p.startswith(str(CACHE))
)
PLAIN = {
    k: v for k, v in os.environ.items() if not k.startswith(("CONDA", "PYTHON", "CCACHE", "LD_"))
}
PLAIN["PATH"] = PATH
BESIDE_OTHERS = """
import {order}
rows = duckdb.sql("SELECT range AS id, 'a' AS v FROM range(3)")
cowl.write("t", rows, key="id")
cowl.write("t", pyarrow.table({{"id": [2, 3], "v": ["b", "b"]}}))
lake = cowl.Table("t")
print(duckdb.sql("SELECT count(*) FROM lake WHERE v = 'b'").fetchall())
print(cowl.connect().execute("SELECT count(*), version() FROM hudi_scan('t')").fetchall())
try:
    cowl.connect().execute("SELECT 'x'::INT")
except cowl.InvalidError:
    pyarrow.parquet.write_table(lake.to_arrow(), "t.parquet")
print(duckdb.sql("SELECT count(*) FROM 't.parquet'").fetchall())
"""


def run(folder, *command):
    result = subprocess.run(command, cwd=folder, env=PLAIN, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def upserts_and_queries(folder, binary):
    for rows in ("1,a\n2,a", "2,b\n3,b"):
        (folder / "rows.csv").write_text(f"id,v\n{rows}\n")
        run(folder, binary, "write", "c", "rows.csv", "--key", "id")
    query = "SELECT id, v FROM hudi_scan('c') ORDER BY id"
    assert run(folder, binary, "sql", "--format", "csv", "-c", query) == "id,v\n1,a\n2,b\n3,b\n"


def readme_example(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def runs_the_readmes_commands(folder, binary):
    shutil.copytree(ROOT / "examples", folder / "examples")
    lines = re.findall(r"^\./dev run (.*)", readme_example("sh"), re.MULTILINE)
    outputs = [run(folder, binary, *shlex.split(line.replace("/tmp/", ""))) for line in lines]
    assert "sao_paulo" in outputs[3] and "COPY_ON_WRITE" in outputs[4]


def runs_the_readmes_python(folder):
    output = run(folder, "v/bin/python", "-c", readme_example("python"))
    assert output == "[{'id': 1, 'total': 9.5}, {'id': 2, 'total': 20.0}]\n"


def stands_alone(folder):
    """Nothing in it names the machine's build environment, so nothing can load from there."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) > 30
    assert [path for path in files if bytes(build_environment()) in path.read_bytes()] == []


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(folder, ROOT / "dev", "package", "--out", ".")
    return folder


@on("mysql-8.4")
def test_the_archive(dist, tmp_path, db, mirror):
    shutil.unpack_archive(next(dist.glob("*.tar.gz")), tmp_path / "unpacked", filter="data")
    moved = next((tmp_path / "unpacked").iterdir()).rename(tmp_path / "some where")
    stands_alone(moved)
    runs_the_readmes_commands(tmp_path, moved / "bin/cowl")
    upserts_and_queries(tmp_path, moved / "bin/cowl")
    make_table(db, "orders")
    run(tmp_path, moved / "bin/cowl", "mirror", mirror.url, mirror.lake, "--drain")
    mirror.equals("orders")
    assert "libduckdb" in (moved / "share/licenses/cowl/BUNDLED").read_text()


@pytest.mark.parametrize(
    ("python", "others"),
    [
        ("system", ["pyarrow==21.0.0", "duckdb==1.3.2"]),
        pytest.param(
            "3.10", ["pyarrow==15.0.2", "numpy<2", "duckdb==1.5.1"], marks=pytest.mark.long
        ),
        pytest.param("3.13", ["pyarrow==25.0.0", "duckdb==1.4.1"], marks=pytest.mark.long),
    ],
)
def test_the_wheel_beside_other_arrows_and_duckdbs(dist, tmp_path, python, others):
    base = "python3" if python == "system" else python_prefix(python) / "bin/python"
    run(tmp_path, base, "-m", "venv", "v")
    run(tmp_path, "v/bin/pip", "install", "--quiet", next(dist.glob("*.whl")), *others)
    stands_alone(next(tmp_path.glob("v/lib/*/site-packages/cowl")))
    runs_the_readmes_python(tmp_path)
    for order in ("cowl, pyarrow.parquet, duckdb", "duckdb, pyarrow.parquet, cowl"):
        output = run(tmp_path, "v/bin/python", "-c", BESIDE_OTHERS.format(order=order))
        assert output == "[(2,)]\n[(4, 'v1.5.1')]\n[(4,)]\n"
    upserts_and_queries(tmp_path, "v/bin/cowl")


@pytest.mark.long
def test_pip_installs_from_git(tmp_path):
    run(tmp_path, "python3", "-m", "venv", "v")
    run(tmp_path, "v/bin/pip", "install", "--quiet", f"git+file://{ROOT}")
    runs_the_readmes_python(tmp_path)
    output = run(tmp_path, "v/bin/python", ROOT / "examples/first_table.py", "t1")
    assert output == "[(1, 'hudi', 10.0, 100, '2023-05-28')]\n"
    upserts_and_queries(tmp_path, "v/bin/cowl")


@pytest.mark.long
def test_a_cmake_project_finds_the_installed_library(tmp_path):
    run(tmp_path, ROOT / "dev", "install", "first")
    prefix = (tmp_path / "first").rename(tmp_path / "prefix")
    shutil.copytree(ROOT / "examples/cpp", tmp_path / "project")
    cmake = shutil.which("cmake", path=PATH) or build_environment() / "bin/cmake"
    run(tmp_path, cmake, "-S", "project", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(tmp_path, cmake, "--build", "build")
    for _ in range(2):
        assert run(tmp_path, "build/first_table", "t1").splitlines()[1:] == [
            "1,hudi,10.0,100,2023-05-28"
        ]
    upserts_and_queries(tmp_path, prefix / "bin/cowl")
