"""usage: ./dev COMMAND [ARGS...]

run ARGS...        build if needed, then run `cowl ARGS...`
build              the release build, at build/release/bin/cowl
test [FILTER]      what CI runs: the unit tests, and those with servers, Java Hudi and packages
test unit [FILTER] the unit tests alone: the quick loop
test full [FILTER] the unit tests under sanitizers, and the long runs
lint [--fix]       clang-format, clang-tidy, ruff, mypy and the layer check
bench [NAME...]    the benchmarks, beside their peers; --help lists its options
package [KIND]     the command's archive and the wheel, in dist/; KIND is archive or wheel
install PREFIX     the command, the library, its headers and its CMake package
docs               writes docs/options.md and docs/functions.md from the tables in the source
demo WHAT [KIND]   a live database with a mirror or a warehouse; KIND is postgres or mysql
fuzz [NAME] [SECS] the parsers' fuzz targets
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import functions_doc, fuzz, lint, options_doc
from tools.build import build, variables
from tools.environments import ROOT

NO_TESTS_MATCHED = 5  # pytest's exit status
# The sanitizers cannot follow Arrow's own allocator.
SEEN_BY_SANITIZERS = {"ARROW_DEFAULT_MEMORY_POOL": "system"}


def call(*command: str | Path, **extra: str) -> int:
    return subprocess.call(command, cwd=ROOT, env={**variables(), **extra})


def quick_variables() -> dict[str, str]:
    """Files in memory spare the tests half of their time, and the seed follows the commit."""
    chosen = {}
    memory = Path("/dev/shm")
    if memory.is_dir():
        is_roomy = shutil.disk_usage(memory).free > 8 << 30
        if is_roomy and not os.statvfs(memory).f_flag & os.ST_NOEXEC:
            chosen["TMPDIR"] = str(memory)
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True).stdout
    chosen["COWL_SEED"] = os.environ.get("COWL_SEED", str(zlib.crc32(head) % 100_000))
    print(f"dev: COWL_SEED={chosen['COWL_SEED']} repeats this run's cases", file=sys.stderr)
    return chosen


def run_cowl(arguments: list[str]) -> int:
    binary = build("release", "cowl", quiet=not sys.stderr.isatty()) / "cowl"
    os.execv(binary, [str(binary), *arguments])


def build_release(_: list[str]) -> int:
    build("release", "cowl")
    return 0


def unit_tests(preset: str, pattern: str, only: str = "", **extra: str) -> int:
    binary = build(preset, "cowl_tests") / "cowl_tests"
    chosen = {
        f"*{only}*{pattern}*",
        f"*{pattern}*{only}*",
        f"*{pattern}*" if only in pattern else "",
    }
    command = [str(binary), "--gtest_brief=1", f"--gtest_filter={':'.join(sorted(chosen))}"]
    shards = len(os.sched_getaffinity(0))

    def run_shard(index: int) -> int:
        return call(*command, GTEST_TOTAL_SHARDS=str(shards), GTEST_SHARD_INDEX=str(index), **extra)

    with ThreadPoolExecutor(shards) as pool:
        return int(any(list(pool.map(run_shard, range(shards)))))


def built() -> dict[str, str]:
    """The variables by which tests and benchmarks find the command and the Python package."""
    folder = build("release", "cowl", "cowl_python").parent
    path = f"{ROOT}{os.pathsep}{folder / 'python'}"
    return {"COWL_BINARY": str(folder / "bin/cowl"), "PYTHONPATH": path}


def command_tests(marks: str, pattern: str, workers: int, **extra: str) -> int:
    """Each worker starts the servers that its tests need, and conftest.py groups tests by them."""
    spread = [f"--numprocesses={workers}", "--dist=loadgroup", "--no-loadscope-reorder"]
    status = call("python", "-m", "pytest", "-m", marks, "-k", pattern, *spread, **built(), **extra)
    # A filter may name unit tests alone.
    return 0 if pattern and status == NO_TESTS_MATCHED else status


def build_and_prefetch() -> None:
    with subprocess.Popen(["python", "-m", "tools.prefetch"], cwd=ROOT, env=variables()):
        build("release", "cowl", "cowl_python", "cowl_tests")


def test(arguments: list[str]) -> int:
    suite = arguments.pop(0) if arguments[:1] in (["unit"], ["full"]) else "default"
    pattern = arguments[0] if arguments else ""
    if suite == "unit":
        seeds = os.environ.get("COWL_SIMULATION_SEEDS", "50")
        return unit_tests("release", pattern, COWL_SIMULATION_SEEDS=seeds, **quick_variables())
    cores, extra = len(os.sched_getaffinity(0)), quick_variables()
    if suite == "full":
        # The long runs of the command write gigabytes, so their files are not kept in memory.
        return (
            unit_tests("sanitize", pattern, **SEEN_BY_SANITIZERS, **extra)
            or unit_tests("threads", pattern, only="Threaded", **SEEN_BY_SANITIZERS, **extra)
            or unit_tests("release", pattern, COWL_LONG="1", **extra)
            or command_tests(
                "long or sample", pattern, min(cores + 1, 4), COWL_SEED=extra["COWL_SEED"]
            )
        )
    if not pattern:
        build_and_prefetch()
    # Tests spend about half of their time waiting for servers and intervals.
    workers = min(2 * cores, 8)
    return unit_tests("release", pattern, **extra) or command_tests(
        "not long", pattern, workers, **extra
    )


def bench(arguments: list[str]) -> int:
    return call("python", "-m", "bench.main", *arguments, **built())


def packager(*arguments: str) -> int:
    # Not from the checkout's root, since a path may be relative.
    return subprocess.call(["python", "-m", "tools.package.main", *arguments], env=variables())


def demo(arguments: list[str]) -> int:
    binary = build("release", "cowl") / "cowl"
    command = ["python", "-m", "tools.demo", *arguments]
    os.chdir(ROOT)
    os.execvpe("python", command, {**variables(), "COWL_BINARY": str(binary)})


def docs(_: list[str]) -> int:
    binary = build("release", "cowl") / "cowl"
    (ROOT / "docs/options.md").write_text(options_doc.render(binary))
    (ROOT / "docs/functions.md").write_text(functions_doc.render(binary))
    return 0


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "run": run_cowl,
    "build": build_release,
    "test": test,
    "lint": lint.main,
    "bench": bench,
    "package": lambda arguments: packager("package", *arguments),
    "install": lambda arguments: packager("install", *arguments),
    "demo": demo,
    "docs": docs,
    "fuzz": fuzz.main,
}


def main() -> int:
    name, *arguments = sys.argv[1:] or ["help"]
    if name not in COMMANDS:
        print(__doc__, file=sys.stderr)
        return 0 if name in ("help", "-h", "--help") else 2
    try:
        return COMMANDS[name](arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(f"dev: {error}")


if __name__ == "__main__":
    sys.exit(main())
