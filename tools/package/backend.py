"""What pip calls to build from a checkout. `./dev` installs the toolchain."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

from tools.environments import ROOT


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    command = [sys.executable, "-m", "tools.dev", "package", "wheel", "--out", wheel_directory]
    # This replaces pip's own path, which would hide the toolchain's packages from its Python.
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    return Path(subprocess.check_output(command, env=variables, text=True).splitlines()[-1]).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    [version] = re.findall(r"project\(cowl VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    name = f"cowl-{version}"
    facts = f"{name}/PKG-INFO:Metadata-Version: 2.1\nName: cowl\nVersion: {version}\n"
    output = Path(sdist_directory).absolute() / f"{name}.tar.gz"
    subprocess.run(
        [
            "git",
            "archive",
            f"--prefix={name}/",
            f"--add-virtual-file={facts}",
            "-o",
            output,
            "HEAD",
        ],
        cwd=ROOT,
        check=True,
    )
    return output.name
