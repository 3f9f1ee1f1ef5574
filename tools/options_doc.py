"""Renders docs/options.md from what `cowl_options()` says."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

HEAD = """# Options

`./dev docs` makes this page from `src/table/option_table.cc`; `cowl_options()` gives the same.

Give options as `-o KEY=VALUE`, in SQL's `WITH`, `OPTIONS`, `TBLPROPERTIES`, hints or `SET`, or in
`TableOptions::properties`. Keys match in any letter case, and `*` stands for any text. A key that
is not here is an error.
"""
SECTIONS = {
    "table": ("Fixed when the table is made", ""),
    "write": ("For each write", ""),
    "upkeep": (
        "Upkeep",
        "Those given when the table is made, or by `ALTER TABLE`, become its defaults; a later run "
        "can give\nothers for itself. [Upkeep](upkeep.md) explains them.",
    ),
    "remote": (
        "For HDFS, S3 and the metastore",
        "Hadoop's own keys, over those of its XML files. [Storage](storage.md) lists the ones that "
        "count.",
    ),
    "hive sync": ("Hive sync", "[Hive](hive.md) explains them."),
    "statement": ("For SQL statements on Hudi tables", ""),
    "session": ("For `SET` alone", ""),
    "filesystem": ("The filesystem connector", ""),
    "datagen": ("The datagen connector", ""),
    "kafka": (
        "The kafka and upsert-kafka connectors",
        "A format's option may begin with `value.` or `key.`. [Streams](streams.md) explains them.",
    ),
    "cdc": (
        "The mysql-cdc and postgres-cdc connectors",
        "[Databases](databases.md) explains them.",
    ),
    "jdbc": ("The jdbc connector", ""),
    "no effect": (
        "Without effect",
        "These are taken with a notice. Where values are listed, Cowl always behaves so, and "
        "refuses others.",
    ),
    "session, no effect": ("Without effect, in `SET`", ""),
    "kafka, no effect": ("Without effect, on Kafka", ""),
    "cdc, no effect": ("Without effect, on MySQL and PostgreSQL", ""),
    "connector, no effect": ("Without effect, on other connectors", ""),
}


def code(names: str) -> str:
    return ", ".join(f"`{name}`" for name in names.split(",") if name)


def render(binary: Path | str) -> str:
    command = [binary, "sql", "--format", "jsonl", "-c", "FROM cowl_options()"]
    options = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    rows: dict[str, list[str]] = {scope: [] for scope in SECTIONS}
    for option in options:
        meaning = ". ".join(filter(None, [code(option["choices"]), option["help"]]))
        rows[option["scope"]].append(
            f"| `{option['key']}` | {meaning} | {code(option['aliases'])} |"
        )
    parts = [HEAD.rstrip()]
    for scope, (title, note) in SECTIONS.items():
        table = "\n".join(["| Key | Values | Also |", "|---|---|---|", *rows[scope]])
        parts += filter(None, [f"## {title}", note, table])
    return "\n\n".join(parts) + "\n"
