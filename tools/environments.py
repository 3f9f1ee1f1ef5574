"""Installs the pinned tools in a cache outside the checkout, keyed by their pins."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(
    os.environ.get("COWL_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cowl"
)

DUCKDB_VERSION = "1.5.1"
DUCKDB_SOURCE_SHA256 = "b370d1620a34a4538ef66524fcee9de8171fa263c701036a92bc0b4c1f2f9c6d"
NEWEST_DUCKDB = "duckdb==2.0.1"
NATIVE_PEERS = ["deltalake==1.7.0", "hudi==0.5.0", "duckdb==1.5.1", "pyarrow==25.0.0"]
CHARTS = ["matplotlib==3.10.7"]
# For a JVM whose life is too short to repay the optimizing compiler.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
QUICK_JVM += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]

RATTLER_INSTALL = """
import asyncio, sys
from rattler import VirtualPackage, install, solve
async def main():
    records = await solve(["conda-forge"], sys.argv[2:], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=sys.argv[1], show_progress=False)
asyncio.run(main())
"""


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Runs a set-up step. Its output goes to standard error, which leaves results alone."""
    subprocess.run(command, check=True, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def cached(
    name: str, pins: Sequence[str], make: Callable[[Path], None], cache: Path = CACHE
) -> Path:
    """Returns the folder for these pins, calling `make` once even among parallel callers."""
    key = hashlib.sha256("\n".join(pins).encode()).hexdigest()[:12]
    folder = cache / f"{name}-{key}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            print(f"dev: installing {name} in {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / ".complete").touch()
    return folder


def virtual_environment(name: str, packages: Sequence[str], python: str | Path) -> Path:
    def make(folder: Path) -> None:
        run([python, "-m", "venv", folder])
        run([folder / "bin/python", "-m", "pip", "install", "--quiet", *packages])

    return cached(name, packages, make)


def conda_environment(name: str, file: Path) -> Path:
    listing = file.read_text().partition("dependencies:")[2]
    specs = [line.strip()[2:] for line in listing.splitlines() if line.strip().startswith("- ")]
    return conda_packages(name, specs)


def conda_packages(name: str, specs: Sequence[str], cache: Path = CACHE) -> Path:
    def make(folder: Path) -> None:
        tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if tool:
            channel = ["--override-channels", "--channel", "conda-forge"]
            run([tool, "create", "--yes", "--quiet", "--prefix", folder, *channel, *specs])
        else:
            rattler = virtual_environment("rattler", ["py-rattler==0.30.*"], sys.executable)
            run([rattler / "bin/python", "-c", RATTLER_INSTALL, folder, *specs])

    return cached(name, specs, make, cache)


def build_environment() -> Path:
    return conda_environment("build", ROOT / "environment.yml")


def java_environment() -> Path:
    return conda_environment("java", ROOT / "tests/java/environment.yml")


def peer_environment() -> Path:
    return virtual_environment("peers", NATIVE_PEERS + CHARTS, build_environment() / "bin/python")


def python_prefix(version: str) -> Path:
    return conda_packages(f"python-{version}", [f"python={version}"])


def newest_duckdb() -> Path:
    """The Python that has the DuckDB which judges Cowl's own."""
    python = build_environment() / "bin/python"
    return virtual_environment("duckdb", [NEWEST_DUCKDB], python) / "bin/python"


def duckdb_headers() -> Path:
    """conda-forge's libduckdb has no headers, so they come from DuckDB's source package."""

    def make(folder: Path) -> None:
        finder = virtual_environment("unearth", ["unearth"], build_environment() / "bin/python")
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download = ["--no-binary", "--download", scratch, f"duckdb=={DUCKDB_VERSION}"]
            run([finder / "bin/unearth", *download])
            (archive,) = Path(scratch).glob("*.tar.gz")
            if hashlib.sha256(archive.read_bytes()).hexdigest() != DUCKDB_SOURCE_SHA256:
                sys.exit(f"dev: {archive.name} does not have the pinned checksum")
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, [m for m in tar if "/duckdb/src/include/" in m.name])
            shutil.move(next(Path(scratch).glob("*/external/duckdb/src/include")), folder)

    return cached("duckdb-headers", [DUCKDB_SOURCE_SHA256], make)


def java_variables() -> dict[str, str]:
    prefix = java_environment()
    return {
        **os.environ,
        "JAVA_HOME": str(prefix / "lib/jvm"),
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYSPARK_PYTHON": str(prefix / "bin/python"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "TZ": "UTC",
    }


def maven(*arguments: str) -> None:
    # The machine's own Maven comes first: it knows the machine's mirrors and certificates.
    variables = dict(os.environ) if shutil.which("mvn") else java_variables()
    variables["MAVEN_OPTS"] = f"{variables.get('MAVEN_OPTS', '')} -XX:TieredStopAtLevel=1"
    run(["mvn", "--quiet", "--batch-mode", *arguments], variables)


def maven_jars(
    name: str,
    artifacts: Sequence[str],
    with_dependencies: bool = True,
    exclusions: Sequence[str] = (),
) -> Path:
    """A folder of jars. Each artifact is `group:name:version`, each exclusion `group:name`."""

    def make(folder: Path) -> None:
        target = f"-DoutputDirectory={folder}"
        if not with_dependencies:
            for artifact in artifacts:
                maven("dependency:copy", f"-Dartifact={artifact}", target)
            return
        names = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        exclusion = "<exclusion><groupId>{}</groupId><artifactId>{}</artifactId></exclusion>"
        excluded = "".join(exclusion.format(*e.split(":")) for e in exclusions)
        dependency = f"<dependency>{names}<exclusions>{excluded}</exclusions></dependency>"
        listed = "".join(dependency.format(*a.split(":")) for a in artifacts)
        project = f"<modelVersion>4.0.0</modelVersion>{names.format('cowl', name, 1)}"
        folder.mkdir()
        (folder / "pom.xml").write_text(
            f"<project>{project}<dependencies>{listed}</dependencies></project>"
        )
        maven(
            f"--file={folder}/pom.xml",
            "dependency:copy-dependencies",
            "-DincludeScope=runtime",
            target,
        )

    return cached(name, [*artifacts, *exclusions], make)


def launcher_classes(class_path: str, *names: str) -> Path:
    """Compiles these classes of `tools/launchers`."""
    sources = [ROOT / f"tools/launchers/{name}.java" for name in names]

    def make(folder: Path) -> None:
        javac = java_environment() / "bin/javac"
        run([javac, "-proc:none", "-nowarn", "-cp", class_path, "-d", folder, *sources])

    return cached("launcher", [class_path, *(source.read_text() for source in sources)], make)


def hudi_jar(release: str) -> Path:
    artifact = f"org.apache.hudi:hudi-spark3.5-bundle_2.12:{release}"
    return next(maven_jars(f"hudi-{release}", [artifact], with_dependencies=False).glob("*.jar"))


def debian_packages(name: str, packages: Sequence[str], libraries: str) -> Path:
    """Unpacks them and their dependencies that match `libraries`, and installs nothing."""

    def make(folder: Path) -> None:
        if not shutil.which("apt-get"):
            raise RuntimeError(f"the tests of {name} need Debian's packages, and so apt-get")
        if os.geteuid() == 0:
            run(["apt-get", "update", "-qq"])
        listing = subprocess.check_output(["apt-cache", "depends", *packages], text=True)
        needed = set(re.findall(rf"Depends: ({libraries})", listing))
        folder.mkdir()
        subprocess.run(["apt-get", "download", "-qq", *packages, *needed], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            run(["dpkg-deb", "--extract", package, folder])
            package.unlink()

    return cached(name, packages, make)


def chromium() -> str:
    """The one on the PATH. conda-forge has none, so for root it comes from apt."""
    names = ["chromium", "chromium-browser", "google-chrome"]
    if not any(map(shutil.which, names)) and os.geteuid() == 0 and shutil.which("apt-get"):
        run(["apt-get", "update", "-qq"])
        run(
            [
                "apt-get",
                "install",
                "-qq",
                "--no-install-recommends",
                "chromium",
                "fonts-dejavu-core",
            ]
        )
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        raise RuntimeError(
            "the status page's test needs Chromium; install it with the system's packages"
        )
    return found
