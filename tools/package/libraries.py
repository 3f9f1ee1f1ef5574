"""Copies binaries and the libraries that they load out of the build environment."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tools.environments import build_environment

PREFIX = build_environment()
PLUGINS = sorted((PREFIX / "lib/mariadb/plugin").glob("*sha2*.so"))

# Libraries have the environment's folder compiled in. These are the system's own places.
SYSTEM_PATHS = {
    b"/ssl/cacert.pem": b"/etc/ssl/certs/ca-certificates.crt",
    b"/ssl": b"/etc/ssl",
    b"/etc": b"/etc",
    b"/var": b"/var",
    b"/share/terminfo": b"/usr/share/terminfo:/lib/terminfo",
    b"": b"/usr",
}


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output([PREFIX / "bin/patchelf", *arguments], text=True)


def needed(file: Path) -> list[str]:
    return patchelf("--print-needed", file).split()


def closure(files: Iterable[Path]) -> dict[str, Path]:
    """What they load, by name, less the C library, which is the system's."""
    found: dict[str, Path] = {}
    waiting = list(files)
    while waiting:
        for name in needed(waiting.pop()):
            for path in (PREFIX / "lib" / name, PREFIX / "lib/mariadb" / name):
                if name not in found and path.exists():
                    found[name] = path
                    waiting.append(path)
    return found


def without_prefix(match: re.Match[bytes]) -> bytes:
    text = match[0]
    for tail, system in SYSTEM_PATHS.items():
        text = text.replace(bytes(PREFIX) + tail, system)
    if len(text) > len(match[0]):
        raise SystemExit(f"dev: {PREFIX} is too short to package from; set COWL_CACHE_DIR")
    return text.ljust(len(match[0]), b"\0")


def place(source: Path, target: Path, libraries: str, rename: Callable[[str], str] = str) -> None:
    """`libraries` is the way from its folder to theirs, where `rename` gives their names."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # A program may be running from it.
    shutil.copyfile(source, target)
    target.chmod(0o755)
    if not source.is_relative_to(PREFIX):
        subprocess.run([next(PREFIX.glob("bin/*-linux-gnu-strip")), "-x", target], check=True)
    changes = [
        word
        for name in needed(target)
        if rename(name) != name
        for word in ("--replace-needed", name, rename(name))
    ]
    if target.name != source.name:
        changes += ["--set-soname", target.name]
    if changes:
        patchelf(*changes, target)
    patchelf("--force-rpath", "--set-rpath", f"$ORIGIN/{libraries}", target)
    strings = re.compile(re.escape(bytes(PREFIX)) + b"[^\0]*")
    target.write_bytes(strings.sub(without_prefix, target.read_bytes()))


def unshare_symbols(file: Path) -> None:
    """The loader merges GNU-unique symbols across a process, whatever their libraries' names."""
    unique, weak, info_offset = 10, 2, 4
    content = bytearray(file.read_bytes())
    with file.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".dynsym").header
    for at in range(
        table.sh_offset + info_offset, table.sh_offset + table.sh_size, table.sh_entsize
    ):
        if content[at] >> 4 == unique:
            content[at] = weak << 4 | content[at] & 0xF
    file.write_bytes(content)


def least_glibc(files: Iterable[Path]) -> tuple[int, int]:
    found = [(2, 17)]
    for file in files:
        with file.open("rb") as stream:
            section = ELFFile(stream).get_section_by_name(".gnu.version_r")
            names = (
                [one.name for _, ones in section.iter_versions() for one in ones] if section else []
            )
        found += [(2, int(minor)) for minor in re.findall(r"GLIBC_2\.(\d+)", " ".join(names))]
    return max(found)


def copy_licences(libraries: Iterable[Path], folder: Path) -> None:
    """Those of the packages that the libraries come from, and of those that are only headers."""
    names = {str(path.resolve().relative_to(PREFIX.resolve())) for path in libraries}
    lines = []
    for file in sorted(PREFIX.glob("conda-meta/*.json")):
        record = json.loads(file.read_text())
        is_compiled_in = record["name"] in (
            "cli11",
            "cpp-httplib",
            "nanobind",
            "nlohmann_json",
            "xxhash",
        )
        if not is_compiled_in and names.isdisjoint(record["files"]):
            continue
        lines.append(f"{record['name']} {record['version']}, {record['license']}\n")
        texts = Path(record.get("extracted_package_dir", "/absent")) / "info/licenses"
        if texts.is_dir():
            shutil.copytree(texts, folder / record["name"], dirs_exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "BUNDLED").write_text("".join(lines))
