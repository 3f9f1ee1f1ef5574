"""The linters. Warnings are errors."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.build import configure, variables
from tools.environments import CACHE, ROOT, build_environment

# A folder of src/ includes only from itself and the folders before it.
LAYERS = """base storage format table read metadata write publish/iceberg publish/hive services api
    stream cdc cdc/mysql cdc/postgres connectors/kafka connectors/hudi connectors connectors/jdbc
    catalog sql/dialect sql/engine sql/functions sql/incremental connectors/files
    connectors/datagen sql/statements mirror mirror/diff streamer""".split()  # noqa: SIM905
SEES_DUCKDB = (
    "sql/engine",
    "sql/functions",
    "sql/incremental",
    "connectors/files",
    "sql/statements",
)
HEADER_FOLDERS = ("include", "src", "python", "tests")
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
REAL_TIME = re.compile(r"absl::Now\(|absl::SleepFor\(|_clock::now\(|std::random_device")
# The clients of real servers, which no simulated job runs, and the code outside the library.
MAY_USE_REAL_TIME = re.compile(
    "tests/|src/(base/clock.cc|cli/|cdc/(mysql|postgres)/|connectors/kafka/kafka_client|storage/)"
)


def sources() -> list[Path]:
    folders = [ROOT / name for name in (*HEADER_FOLDERS, "examples")]
    return sorted(p for f in folders for p in f.rglob("*") if p.suffix in (".h", ".cc"))


def passes(*command: str | Path) -> bool:
    return subprocess.call(command, cwd=ROOT, env=variables()) == 0


def layers_point_down() -> bool:
    faults = []
    for path in sources():
        top, *folders, _ = path.relative_to(ROOT).parts
        if top == "tests":
            continue
        folder = "/".join(folders)
        allowed = {"cowl", folder, *(LAYERS[: LAYERS.index(folder)] if folder in LAYERS else [])}
        text = path.read_text()
        names = [name for name in INCLUDE.findall(text) if os.path.dirname(name) not in allowed]
        if folder not in SEES_DUCKDB and "#include <duckdb" in text:
            names.append("DuckDB")
        faults += [f"{path.relative_to(ROOT)} may not include {name}" for name in names]
    for fault in faults:
        print(fault)
    return not faults


def classes_have_one_definition() -> bool:
    """The linker would silently give both of two namesakes the inline members of one."""
    homes: dict[str, Path] = {}
    faults = []
    for path in (path for path in sources() if path.is_relative_to(ROOT / "src")):
        text = re.sub(r"(?s)\nnamespace \{.*?\n\}  // namespace\n", "\n", path.read_text())
        space = "".join(re.findall(r"(?m)^namespace ([\w:]+) \{", text)[:1])
        for name in re.findall(r"(?m)^(?:class|struct) (\w+)(?: final)?(?: : .*)? \{", text):
            if (home := homes.setdefault(f"{space}::{name}", path)) != path:
                faults.append(f"{name} is defined in both {home} and {path}")
    for fault in faults:
        print(fault)
    return not faults


def time_is_passed_in() -> bool:
    paths = [path.relative_to(ROOT) for path in sources() if REAL_TIME.search(path.read_text())]
    faults = [path for path in paths if not MAY_USE_REAL_TIME.match(str(path))]
    for path in faults:
        print(f"{path} must take the time and random numbers from its Context")
    return not faults


def included_files(path: Path, found: set[Path]) -> set[Path]:
    found.add(path)
    for name in INCLUDE.findall(path.read_text()):
        # A unit names its files by their paths from its target's folder, which may be the root.
        for folder in ("", *HEADER_FOLDERS):
            header = ROOT / folder / name
            if header.exists() and header not in found:
                included_files(header, found)
    return found


def tidy_flags(command: str) -> list[str]:
    """The flags that decide what is parsed. GCC's precompiled header means nothing to Clang."""
    words = shlex.split(command)
    flags = [word for word in words if word.startswith(("-D", "-I", "-std"))]
    flags += [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
    target = variables()["COWL_TARGET"]
    prefix = build_environment()
    return [*flags, f"--target={target}", f"--sysroot={prefix / target / 'sysroot'}"]


def tidy(path: Path, flags: list[str]) -> bool:
    """A clean result is remembered by the content of all that decides it."""
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for file in [ROOT / ".clang-tidy", *sorted(included_files(path, set()))]:
        digest.update(file.read_bytes().replace(bytes(ROOT), b""))
    mark = CACHE / "tidy" / digest.hexdigest()
    if mark.exists():
        return True
    command = [
        "clang-tidy",
        "--quiet",
        f"--config-file={ROOT}/.clang-tidy",
        str(path),
        "--",
        *flags,
    ]
    result = subprocess.run(command, env=variables(), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.parent.mkdir(exist_ok=True)
    mark.touch()
    return True


def all_tidy() -> bool:
    """Checks the units that the build compiles, each of which includes a few source files."""
    entries = json.loads((configure("release") / "compile_commands.json").read_text())
    units = {Path(e["file"]): e["command"] for e in entries if "cmake_pch" not in e["file"]}
    units = {unit: command for unit, command in units.items() if unit.is_relative_to(ROOT)}
    covered = {file for unit in units for file in included_files(unit, set())}
    missed = [path for path in sources() if path not in covered]
    for path in missed:
        print(f"{path.relative_to(ROOT)} is not part of the build")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda unit: tidy(unit, tidy_flags(units[unit])), units))
    return all(clean) and not missed


def main(arguments: list[str]) -> int:
    fix = "--fix" in arguments
    results = {
        "clang-format": passes("clang-format", "--Werror", "-i" if fix else "-n", *sources()),
        "ruff format": passes("ruff", "format", "--quiet", *([] if fix else ["--check"])),
        "ruff": passes("ruff", "check", "--quiet", *(["--fix"] if fix else [])),
        "mypy": passes("mypy", "--cache-dir", CACHE / "mypy"),
        "layers": layers_point_down(),
        "classes": classes_have_one_definition(),
        "clock": time_is_passed_in(),
        "clang-tidy": all_tidy(),
    }
    failed = [name for name, clean in results.items() if not clean]
    print(f"lint: {', '.join(failed)} failed" if failed else "lint: clean")
    return 1 if failed else 0
