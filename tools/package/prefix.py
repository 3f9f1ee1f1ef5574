"""Cowl as a folder that can be moved: the command, and perhaps the C++ library."""

from __future__ import annotations

import platform
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tools.environments import ROOT
from tools.package.libraries import PLUGINS, PREFIX, closure, copy_licences, place

COMPLETIONS = {
    "bash": "bash-completion/completions/cowl",
    "zsh": "zsh/site-functions/_cowl",
    "fish": "fish/vendor_completions.d/cowl.fish",
}


def install_command(built: Path, prefix: Path) -> None:
    binary = built / "bin/cowl"
    libraries = closure([binary, *PLUGINS])
    for name, path in libraries.items():
        place(path, prefix / "lib/cowl" / name, ".")
    for plugin in PLUGINS:
        place(plugin, prefix / "lib/cowl/plugin" / plugin.name, "..")
    place(binary, prefix / "bin/cowl", "../lib/cowl")
    copy_licences(libraries.values(), prefix / "share/licenses/cowl")
    shutil.copy(ROOT / "LICENSE", prefix / "share/licenses/cowl")
    for shell, name in COMPLETIONS.items():
        script = prefix / "share" / name
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_bytes(subprocess.check_output([binary, "completion", shell]))


def install_library(built: Path, prefix: Path, version: str) -> None:
    library = built / "lib/libcowl.so"
    # The command is linked without the libraries that it does not call, and this one with them.
    for name, path in closure([library]).items() - closure([built / "bin/cowl"]).items():
        place(path, prefix / "lib/cowl" / name, ".")
    place(library, prefix / "lib/libcowl.so", "cowl")
    shutil.copytree(ROOT / "include/cowl", prefix / "include/cowl", dirs_exist_ok=True)
    shutil.copytree(PREFIX / "include/arrow", prefix / "lib/cowl/include/arrow", dirs_exist_ok=True)
    package = prefix / "lib/cmake/cowl"
    package.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "cmake/cowlConfig.cmake", package)
    (package / "cowlConfigVersion.cmake").write_text(
        f"set(PACKAGE_VERSION {version})\n"
        "if(NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)\n"
        "  set(PACKAGE_VERSION_COMPATIBLE TRUE)\n"
        "endif()\n"
    )


def make_archive(built: Path, out: Path, version: str) -> Path:
    def unowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    name = f"cowl-{version}-linux-{platform.machine()}"
    path = out / f"{name}.tar.gz"
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(path, "w:gz", compresslevel=6) as tar,
    ):
        install_command(built, Path(folder))
        Path(folder).chmod(0o755)
        tar.add(folder, name, filter=unowned)
    return path
