"""Configures and builds a CMake preset with the pinned toolchain."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
from pathlib import Path

from tools.environments import CACHE, ROOT, build_environment, duckdb_headers


def variables() -> dict[str, str]:
    """What CMakePresets.json and the tools read from the environment."""
    prefix = build_environment()
    return {
        **os.environ,
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "COWL_PREFIX": str(prefix),
        "COWL_TARGET": f"{platform.machine()}-conda-linux-gnu",
        "COWL_DUCKDB_HEADERS": str(duckdb_headers()),
        # Compiles are cached by content, so a fresh clone in another folder reuses them.
        "CCACHE_DIR": str(CACHE / "ccache"),
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_DEPEND": "1",
        # CMake writes the precompiled header's source just before it is compiled. If that kept it
        # out of the cache, every unit of the next clone would miss too.
        "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_ctime,include_file_mtime",
        "ASAN_OPTIONS": "allow_user_poisoning=0",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONPATH": str(ROOT),
    }


def cmake(*arguments: str | Path, quiet: bool) -> None:
    output = subprocess.PIPE if quiet else sys.stderr
    result = subprocess.run(
        ["cmake", *arguments],
        cwd=ROOT,
        env=variables(),
        stdin=subprocess.DEVNULL,
        stdout=output,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout or ''}dev: the build failed")


def configure(preset: str) -> Path:
    folder = ROOT / "build" / preset
    stamp = folder / "toolchain"
    toolchain = f"{build_environment()} {duckdb_headers()} {ROOT}\n"
    toolchain += (ROOT / "CMakePresets.json").read_text()
    if not stamp.exists() or stamp.read_text() != toolchain:
        print(f"dev: configuring build/{preset}; a first build takes minutes", file=sys.stderr)
        cmake("--preset", preset, "--fresh", quiet=True)
        stamp.write_text(toolchain)
    return folder


def build(preset: str, *targets: str, quiet: bool = False) -> Path:
    """Returns the folder that holds the binaries."""
    folder = configure(preset)
    jobs = str(len(os.sched_getaffinity(0)))
    cmake("--build", folder, "--parallel", jobs, "--target", *targets, quiet=quiet)
    return folder / "bin"
