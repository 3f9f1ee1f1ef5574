"""The tutorial and the README, run as a reader would run them."""

import os
import re
import subprocess
from pathlib import Path

from database_support import on
from support import BINARY, ROOT

from tools.databases import PASSWORD


def session_of(page):
    """A script of the page's commands and files, and the output that the page shows."""
    script, shown = [], []
    blocks = r"(?:Save it as `([^`]+)`:\s+```\w+|```console)\n(.*?)```"
    for name, block in re.findall(blocks, page, re.DOTALL):
        if name:
            script.append(f"cat > {name} <<'END'\n{block}END")
            continue
        for line in block.splitlines():
            (script if line.startswith("$ ") else shown).append(line.removeprefix("$ "))
    return "\n".join(script), shown


def follow(page, db, folder):
    script, shown = session_of(page)
    variables = dict.fromkeys(["PGUSER", "PGDATABASE"], db.name)
    variables |= {"PGHOST": "127.0.0.1", "PGPORT": str(db.server.port), "PGPASSWORD": PASSWORD}
    variables["PATH"] = f"{Path(BINARY).parent}:{db.server.prefix}/bin:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert shown and done.stdout.splitlines() == shown


@on("postgres")
def test_the_tutorial(db, tmp_path):
    follow((ROOT / "docs/tutorial.md").read_text(), db, tmp_path)


@on("postgres")
def test_the_readme(db, tmp_path):
    shop = (ROOT / "docs/tutorial.md").read_text().partition("## 2.")[0]
    follow(shop + (ROOT / "README.md").read_text(), db, tmp_path)
