"""`./dev package` and `./dev install`. It runs in the build environment."""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path

from tools.build import build, cmake, configure
from tools.environments import ROOT, python_prefix
from tools.package.prefix import install_command, install_library, make_archive
from tools.package.wheels import make_wheel

# Each needs a module of its own. Later ones share the stable ABI's.
OLDER_PYTHONS = ("3.10", "3.11")


def build_for_older_pythons() -> None:
    headers = [python_prefix(version) / f"include/python{version}" for version in OLDER_PYTHONS]
    cmake(f"-DCOWL_OLDER_PYTHONS={';'.join(map(str, headers))}", configure("release"), quiet=True)
    build("release", "cowl_python_modules")


def main() -> None:
    parser = argparse.ArgumentParser("./dev")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("install").add_argument("prefix", type=Path)
    package = commands.add_parser("package")
    package.add_argument("kind", nargs="?", choices=["archive", "wheel"], help="by default both")
    package.add_argument("--out", type=Path, default=ROOT / "dist")
    given = parser.parse_args()

    built = build("release", "cowl", "cowl_shared").parent
    version = subprocess.check_output([built / "bin/cowl", "--version"], text=True).split()[1]
    if given.command == "install":
        install_command(built, given.prefix)
        install_library(built, given.prefix, version)
        return
    given.out.mkdir(parents=True, exist_ok=True)
    if given.kind != "wheel":
        print(make_archive(built, given.out, version))
    if given.kind != "archive":
        build_for_older_pythons()
        print(make_wheel(built, given.out, version))


if __name__ == "__main__":
    main()
