"""Drives the `cowl` binary as a user would."""

import json
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

BINARY = os.environ["COWL_BINARY"]
ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
META = "_hoodie_commit_time, _hoodie_commit_seqno, _hoodie_record_key, _hoodie_partition_path, "
META += "_hoodie_file_name"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def flags(options):
    return [word for key, value in options.items() for word in ("-o", f"{key}={value}")]


def tree(folder):
    """Every file and folder under `folder`, with the files' content."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


class Cowl:
    """Commands run in `folder`, and the table is `t` there unless another is named."""

    def __init__(self, folder):
        self.folder = folder
        self.table = folder / "t"
        self.files = 0

    def run(self, *arguments, status=0, **options):
        result = subprocess.run(
            [BINARY, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            timeout=300,
            **options,
        )
        result.stdout, result.stderr = (
            result.stdout.decode(),
            result.stderr.decode(errors="replace"),
        )
        assert status in (None, result.returncode), result.stderr
        return result

    def file(self, content, suffix=None):
        """Saves text, rows as JSON lines, or an Arrow table as Parquet."""
        self.files += 1
        kind = {pa.Table: "parquet", list: "jsonl"}.get(type(content), "csv")
        path = self.folder / f"input{self.files}.{suffix or kind}"
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        elif isinstance(content, list):
            path.write_text("".join(json.dumps(row) + "\n" for row in content))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write(self, content, *arguments, **options):
        path = content if isinstance(content, Path) else self.file(content)
        result = self.run("write", self.table, path, *arguments, **options)
        assert result.stdout == ""
        return result.stderr

    def refuses(self, content, *arguments, **options):
        """Returns the error, having checked that the table is as it was."""
        before = self.table.exists() and tree(self.table)
        message = self.write(content, *arguments, status=1, **options)
        assert (self.table.exists() and tree(self.table)) == before
        return message

    def sql(self, sql, *arguments):
        output = self.run("sql", "--format", "jsonl", "-c", sql, *arguments).stdout
        pairs = [json.loads(line, object_pairs_hook=list) for line in output.splitlines()]
        return [[value for _, value in row] for row in pairs]

    def verb(self, verb, *arguments, status=0):
        """Runs `cowl table VERB` on the table, and returns its rows."""
        result = self.run("table", verb, self.table, *arguments, "--format", "jsonl", status=status)
        return [json.loads(line) for line in result.stdout.splitlines()]

    def sql_error(self, sql):
        return self.run("sql", "-c", sql, status=1).stderr

    def rows(self, columns=f"* EXCLUDE ({META})"):
        return self.sql(f"SELECT {columns} FROM hudi_scan('{self.table}') ORDER BY ALL")

    def types(self):
        described = self.sql(f"DESCRIBE SELECT * EXCLUDE ({META}) FROM hudi_scan('{self.table}')")
        return {row[0]: row[1] for row in described}

    def arrow(self):
        path = self.folder / "result.parquet"
        self.sql(f"COPY (SELECT * EXCLUDE ({META}) FROM hudi_scan('{self.table}')) TO '{path}'")
        return pq.read_table(path)

    def instants(self):
        return [row[0] for row in self.sql(f"SELECT instant FROM hudi_timeline('{self.table}')")]
