"""On remote storage a query is planned by the metadata table."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pyarrow as pa
import pytest
from lake_support import REMOTE, stored_on

KEYED = ["--key", "id", "--partition", "p"]


def rows(numbers, value):
    return pa.table({"id": numbers, "p": numbers, "v": [value] * len(numbers)})


@stored_on(*REMOTE)
@pytest.mark.parametrize(
    ("enabled", "indexes"), [([], ["files"]), (["metadata.enabled=false"], [])]
)
def test_a_new_table_gets_the_files_index(cowl, enabled, indexes):
    cowl.write(rows([1, 2], 0), *KEYED, *(f"-o{option}" for option in enabled))
    cowl.write(rows([2, 3], 1))
    assert [row["index"] for row in cowl.verb("index")] == indexes
    assert (cowl.rows("id, v"), cowl.verb("check")) == ([[1, 0], [2, 1], [3, 1]], [])


@stored_on("s3")
@pytest.mark.parametrize("partitions", [100, pytest.param(10_000, marks=pytest.mark.long)])
def test_planning_takes_few_requests(cowl, proxy, minio, partitions):
    # It is made on disk, which is quicker.
    remote, cowl.table = cowl.table, cowl.folder / "t"
    cowl.write(rows(range(partitions), 0), *KEYED, "-o", "metadata.enabled=true")
    for number in range(1, 18):
        cowl.write(rows([number], number))

    def upload(path):
        target = f"{remote.removeprefix('s3:/')}/{path.relative_to(cowl.table)}"
        minio.request("PUT", target, path.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(upload, filter(lambda path: path.is_file(), cowl.table.rglob("*"))))
    proxy.requests.clear()
    assert cowl.sql(f"SELECT v FROM hudi_scan('{remote}') WHERE p IN (7, 99) ORDER BY 1") == [
        [0],
        [7],
    ]
    print(f"{len(proxy.requests)} requests")
    assert len(proxy.requests) < 50
    assert [
        path for _, path in proxy.requests if "list-type" in path and ".hoodie" not in path
    ] == []


@stored_on("s3")
@pytest.mark.parametrize("version", [6, 9])
def test_a_commit_that_passed_it_over_is_still_read(cowl, minio, version):
    cowl.write(rows([1, 2], 0), *KEYED, "-o", f"hoodie.write.table.version={version}")
    cowl.write(rows([2, 3], 1))
    bucket, folder = cowl.table.removeprefix("s3://").split("/", 1)
    prefix = quote(f"{folder}/.hoodie/metadata/files/.files-", safe="")
    listing = minio.request("GET", f"/{bucket}?list-type=2&prefix={prefix}").decode()
    minio.request("DELETE", f"/{bucket}/{max(re.findall('<Key>(.*?)<', listing))}")
    assert cowl.rows("id, v") == [[1, 0], [2, 1], [3, 1]]
    assert {row["problem"] for row in cowl.verb("check", status=1)} == {"metadata table"}
    cowl.verb("index", "--rebuild")
    assert cowl.verb("check") == []
