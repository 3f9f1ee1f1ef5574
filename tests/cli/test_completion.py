import re
import subprocess

import pytest
from support import BINARY


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("cowl s", "sql stream"),
        ("cowl table cl", "clean cluster"),
        ("cowl table clean t --retain-h", "--retain-hours"),
        ("cowl write t f --op over", "overwrite overwrite-table"),
        ("cowl sql --format =", "csv jsonl table"),
        ("cowl completion z", "zsh"),
        ("cowl write ''", ""),
    ],
)
def test_bash_completes(cowl, words, expected):
    script = cowl.run("completion", "bash").stdout
    script += f"COMP_WORDS=({words}); COMP_CWORD={len(words.split()) - 1}; "
    script += '_cowl "$0"; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script, BINARY], text=True).strip() == expected


def test_the_version_lists_dependencies_and_licences(cowl):
    own, *others = cowl.run("--version").stdout.splitlines()
    assert re.fullmatch(r"cowl [\d.]+", own)
    [[duckdb]] = cowl.sql("SELECT version()[2:]")
    assert f"libduckdb {duckdb}, MIT" in others and len(others) > 15
