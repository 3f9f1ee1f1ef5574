"""One wheel for CPython 3.10 and later, with the command.

Its libraries have names of their own, so that they never stand in for another package's Arrow or
DuckDB, nor those for them.
"""

from __future__ import annotations

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.environments import ROOT
from tools.package.libraries import (
    PLUGINS,
    closure,
    copy_licences,
    least_glibc,
    place,
    unshare_symbols,
)

METADATA = """\
Metadata-Version: 2.1
Name: cowl
Version: {version}
Summary: Apache Hudi without the JVM
License: Apache-2.0
Requires-Python: >=3.10
Requires-Dist: pyarrow>=15
Provides-Extra: spark
Requires-Dist: pyspark[sql]>=4.1; extra == "spark"
Description-Content-Type: text/markdown

"""


def place_binaries(built: Path, package: Path, licences: Path) -> list[Path]:
    modules = sorted(built.glob("python/cowl/_core.*.so"))
    binary = built / "bin/cowl"
    libraries = closure([binary, built / "lib/libcowl.so", *modules, *PLUGINS])
    # A process can have only one unwinder.
    del libraries["libgcc_s.so.1"]
    copy_licences(libraries.values(), licences)
    libraries["libcowl.so"] = built / "lib/libcowl.so"

    def rename(name: str) -> str:
        return f"libcowl-{name.removeprefix('lib')}" if name in libraries else name

    files = [(path, f"lib/{rename(name)}", ".") for name, path in libraries.items()]
    files += [(plugin, f"lib/plugin/{plugin.name}", "..") for plugin in PLUGINS]
    files += [(binary, "bin/cowl", "../lib"), *((module, module.name, "lib") for module in modules)]
    for source, name, way in files:
        place(source, package / name, way, rename)
        unshare_symbols(package / name)
    return [package / name for _, name, _ in files]


def make_wheel(built: Path, out: Path, version: str) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        info = root / f"cowl-{version}.dist-info"
        shutil.copytree(
            ROOT / "python/cowl", root / "cowl", ignore=shutil.ignore_patterns("__pycache__")
        )
        shutil.copy(ROOT / "python/_cowl_command.py", root)
        major, minor = least_glibc(place_binaries(built, root / "cowl", info / "licenses"))
        shutil.copy(ROOT / "LICENSE", info / "licenses")
        tag = f"py3-none-manylinux_{major}_{minor}_{platform.machine()}"
        (info / "METADATA").write_text(
            METADATA.format(version=version) + (ROOT / "README.md").read_text()
        )
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: cowl\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
        (info / "entry_points.txt").write_text("[console_scripts]\ncowl = _cowl_command:main\n")
        subprocess.run(
            [sys.executable, "-m", "wheel", "pack", "--dest-dir", out, root],
            check=True,
            stdout=subprocess.DEVNULL,
        )
    return out / f"cowl-{version}-{tag}.whl"
