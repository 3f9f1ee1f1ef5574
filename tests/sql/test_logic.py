"""Runs each `.test` file here, in sqllogictest's form, on both table types.

Records are parted by blank lines. `statement ok`, `statement error` and `query` are followed by SQL
and then, after `----`, by the rows or by a part of the error. Cells are parted by ` | `. Each
record is a process of its own, with one catalog; a `statement session` is repeated in later ones.
"""

import json
import re
from pathlib import Path

import pytest

FILES = sorted(Path(__file__).parent.glob("*.test"))


def cell(value):
    if value is None:
        return "NULL"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@pytest.mark.parametrize("kind", ["COPY_ON_WRITE", "MERGE_ON_READ"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file(cowl, path, kind):
    session = []
    failures = []
    for record in re.split(r"\n\n+", path.read_text().strip()):
        head, _, body = re.sub(r"\A(#.*\n)*", "", record).partition("\n")
        sql, _, expected = body.partition("\n----")
        expected = expected.strip("\n").replace("${type}", kind)
        arguments = ["--catalog", "catalog", "--format", "jsonl", "--var", f"type={kind}"]
        result = cowl.run("sql", *arguments, *session, "-c", sql, status=None)
        if head == "statement session":
            session += ["-c", sql]
        if head == "statement error":
            assert expected, record
            message = result.stderr.partition("cowl: error: ")[2].rsplit("\n  ", 2)[0]
            passed = result.returncode == 1 and expected in message
        else:
            assert head in ("query", "statement ok", "statement session"), record
            rows = [json.loads(line).values() for line in result.stdout.splitlines()]
            result.stdout = "\n".join(" | ".join(map(cell, row)) for row in rows)
            passed = result.returncode == 0 and (head != "query" or result.stdout == expected)
        if not passed:
            failures.append(
                f"{record}\n==== gave {result.returncode}\n{result.stdout}\n{result.stderr}"
            )
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
