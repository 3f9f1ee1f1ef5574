"""Renders docs/functions.md from what `SHOW FUNCTIONS` says."""

from __future__ import annotations

import json
import subprocess
import textwrap
from pathlib import Path

HEAD = """# Functions of Flink and Spark

`./dev docs` makes this page from the tables in `src/sql/dialect/`; `SHOW FUNCTIONS` gives the same.
Each function has its engine's meaning, and takes the number of arguments in its parentheses.
[Dialects](dialects.md) has the rules, and the functions with a syntax of their own, such as `CAST`.
"""
TITLES = {"flink": "Flink 1.20", "spark": "Spark 3.5, and Hive"}


def paragraph(lead: str, items: list[str]) -> str:
    # The spaces within an item are not places to break a line.
    text = lead + ", ".join(item.replace(" ", "\0") for item in items) + "."
    return textwrap.fill(text, 110).replace("\0", " ")


def render(binary: Path | str) -> str:
    parts = [HEAD]
    for dialect, title in TITLES.items():
        command = [binary, "sql", "--dialect", dialect, "--format", "jsonl", "-c", "SHOW FUNCTIONS"]
        rows = [json.loads(line).values() for line in subprocess.check_output(command).splitlines()]
        running = [f"`{name}` ({count})" for name, count in rows if count != "refused"]
        refused = [f"`{name}`" for name, count in rows if count == "refused"]
        parts.append(
            f"## {title}\n\n{paragraph('', running)}\n\n{paragraph('Refused: ', refused)}\n"
        )
    return "\n".join(parts)
